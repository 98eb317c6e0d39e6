"""Cordons a machine's Node, and evicts its pods within their budgets."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator
from dataclasses import replace

from activities.hosts.ownership import login_is_gone
from activities.machines.classes import refresh_class_snapshot
from activities.machines.health import drop_needless_repair
from activities.nodes.membership import change_node, find_node_to_drain, machine_node
from activities.operations.guard import ClaimedServer, load_server, owning
from activities.runtime.definition import Scope, defn
from temper.api.base import now
from temper.api.core import Node
from temper.api.fields import seconds
from temper.api.infrastructure import TemperMachine
from temper.api.machine import MetalMachine
from temper.api.problems import Polling, Problem, Superseded, Transient, Waiting
from temper.clients.kubernetes import Kube
from temper.clients.watches import Watch, until_any_change, watch_over
from temper.clients.workloads import Workloads
from temper.rules.nodes import drain as rules
from temper.rules.nodes import marks
from temper.state.install import InstallState
from temper.state.operation import DrainEnd, Draining, Operation
from temper.state.record import HostFacts
from temper.state.work import Job

RETRY_SECONDS = 20
"""A refused eviction is tried again when something changes, and otherwise this rarely."""


@defn
async def begin_drain(scope: Scope, job: Job) -> bool:
    """Returns whether there is a Node to drain."""
    async with owning(scope, job) as server:
        operation = server.operation
        if operation.committed or (operation.drain and operation.drain.end) or not _may_have_node(server):
            return False
        if _is_waived(server):
            await _record(server, Draining(ticked=now(), end=DrainEnd.FORCED))
            return False
        async with _naming_the_way_out(server):
            node = await find_node_to_drain(server)
        if node and (operation.drain is None or operation.drain.node != node.name):
            await _record(server, Draining(node=node.name, ticked=now()))
        if node is None:
            await _record(server, None)
        return node is not None


@defn
async def drain_node(scope: Scope, job: Job) -> Problem | None:
    """Returns what holds the drain up, once that is news or has not changed for a while. None when it is over."""
    obstacle, watches, seconds_left = await _one_pass(scope, job)
    if obstacle and watches:
        await until_any_change(watches, math.ceil(min(seconds_left, RETRY_SECONDS)))
        obstacle, _, _ = await _one_pass(scope, job)
    return obstacle


async def _one_pass(scope: Scope, job: Job) -> tuple[Problem | None, list[Watch], float]:
    """Also returns what to watch, unless there is news to report first, and the time until a deadline."""
    kind = TemperMachine.KIND if job.kind == TemperMachine.KIND.name else MetalMachine.KIND
    watches = [await watch_over(scope.kube, kind, job.name, job.namespace)]
    server = await load_server(scope, job)
    server.machine_record = await refresh_class_snapshot(scope, server.machine, server.machine_record)
    drain, policy = server.operation.drain, server.class_snapshot.drain
    if drain is None or drain.end or drain.node is None:
        return None, [], 0
    if _is_waived(server):
        await _record(server, drain.model_copy(update={"end": DrainEnd.FORCED}))
        return None, [], 0
    timeout, detach_timeout = seconds(policy.timeout), seconds(policy.volume_detach_timeout)

    async with _naming_the_way_out(server), machine_node(scope, server.machine_record, server.facts) as (cluster, node):
        if cluster is None or node is None:
            if await find_node_to_drain(server):
                raise Superseded("The machine has another Node now.")
            await _record(server, None)
            return None, [], 0
        await drop_needless_repair(server, node)
        watches.append(await watch_over(cluster, Node.KIND, node.name))
        just_cordoned = await _cordon(server, cluster, node)
        workloads = Workloads(cluster, node.name)
        load = replace(await workloads.read(), node_ready=node.ready)

        drain = rules.take_stock(drain, load, now(), just_cordoned=just_cordoned)
        drain.boot_id, drain.stuck = node.status.node_info.boot_id, rules.stuck_volumes(drain, load, detach_timeout)
        step = rules.plan(drain, load, detach_timeout)
        drain.end = rules.ending(drain, step, node, server.facts, server.class_snapshot)
        await _record(server, drain)  # first, so that a pod's volumes are known even if this attempt dies now
        if drain.end:
            return None, [], 0
        answers = await asyncio.gather(*map(workloads.evict, step.evict))

    refused = {pod.label: answer for pod, answer in zip(step.evict, answers, strict=True) if answer}
    obstacle = rules.obstacle(drain, step, load, refused, timeout, rules.way_out(server.machine, job.traits))
    note = server.machine_record.spec.note
    reported = note is not None and note.problem == obstacle
    deadline = rules.seconds_to_next_deadline(drain, timeout, detach_timeout)
    return obstacle, watches + workloads.watches if reported else [], deadline


@contextlib.asynccontextmanager
async def _naming_the_way_out(server: ClaimedServer) -> AsyncIterator[None]:
    """For a doubt about the Node, or a cluster that cannot be asked."""
    try:
        yield
    except (Waiting, Polling) as wait:
        # A namespace that is deleted loses its Secrets in any order. Without the BMC's, nothing is powered off.
        if server.job.traits.deletes_machine and await login_is_gone(server.scope, server.host):
            raise Superseded("There is no way left to reach the BMC.") from None
        problem = wait.problem
        remedy = f"{problem.remedy} {rules.way_around(server.machine, server.job.traits)}"
        stop = Transient if isinstance(wait, Transient) else Polling
        raise stop(problem.reason, f"The drain cannot go on. {problem.message}", remedy) from None


async def _cordon(server: ClaimedServer, cluster: Kube, node: Node) -> bool:
    if node.spec.unschedulable:
        return False
    # After the Node was read: so if the operation is called off, either this or the patch fails.
    await load_server(server.scope, server.job)
    await change_node(cluster, node, marks.cordon)
    return True


async def require_drained(server: ClaimedServer) -> None:
    """Just before the power-off, which may come long after the drain: a Node may have joined, or come back."""
    drain = server.operation.drain
    if not _may_have_node(server) or _is_waived(server):
        await drop_needless_repair(server, None, in_an_outage_too=True)
        return
    async with _naming_the_way_out(server):
        node = await find_node_to_drain(server)
    await drop_needless_repair(server, node, in_an_outage_too=True)
    if node and not rules.still_holds(drain, node):
        await _record(server, None)
        raise Superseded("The Node has to be drained first.")


def _may_have_node(server: ClaimedServer) -> bool:
    install = server.facts.install
    started = install is not None and install.state in (InstallState.INSTALLED, InstallState.RUNNING)
    return started and bool(server.class_snapshot.kubernetes or server.machine_record.spec.former_cluster)


def _is_waived(server: ClaimedServer) -> bool:
    """Only a person can waive it."""
    return server.machine.forced if server.job.traits.deletes_machine else server.operation.forced


async def _record(server: ClaimedServer, drain: Draining | None) -> None:
    before = server.operation.drain

    def write(_: HostFacts, operation: Operation) -> None:
        if operation.drain != before or operation.committed:
            raise Superseded("Another attempt has gone on with the drain.")
        operation.drain = drain

    await server.update(write)
