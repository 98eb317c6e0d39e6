"""A person's decisions about a Host. They travel as an annotation, so a kubeconfig is all that they need."""

import asyncio
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

from temper.api.base import TAKEN, Metadata
from temper.api.fields import checked_name
from temper.api.host import Host, HostAction, Power, Request
from temper.api.machine import MetalMachine, MetalMachineSpec
from temper.api.machine_class import MachineClass
from temper.api.problems import UserError
from temper.clients.commands import withdraw
from temper.clients.kubernetes import Conflict, Kube
from temper.clients.machines import list_machines, read_machine
from temper.clients.names import no_such
from temper.clients.records import RACES, Records
from temper.clients.signing import signed_request
from temper.rules.hosts.identity import has_claimant, own_facts, record_missing
from temper.rules.hosts.registration import is_in_use, new_request
from temper.rules.hosts.retirement import in_the_way
from temper.rules.operations import on_hosts, requests
from temper.state.record import HostFacts, HostRecord, MachineRecord

ANSWER_SECONDS = 10


@dataclass(frozen=True)
class Target:
    host: Host
    facts: HostFacts | None
    claimant: str | None


async def find(kube: Kube, namespace: str, name: str, *, even_in_use: bool = False) -> Target:
    """The Host, if there is anything to decide about it."""
    records = Records(kube)
    host = await kube.get(Host, checked_name(namespace), checked_name(name))
    if host is None:
        raise await no_such(kube, Host.KIND, namespace, name)
    if host.deleting:
        raise UserError(f"Host {name} is being deleted. Apply it again once it is gone.")
    record = await records.get(HostRecord, namespace, name)
    if record and not own_facts(host, record.spec):
        raise UserError(str(record_missing(host, record.spec)))
    facts = record.spec if record else None
    if facts and facts.own_operation and not even_in_use:
        raise UserError(on_hosts.busy(host, facts.own_operation))
    if facts and facts.retirement and not even_in_use:
        raise UserError(in_the_way(host))
    if facts is None or facts.claim is None:
        return Target(host, facts, None)
    claimant = facts.claim.machine
    machine, found = await read_machine(kube, namespace, claimant)
    exists = has_claimant(facts, machine, found.spec if found else None)
    if is_in_use(facts, claimant_exists=exists) and not even_in_use:
        raise UserError(f"Host {name} is in use: machine {claimant} is on it. It is free once that machine is gone.")
    return Target(host, facts, claimant if exists else None)


def require_no_request(target: Target, *, but: HostAction | None = None) -> None:
    """A Host has room for one, and another person's must not be overwritten."""
    first = new_request(target.host, target.facts) if target.facts else None
    if first and first.action != but:
        raise UserError(str(requests.told(target.host, requests.Pending(first.id, first.action, first.by or ""), None)))


async def adopter_for(
    kube: Kube, target: Target, wanted: str | None, machine_class: str | None, known: list[MetalMachine] | None = None
) -> tuple[str | None, bool]:
    """The machine that the server is to become, if that is known yet, and whether it must be created."""
    host = target.host
    known = await list_machines(kube, host.namespace) if known is None else known
    machines = {machine.name: machine for machine in known if not machine.deleting}
    if target.claimant and wanted not in (None, target.claimant):
        raise UserError(
            f"Machine {target.claimant} has claimed Host {host.name}. Adopt as that one, or delete it first."
        )
    pointing_here = [
        name
        for name, machine in machines.items()
        if host.name in (machine.spec.host, machine.status and machine.status.host)
    ]
    if not (wanted or target.claimant) and len(pointing_here) > 1:
        raise UserError(f"The machines {', '.join(pointing_here)} all want Host {host.name}. Choose with --machine.")
    name = wanted or target.claimant or next(iter(pointing_here), host.name if machine_class else None)
    if name is None:
        return None, False
    if machine := machines.get(checked_name(name)):
        await _check_is_free_for(kube, machine, host)
        if machine_class not in (None, machine.spec.machine_class):
            raise UserError(f"Machine {name} exists, with the class {machine.spec.machine_class}. Leave out --class.")
        return name, False
    if machine_class and not await kube.get(MachineClass, host.namespace, checked_name(machine_class)):
        raise UserError(f"There is no MachineClass {machine_class} in the namespace {host.namespace}. Create it first.")
    return name, machine_class is not None


async def _check_is_free_for(kube: Kube, machine: MetalMachine, host: Host) -> None:
    records = Records(kube)
    record = await records.get(MachineRecord, host.namespace, machine.name)
    other = await records.get(HostRecord, host.namespace, record.spec.host) if record and record.spec.host else None
    elsewhere = (
        other.spec.name if other and record and has_claimant(other.spec, machine, record.spec) else machine.spec.host
    )
    if elsewhere not in (None, host.name):
        raise UserError(f"Machine {machine.name} belongs on Host {elsewhere}. Choose another with --machine.")


