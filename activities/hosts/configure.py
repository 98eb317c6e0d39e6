"""The boot and the end of `temper host configure`. The changes themselves are in setup.py and raid.py."""

from activities.hosts.control import control, exclusively_free
from activities.operations.guard import owning_free
from activities.runtime.definition import Scope, defn
from temper.api.base import now
from temper.api.problems import Problem, Superseded
from temper.rules.hosts.agent_supply import require_agent
from temper.rules.operations import on_hosts
from temper.state.operation import BootSource, Operation
from temper.state.record import HostFacts
from temper.state.work import HostJob


@defn
async def boot_to_configure(scope: Scope, job: HostJob) -> None:
    """Also the cure for a power cut: it starts the server again if it finds it off."""
    async with exclusively_free(scope, job) as server:
        setup, raid = server.operation.setup, server.operation.raid
        if (setup and not setup.read_back) or (raid and raid.is_under_way):
            require_agent(server.host, server.facts, await scope.gateway.check())
            async with control(server) as bmc:
                await bmc.run_from(BootSource.AGENT)


@defn
async def end_configure(scope: Scope, job: HostJob) -> Problem | None:
    """Returns why it has failed."""
    problem = None

    def end(facts: HostFacts, operation: Operation) -> None:
        nonlocal problem
        if problem := facts.hold.problem if facts.hold else None:
            return on_hosts.fail(server.host, facts, now())
        if operation.setup is None or not operation.setup.confirmed or (operation.raid and not operation.raid.done):
            raise Superseded("An edit of the Host has lifted its hold, so it is tried again.")
        has_changed = operation.setup.changes or (operation.raid and operation.raid.changes)
        outcome = "was brought to" if has_changed else "already matched"
        return on_hosts.succeed(facts, f"It {outcome} its profile.", now())

    async with owning_free(scope, job, even_if_held=True) as server:
        await server.update(end)
        return problem
