"""Asks a BMC how the flashes in a Host's Record stand, and whether it has any other."""

import asyncio
import contextlib
from collections.abc import Iterator

from activities.operations.guard import Server
from activities.runtime.definition import Scope
from temper.api.base import now
from temper.api.problems import Polling, Problem, Reason
from temper.drivers.bmc import BmcDriver
from temper.rules.hosts import flashes
from temper.rules.hosts.flashes import Verdict
from temper.state.bmc_readings import Update, UpdateState
from temper.state.operation import Operation
from temper.state.record import HostFacts
from temper.state.setup import Flash


async def look_at(scope: Scope, namespace: str, host: str, flash: Flash, bmc: BmcDriver) -> tuple[Verdict, str]:
    """Also returns what the BMC says of a failure, in which it may quote the file's URL."""

    def look() -> tuple[Verdict, str]:
        # The power and the POST first: what is read after a POST has ended shows all that the POST did.
        power, posted, update, version = bmc.read_power(), False, Update(UpdateState.UNKNOWN), None
        with _as_far_as_told():
            posted = bmc.configurator.has_posted()
            update = bmc.configurator.update_progress(flash.task)
            if update.state != UpdateState.WORKING:
                bmc.read_power()
                version = bmc.configurator.versions().get(flash.file.component)
        return flashes.judge(flash, update, version, power, now(), posted=posted), update.said

    scope.conceal(scope.gateway.firmware_token(namespace, host, flash.id).encode())
    return await asyncio.to_thread(look)


async def unnoted_flash(facts: HostFacts, bmc: BmcDriver, *, cuts_power: bool) -> Problem | None:
    """One that a restore has lost; or, since asking costs requests, only before a power cut one of someone else's."""
    with _as_far_as_told():
        if flashes.may_have_lost_one(facts, now()):
            return flashes.lost(await asyncio.to_thread(bmc.configurator.update_progress, None), bmc.power)
        if cuts_power and (task := await asyncio.to_thread(bmc.configurator.running_update)):
            return flashes.foreign(task)
    return None


@contextlib.contextmanager
def _as_far_as_told() -> Iterator[None]:
    """IPMI will never tell, nor a BMC that forbids the account to ask. That must not bar the power for good."""
    try:
        yield
    except Polling as error:
        if error.problem.reason != Reason.BMC_UNSUPPORTED:
            raise


async def require_no_flash(server: Server, bmc: BmcDriver, *, cuts_power: bool = False) -> None:
    """Raises while firmware may be being written. It takes the flashes that are over out of the Record."""
    for flash in server.facts.flashes:
        verdict, said = await look_at(server.scope, server.job.namespace, server.job.host, flash, bmc)
        if await _note(server, flash, verdict, said) in flashes.BUSY:
            raise Polling.of(flashes.under_way(flash))
    if problem := await unnoted_flash(server.facts, bmc, cuts_power=cuts_power):
        raise Polling.of(problem)


async def _note(server: Server, flash: Flash, seen: Verdict, said: str) -> Verdict:
    verdict = seen

    def note(facts: HostFacts, _: Operation) -> None:
        nonlocal verdict
        verdict = flashes.note(facts, flash, seen, said, now())

    await server.update(note)
    return verdict
