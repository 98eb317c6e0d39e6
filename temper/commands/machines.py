"""A person's commands for a machine. They travel as an annotation, so a kubeconfig is all that they need."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from temper.api.base import CONFIRMED, FORCE_DELETION, REQUEST, TAKEN, WITHDRAWN, Json, Object
from temper.api.cluster_api import SKIP_DRAIN
from temper.api.fields import checked_name
from temper.api.host import Host
from temper.api.infrastructure import TemperMachine
from temper.api.machine import MachineAction, MachineRequest, MetalMachine
from temper.api.machine_class import Erase, ErasePolicy, MachineClass
from temper.api.problems import UserError
from temper.clients import erasure, reports
from temper.clients.commands import ANSWER_SECONDS
from temper.clients.kubernetes import Conflict, Kube
from temper.clients.machines import namesakes
from temper.clients.names import no_such
from temper.clients.person import other_cluster
from temper.clients.records import RACES, Records
from temper.clients.signing import signature, signed_request
from temper.clients.workloads import Workloads
from temper.commands import rollouts
from temper.rules import trail
from temper.rules.hosts.identity import holds_claim, own_facts
from temper.rules.machines.repair import ERASED, cluster_of
from temper.rules.nodes import drain
from temper.rules.operations import requests, transitions
from temper.state.fleet_record import RolloutRecord
from temper.state.record import HostFacts, HostRecord, MachineFacts, MachineRecord
from temper.state.work import Asked


@dataclass(frozen=True)
class Target:
    machine: MetalMachine
    facts: MachineFacts | None
    host: Host | None
    server: HostFacts | None

    @property
    def operation_id(self) -> str | None:
        """The id of the operation that is under way, or that a worker is just now beginning."""
        if self.server is None:
            return None
        taken = self.machine.metadata.annotations.get(TAKEN)
        if taken and taken not in self.server.requests and self.machine.request:
            return taken
        return self.server.operation.id if self.server.operation and not self.server.operation.failure else None


async def find(kube: Kube, namespace: str, name: str) -> Target:
    records = Records(kube)
    found = await namesakes(kube, checked_name(namespace), checked_name(name))
    if len(found) > 1:
        raise UserError(f"A MetalMachine and a TemperMachine are both named {name}. Delete one with kubectl first.")
    machine = next(iter(found), None)
    if machine is None:
        raise await no_such(kube, MetalMachine.KIND, namespace, name)
    record = await records.get(MachineRecord, namespace, name)
    facts = own_facts(machine, record.spec if record else None)
    server = await records.get(HostRecord, namespace, facts.host) if facts and facts.host else None
    if facts is None or server is None or not holds_claim(facts, server.spec):
        return Target(machine, facts, None, None)
    return Target(machine, facts, await kube.get(Host, namespace, server.spec.name), server.spec)


def check(target: Target, action: Asked) -> None:
    """Temper checks all this again. Here it fails at once, even with no worker running."""
    machine, server = target.machine, target.server
    if problem := transitions.refusal(action, machine, target.facts, target.host, server):
        raise UserError(str(problem))
    if (first := machine.request) and server and first.id not in server.requests:
        raise UserError(str(requests.told(machine, requests.Pending(first.id, first.action, first.by), None)))


async def erase_policies(kube: Kube, target: Target) -> Erase:
    """Reads the class itself, since the class snapshot is out of date until a worker has seen an edit."""
    assert target.facts
    assert target.facts.class_snapshot
    machine, known = target.machine, target.facts.class_snapshot.erase
    machine_class = await kube.get(MachineClass, machine.namespace, machine.spec.machine_class)
    said = machine_class.spec.erase if machine_class else known
    policy = await erasure.on_release(kube, machine, known.on_release, said.on_release)
    return said.model_copy(update={"on_release": policy})


def loss(target: Target, erase: str) -> str:
    """What a person must be told before a reinstall or a deletion."""
    assert target.server
    install = target.server.install
    disk = install and (" with ".join(install.halves) or install.disk)
    which = f" The root disk is {disk}." if disk else ""
    host = f"Host {target.server.name} will have {ERASED[erase]}"
    return f"Machine {target.machine.name} will be powered off, and {host}.{which}"


async def ask(
    kube: Kube, target: Target, action: Asked, *, force: bool = False, erase: ErasePolicy | None = None
) -> bool:
    """Returns whether Temper has taken up the request by now. If not, it stays pending until the machine changes."""
    request = _request(target, action).model_copy(update={"force": force, "erase": erase})
    return await _send(kube, target.machine, request, action)


async def withdraw(kube: Kube, target: Target, started: list[requests.Pending]) -> list[str]:
    """Voids every pending request, and names those that are known. `started` has those that Temporal shows.

    A workflow may be waiting in a Temporal that nobody can ask, so all that were started up to now are voided.
    """
    by_the_cluster = datetime.now(UTC) + timedelta(seconds=await kube.clock_offset())
    for _ in range(RACES):
        machine = (await find(kube, target.machine.namespace, target.machine.name)).machine
        waiting = [pending for pending in started if not requests.is_withdrawn(machine, pending.started)]
        until = max(filter(None, (by_the_cluster, machine.withdrawn, *(pending.started for pending in waiting))))
        annotations: Json = {WITHDRAWN: until.isoformat()}
        asked = requests.annotated(machine)
        if asked and asked.action != "Cancel" and machine.metadata.annotations.get(TAKEN) != asked.id:
            waiting, annotations[REQUEST] = [asked, *waiting], None
        if waiting:
            annotations |= await signature(kube, machine, f"Withdrew the {waiting[0].action}.")
        with contextlib.suppress(Conflict):
            await kube.patch(machine, {"metadata": {"annotations": annotations}})
            shown = asked is None and machine.status and machine.status.condition("Requested")
            return [str(pending) for pending in waiting] or (["request that its status shows"] if shown else [])
    raise UserError(f"Machine {target.machine.name} keeps changing. Run the command again.")


async def cancel(kube: Kube, target: Target, seen: str | None = None) -> bool:
    """Calls off the operation. `seen` is the id of an operation that `withdraw` may have ended already."""
    server, id_ = target.server, target.operation_id
    if server and transitions.was_cancelled(server, seen):
        return True
    operation = server.operation if server else None
    beginning = id_ is not None and (operation is None or operation.id != id_)
    if not beginning and (problem := transitions.why_not_cancel(target.machine, operation)):
        raise UserError(str(problem))
    return await _send(kube, target.machine, _request(target, "Cancel").model_copy(update={"operation": id_}))


async def _send(kube: Kube, machine: MetalMachine, request: MachineRequest, asking: Asked | None = None) -> bool:
    what = f"Asked for a {'forced ' * request.force}{request.action}."
    await _patch(kube, machine, {"annotations": await signed_request(kube, machine, request, what)}, asking)
    if machine.paused:
        return False
    deadline = time.monotonic() + ANSWER_SECONDS
    while time.monotonic() < deadline:
        server = (await find(kube, machine.namespace, machine.name)).server
        if server and server.claim and request.id in server.requests:
            if (refusal := server.claim.refusal) and refusal.request == request.id:
                raise UserError(str(refusal.problem))
            return True
        await _until_changed(kube, machine.namespace, server, deadline)
    return False


async def _until_changed(kube: Kube, namespace: str, server: HostFacts | None, deadline: float) -> None:
    """Polls only the Host's Record, where the answer comes."""
    while time.monotonic() < deadline:
        await asyncio.sleep(0.2)
        record = await Records(kube).get(HostRecord, namespace, server.name) if server else None
        if record is None or record.spec != server:
            return


