"""The check-up of a machine that no operation holds: its health, its repair, and what Temper keeps on its Node."""

import asyncio

from activities.hosts.proofs import verify_by_node
from activities.machines.claims import claimed_record
from activities.nodes.clusters import workload_cluster
from activities.nodes.membership import change_node, keep_template, machine_node
from activities.operations.guard import ClaimedServer
from activities.runtime.definition import Scope, cached, defn
from activities.runtime.marks import stop_if_paused
from temper.api.base import Object, now
from temper.api.core import Node
from temper.api.host import Host, Power
from temper.api.machine import MetalMachine
from temper.api.problems import Blocked, Problem, Reason, Superseded
from temper.clients.freshness import require_fresh
from temper.clients.machines import read_machine
from temper.rules.hosts import power
from temper.rules.hosts.identity import own_facts
from temper.rules.machines import health, repair
from temper.rules.nodes import marks
from temper.rules.operations import transitions
from temper.state.claim import Sickness
from temper.state.operation import REPAIR_POLICY, Operation
from temper.state.record import HostFacts, HostRecord, MachineRecord
from temper.state.work import Checkup, Ref


@defn
@cached
async def check_up(scope: Scope, ref: Ref) -> Checkup:
    machine, record = await read_machine(scope.kube, ref.namespace, ref.name, ref.kind)
    if machine is None or record is None or not own_facts(machine, record.spec) or machine.deleting:
        return Checkup()
    stop_if_paused(machine)
    host_record, needs_follow_up = (
        await claimed_record(scope, record),
        record.spec.fresh or record.spec.budget is not None,
    )
    if needs_follow_up or host_record is None or host_record.spec.operation:
        require_fresh()
    if host_record is None or host_record.spec.operation or host_record.spec.install is None:
        return Checkup(needs_follow_up=needs_follow_up)
    try:
        async with machine_node(scope, record, host_record.spec) as (cluster, node):
            host_record = await verify_by_node(scope, record, host_record, cluster, node)
            found = health.ailments(record.spec, host_record.spec, node)
            if found or (node and marks.uncordon(node)):
                require_fresh()  # the cache will do only to find that all is well
            checkup = await _judge(scope, machine, record, host_record, found)
            hold = host_record.spec.hold
            if not found and not (hold and hold.problem.reason == Reason.INSTALL_UNCONFIRMED):  # it may be another's
                checkup.needs_follow_up = needs_follow_up
                if not record.spec.stays_cordoned:
                    node = await change_node(cluster, node, marks.uncordon)
                await keep_template(cluster, node, machine, record.spec)
            return checkup
    except Blocked:
        require_fresh()
        await scope.records.update(host_record, _stop_clocks)
        raise


def _stop_clocks(record: HostRecord) -> None:
    if record.spec.claim and record.spec.claim.sickness:
        record.spec.claim.sickness.checked = None


async def _judge(
    scope: Scope, machine: MetalMachine, record: MachineRecord, host_record: HostRecord, found: list[health.Ailment]
) -> Checkup:
    facts, moment = host_record.spec.model_copy(deep=True), now()
    assert facts.claim
    sickness = facts.claim.sickness = health.assess(facts.claim.sickness, found, moment)
    again_in = health.look_every(found) if found else None
    if sickness and sickness.failed:
        due = await _repair_or_why_not(scope, machine, record, facts)
        if isinstance(due, Problem):
            sickness.outlook = due
            if due.reason != Reason.REPAIR_COOLDOWN:
                # Once the obstacle is gone the machine gets a whole timeout, to come back with the others.
                sickness.checked = None
                again_in = again_in if due.reason == Reason.PAUSED else None  # the watcher may miss a short pause
        elif health.is_overdue(sickness, found, moment):
            assert record.spec.class_snapshot
            transitions.begin(
                facts, due, REPAIR_POLICY, moment
            ).erase_at_most = record.spec.class_snapshot.erase.on_reimage
            again_in = 0
    is_pending = sickness and not (sickness.outlook or facts.operation)
    if sickness and is_pending and (host := await scope.kube.get(Host, record.namespace, facts.name)):
        sickness.prospect = repair.prospect(machine, record.spec, host, facts, health.due_at(sickness, found))
    if facts != host_record.spec:
        await scope.kube.replace(host_record.model_copy(update={"spec": facts}))
    if again_in is not None:
        await scope.records.update(record, _unsettle)
    return Checkup(again_in=again_in)


def _unsettle(record: MachineRecord) -> None:
    record.spec.note = record.spec.handled = None


async def _repair_or_why_not(
    scope: Scope, machine: MetalMachine, record: MachineRecord, facts: HostFacts
) -> repair.Remedy | Problem:
    host = await scope.kube.get(Host, record.namespace, facts.name)
    if host is None or not own_facts(host, facts):
        return Problem(reason=Reason.HOST_LOST, message=f"Host {facts.name} is gone.", remedy="Apply it again.")
    due = repair.next_repair(machine, record.spec, host, facts, now())
    return due if power.is_left_off(record.spec, facts) else await _outage(scope, record, host) or due


async def _outage(scope: Scope, record: MachineRecord, host: Host) -> Problem | None:
    """From the Nodes themselves: the other machines' Records may not have caught up."""
    namespace, nodes = record.namespace, []
    if cluster := repair.cluster_of(record.spec):
        async with workload_cluster(scope, namespace, cluster) as kube:
            nodes = await kube.list_all(Node)
    machines, servers, hosts = await asyncio.gather(
        scope.records.list_all(MachineRecord, namespace),
        scope.records.list_all(HostRecord, namespace),
        _labelled_hosts(scope, namespace),
    )
    peers = repair.peers_of(
        record.spec,
        (machine_record.spec for machine_record in machines),
        (host_record.spec for host_record in servers),
        hosts,
        nodes,
    )
    return repair.outage(record.spec, host, peers)


async def _labelled_hosts(scope: Scope, namespace: str) -> list[Object]:
    pages = scope.kube.pages(Host.KIND, namespace, only_metadata=True)
    return [Object.model_validate(raw) async for page, _ in pages for raw in page]


async def leave_off(server: ClaimedServer) -> None:
    """Ends an operation that would go on to start a server which someone else has powered off."""

    def end(facts: HostFacts, _: Operation) -> None:
        assert facts.claim
        power.note_power(facts, Power.OFF, now())
        transitions.end(facts, "Failed", power.FOUND_OFF, now())
        off = Problem(reason=Reason.POWERED_OFF, message="The server is powered off.")
        facts.claim.sickness = facts.claim.sickness or Sickness(problem=off, since=now(), clocks={})

    await server.update(end)
    raise Superseded(power.FOUND_OFF)


async def drop_needless_repair(server: ClaimedServer, node: Node | None, *, in_an_outage_too: bool = False) -> None:
    """Checks the machine's health again before the power-off, and calls off a repair that is no longer needed."""
    if not server.operation.is_repair:
        return
    if not health.ailments(server.machine_record.spec, server.facts, node):
        why = "The machine became healthy by itself, so the repair was dropped."
    elif in_an_outage_too and await _outage(server.scope, server.machine_record, server.host):
        why = "The repair was dropped, since the fault turned out to be an outage."
    else:
        return
    await server.update(lambda facts, _: transitions.end(facts, "Failed", why, now()))
    raise Superseded(why)
