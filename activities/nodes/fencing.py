"""Powers a system off, and only then takes its pods and volumes from it."""

import functools

from activities.hosts.control import control, exclusively
from activities.hosts.power import require_all_for_install
from activities.hosts.proofs import require_proof
from activities.machines.classes import refresh_class_snapshot
from activities.machines.health import leave_off
from activities.nodes.clusters import unless_out_of_reach
from activities.nodes.drain import require_drained
from activities.nodes.join_tokens import revoke_join_token
from activities.nodes.membership import machine_node, workloads_of
from activities.operations.guard import ClaimedServer, load_server
from activities.runtime.definition import Scope, defn
from temper.api.base import now
from temper.api.fields import seconds
from temper.api.host import Power
from temper.api.node_rollout import NodeRollout
from temper.api.problems import Polling, Reason
from temper.rules.hosts.booting import can_shut_itself_down, is_ours
from temper.rules.hosts.identity import provider_id
from temper.rules.hosts.power import is_incidental, is_to_stay_off, note_power
from temper.rules.machines.lifecycle import needs_erase
from temper.rules.nodes.drain import stays
from temper.rules.operations import transitions
from temper.state.fleet_record import RolloutRecord
from temper.state.operation import DrainEnd, Operation
from temper.state.record import HostFacts, MachineRecord
from temper.state.work import Job


@defn
async def power_off_machine(scope: Scope, job: Job) -> bool:
    """Powers off what this machine started or adopted, and nothing else. Returns whether a deletion is to erase."""
    async with exclusively(scope, job) as server:
        if not is_ours(server.facts):
            return False
        if not server.operation.fenced:
            async with control(server) as bmc:
                await server.update(functools.partial(_note_power_before_commit, bmc.power))
                if not server.operation.committed:
                    await require_proof(server, bmc.power)
                    await _last_checks(server)
                    await server.update(lambda facts, operation: transitions.commit(facts, operation, now()))
                if can_shut_itself_down(server.facts, server.operation):
                    await bmc.shut_down(seconds(server.class_snapshot.drain.shutdown_timeout))
                await bmc.power_off()
        return needs_erase(server.facts, server.class_snapshot)


def _note_power_before_commit(power: Power, facts: HostFacts, operation: Operation) -> None:
    """If another attempt has committed meanwhile, a server that is off is Temper's own doing."""
    if not operation.committed:
        note_power(facts, power, now())


async def _last_checks(server: ClaimedServer) -> None:
    """The BMC may have been out of reach for long, and the class may no longer ask for this."""
    server.machine_record = await refresh_class_snapshot(server.scope, server.machine, server.machine_record)
    await load_server(server.scope, server.job)
    stays_off = is_to_stay_off(server.facts.power, server.class_snapshot.health)
    if stays_off and is_incidental(server.operation, server.machine_record.spec):
        await leave_off(server)
    await _wait_out_cancelled_rollout(server)
    if server.operation.installs:
        await require_all_for_install(server)
    await require_drained(server)


async def _wait_out_cancelled_rollout(server: ClaimedServer) -> None:
    """After an outage this workflow may go on before the rollout's own has called the operation off."""
    reservation, scope, namespace = server.machine_record.spec.reservation, server.scope, server.job.namespace
    if reservation is None or server.operation.asked_by != reservation.asker:
        return
    # In this order, since a command is in the Record before it leaves the rollout.
    rollout = await scope.kube.get(NodeRollout, namespace, reservation.rollout)
    record = await scope.records.get(RolloutRecord, namespace, reservation.rollout)
    asked = rollout and (rollout.deleting or (rollout.command and rollout.command.action == "Cancel"))
    if asked or (record and record.spec.cancelled):
        raise Polling(Reason.ROLLING_OUT, f"The rollout {reservation.rollout} is being cancelled.")


@defn
async def release_workloads(scope: Scope, job: Job) -> None:
    """Past their budgets. A Reprovision removes the old Node too, so that it cannot pass for the new."""
    async with exclusively(scope, job) as server:
        operation = server.operation
        if operation.cleared or operation.boot or not operation.fenced:
            return
        if job.traits.deletes_machine:
            with unless_out_of_reach(server.machine):
                await _release(server, for_good=True)
        elif job.traits.installs:
            await _release(server, for_good=True)
            await revoke_join_token(server)
            await scope.records.update(server.machine_record, _forget_node)
        elif operation.drain is None or operation.drain.end != DrainEnd.DRAINED:
            await _release(server, for_good=False)
        await server.update(lambda _, operation: setattr(operation, "cleared", True))


async def _release(server: ClaimedServer, *, for_good: bool) -> None:
    record, replacing = server.machine_record, server.operation.installs
    async with machine_node(server.scope, record, server.facts) as (cluster, node):
        workloads = await workloads_of(cluster, node, record.spec)
        if workloads is None:
            return
        pods, attachments = await workloads.residents()
        pods = [pod for pod in pods if for_good or not stays(pod)]
        if pods or attachments or replacing:
            async with control(server) as bmc:
                await bmc.power_off()  # it was seen off, but that may be long ago
            await (workloads.remove_node(node) if replacing else workloads.remove(pods, attachments))


def _forget_node(record: MachineRecord) -> None:
    record.spec.node, record.spec.provider_id = None, provider_id(record.namespace, record.spec.id)
    record.spec.former_cluster = None