async def delete(
    kube: Kube, target: Target, *, force: bool, abandon: bool, confirm_off: bool, confirmed: str | None = None
) -> None:
    """`confirmed` is the erase policy that the person was shown, or LEFT_ALONE."""
    signed = await signature(kube, target.machine, trail.DELETED)
    await _patch(kube, target.machine, {"annotations": signed | ({CONFIRMED: confirmed} if confirmed else {})})
    marks: Json = {"labels": {FORCE_DELETION: "true"}} if force else {}
    if abandon or confirm_off:
        request = _request(target, "ConfirmOff" if confirm_off else "Abandon")
        marks["annotations"] = await signed_request(kube, target.machine, request, f"Gave the word {request.action}.")
    if isinstance(target.machine, TemperMachine) and (owner := target.machine.owners.machine):
        # Cluster API drains, then deletes the TemperMachine. A forced or abandoning deletion does not wait for it.
        await _patch(kube, target.machine, marks)
        if force:
            await _patch(kube, owner, {"annotations": {SKIP_DRAIN: "true"}})
        await kube.delete(owner, if_unchanged=False)
        if not marks:
            return
    # Marked before, so that no drain begins; and after, since Temper drops the request from an undeleted machine.
    await _patch(kube, target.machine, marks)
    await kube.delete(target.machine, if_unchanged=False)
    await _patch(kube, target.machine, marks)


async def forecast(kube: Kube, target: Target) -> list[drain.Forecast]:
    facts, machine = target.facts, target.machine
    if facts is None or facts.node is None or (cluster := cluster_of(facts)) is None:
        raise UserError(f"Machine {machine.name} has no Node, so there is nothing to drain.")
    async with contextlib.AsyncExitStack() as stack:
        if ref := cluster.kubeconfig_secret:
            kube = await stack.enter_async_context(await other_cluster(kube, machine.namespace, ref))
        return drain.forecast(await Workloads(kube, facts.node).read())


async def output(kube: Kube, target: Target, most_rollouts: int) -> list[tuple[str, str]]:
    """Each play's heading and text: its own, and then those of the latest rollouts, the oldest first."""
    machine, id_ = target.machine, target.facts and target.facts.id
    records = await Records(kube).list_all(RolloutRecord, machine.namespace)
    had_it = [
        (facts.started, facts.name)
        for facts in (record.spec for record in records)
        if facts.started and facts.plan and (entry := facts.plan.targets.get(machine.name)) and entry.id == id_
    ]
    found: list[list[tuple[str, str]]] = []
    for _, name in sorted(had_it, reverse=True):
        with contextlib.suppress(UserError):  # its Record has outlived it
            plays = (
                await rollouts.output(kube, machine.namespace, name, machine.name) if len(found) < most_rollouts else []
            )
            found += [[(f"rollout {name}: {heading}", text) for heading, text in plays]] if plays else []
    own = [(service, text) for _, service, text in await reports.read_output(kube, machine)]
    return own + [play for plays in reversed(found) for play in plays]


def _request(target: Target, action: MachineAction) -> MachineRequest:
    uid, epoch = target.machine.metadata.uid or "", target.server.epoch if target.server else 0
    return MachineRequest(id=str(uuid4()), action=action, uid=uid, epoch=epoch)


async def _patch(kube: Kube, machine: Object, metadata: Json, asking: Asked | None = None) -> None:
    """Patches only the object with the UID that the person saw, and with `asking` overwrites no pending request."""
    for _ in range(RACES):
        latest = await kube.get(type(machine), machine.namespace, machine.name)
        if not metadata or latest is None or latest.metadata.uid != machine.metadata.uid:
            return None
        if asking:
            check(await find(kube, machine.namespace, machine.name), asking)
        with contextlib.suppress(Conflict):
            return await kube.patch(latest, {"metadata": metadata})
    raise UserError(f"Machine {machine.name} keeps changing. Run the command again.")
