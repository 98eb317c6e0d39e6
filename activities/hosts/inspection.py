"""The steps of an inspection and of a burn-in. Each gives the agent one order, which names no disk."""

from activities.hosts.control import control, exclusively_free
from activities.hosts.orders import agent_report
from activities.operations.guard import owning_free
from activities.runtime.definition import Scope, defn
from temper.api.base import now
from temper.api.problems import Problem, Superseded
from temper.api.reports import OrderAction
from temper.rules.hosts import inspection
from temper.rules.hosts.agent_supply import require_agent
from temper.rules.operations import on_hosts
from temper.state.operation import BootSource, Operation
from temper.state.record import HostFacts
from temper.state.work import HostFailure, HostJob


@defn
async def boot_to_inspect(scope: Scope, job: HostJob) -> None:
    """Also the cure for a power cut: it starts the server again if it finds it off, except under a stress."""
    async with exclusively_free(scope, job) as server:
        if server.operation.findings is None:
            # With no gateway to call, the agent's silence is not the server's fault.
            require_agent(server.host, server.facts, await scope.gateway.check())
            async with control(server) as bmc:
                if inspection.must_run(server.operation, bmc.power):
                    await bmc.run_from(BootSource.AGENT)


@defn
async def order_inspection(scope: Scope, job: HostJob) -> float:
    """Like `order_burn_in`, it returns the seconds that the order may take beyond the boot's own."""
    return await _order(scope, job, "Listen")


@defn
async def order_burn_in(scope: Scope, job: HostJob) -> float:
    return await _order(scope, job, "Stress")


async def _order(scope: Scope, job: HostJob, action: OrderAction) -> float:
    def decide(facts: HostFacts, operation: Operation) -> None:
        if operation.order is None and operation.findings is None:
            operation.order = inspection.order_for(server.host, facts, operation, agent_report(operation), action)

    async with owning_free(scope, job) as server:
        await server.update(decide)
        return inspection.extra_seconds(server.operation)


@defn
async def await_findings(scope: Scope, job: HostJob) -> bool:
    """False if the agent has started afresh, so that it needs a new order."""

    def note_result(facts: HostFacts, operation: Operation) -> None:
        if operation.order and operation.findings is None:
            operation.findings = inspection.findings(facts, operation.order, operation.result, now())

    async with owning_free(scope, job) as server:
        await server.update(note_result)
        return server.operation.findings is not None


@defn
async def fail_burn_in(scope: Scope, failure: HostFailure) -> None:
    async with owning_free(scope, failure.job, even_if_held=True) as server:
        await server.update(lambda facts, _: inspection.fail_burn_in(server.host, facts, failure.problem, now()))


@defn
async def end_inspection(scope: Scope, job: HostJob) -> Problem | None:
    """Returns why it has failed."""
    problem = None

    def end(facts: HostFacts, operation: Operation) -> None:
        nonlocal problem
        if problem := facts.hold.problem if facts.hold else None:
            return on_hosts.fail(server.host, facts, now())
        if operation.findings is None:
            raise Superseded("An edit of the Host has lifted its hold, so it is tried again.")
        return on_hosts.succeed(facts, operation.findings, now())

    async with owning_free(scope, job, even_if_held=True) as server:
        await server.update(end)
        return problem
