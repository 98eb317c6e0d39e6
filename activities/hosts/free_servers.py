"""The steps that all operations on a free server share."""

from activities.hosts.control import exclusively_free
from activities.hosts.power import put_away
from activities.operations.guard import owning_free
from activities.runtime.definition import Scope, defn
from temper.api.base import now
from temper.rules.operations import on_hosts
from temper.state.work import HostFailure, HostJob


@defn
async def stop_operation(scope: Scope, failure: HostFailure) -> None:
    async with owning_free(scope, failure.job, even_if_held=True) as server:
        await server.update(lambda facts, _: on_hosts.stop(server.host, facts, str(failure.problem), now()))


@defn
async def tidy_up(scope: Scope, job: HostJob) -> None:
    async with exclusively_free(scope, job, even_if_held=True) as server:
        await put_away(server)