async def ask(kube: Kube, host: Host, action: HostAction, machine: str | None = None) -> bool:
    """Returns whether Temper has acted on the request by now. If not, the request stays pending."""
    facts = (await find(kube, host.namespace, host.name, even_in_use=True)).facts if action == "replace" else None
    if facts and facts.retirement:
        raise UserError(in_the_way(host))
    return await is_answered(kube, host, await send(kube, host, action, machine=machine))


async def find_free(kube: Kube, namespace: str, name: str, action: HostAction = "erase") -> Target:
    """For an operation that needs no machine. The server's power is left to the worker, which reads it afresh."""
    target = await find(kube, namespace, name, even_in_use=True)
    if refusal := on_hosts.refusal(target.host, target.facts, Power.OFF, action):
        raise UserError(refusal)
    return target


async def begin(kube: Kube, target: Target, action: HostAction, **details: Any) -> bool:
    """Asks for an operation that needs no machine. Returns whether it has begun by now; if not, it stays pending."""
    assert target.facts
    host = target.host
    asked = await send(kube, host, action, epoch=target.facts.epoch, **details)
    if not await is_answered(kube, host, asked):
        return False
    now = await find(kube, host.namespace, host.name, even_in_use=True)
    if now.facts and asked.id in [known.id for known in (now.facts.operation, now.facts.last) if known]:
        return True
    changed = f"Host {host.name} changed meanwhile. Look at it, and run the command again."
    raise UserError(on_hosts.refusal(now.host, now.facts, now.facts.power if now.facts else None, action) or changed)


async def cancel(kube: Kube, namespace: str, name: str) -> str:
    """Withdraws the request that is waiting, or else ends the Host's own operation. Returns what to tell the person."""
    host = await kube.get(Host, checked_name(namespace), checked_name(name))
    record = await Records(kube).get(HostRecord, namespace, name)
    waiting = new_request(host, record.spec) if host and record else None
    # A cancel that is waiting is sent again. To withdraw it would let the operation go on.
    if host is None or record is None or not record.spec.own_operation or (waiting and waiting.action != "cancel"):
        return f"The {await withdraw(kube, Host, namespace, name)} is withdrawn."
    type_ = record.spec.own_operation.type
    if record.spec.hold:
        outcome = f"The {type_} is ended without the BMC, so the server may still be on."
    else:
        outcome = f"The {type_} is cancelled. If the BMC fails to power the server off, cancel again to do without."
    if await is_answered(kube, host, await send(kube, host, "cancel", epoch=record.spec.epoch)):
        held = f" Host {name} is Held, since its disks may still hold data."
        return outcome + held * record.spec.own_operation.traits.destroys_data
    return f"Temper has not acted on this yet. It ends the {type_} when it can."


async def send(kube: Kube, host: Host, action: HostAction, **details: Any) -> Request:
    request = Request(id=str(uuid4()), action=action, uid=host.metadata.uid or "", time=datetime.now(UTC), **details)
    annotation = {"metadata": {"annotations": await signed_request(kube, host, request, f"Asked for {action}.")}}
    for _ in range(RACES):
        latest = await kube.get(Host, host.namespace, host.name)
        if latest is None or (latest.metadata.uid, latest.spec) != (host.metadata.uid, host.spec):
            break
        try:
            await kube.patch(latest, annotation)
        except Conflict:
            continue
        return request
    raise UserError(f"Host {host.name} changed meanwhile. Look at it, and run the command again.")


async def is_answered(kube: Kube, host: Host, request: Request, *, once_taken: float = 0) -> bool:
    """`once_taken`: the seconds that it may take, if a worker has begun on it."""

    async def is_taken() -> bool:
        latest = await kube.get(Host, host.namespace, host.name)
        return latest is not None and (latest.request is None or latest.metadata.annotations.get(TAKEN) == request.id)

    began = time.monotonic()
    while (waited := time.monotonic() - began) < ANSWER_SECONDS or (waited < once_taken and await is_taken()):
        record = await Records(kube).get(HostRecord, host.namespace, host.name)
        if record and request.id in record.spec.requests:
            return True
        await asyncio.sleep(0.2)
    return False


async def create_machine(kube: Kube, host: Host, name: str, machine_class: str) -> None:
    spec = MetalMachineSpec(machine_class=machine_class, host=host.name)
    await kube.create(MetalMachine(metadata=Metadata(name=name, namespace=host.namespace), spec=spec))
