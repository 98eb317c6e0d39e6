"""Asks a BMC how the flashes in a Host's Record stand."""

import asyncio

from activities.operations.guard import Server
from activities.runtime.definition import Scope
from temper.api.base import now
from temper.api.problems import Polling
from temper.drivers.bmc import BmcDriver
from temper.rules.hosts import flashes
from temper.rules.hosts.flashes import Verdict
from temper.state.bmc_readings import UpdateState
from temper.state.operation import Operation
from temper.state.record import HostFacts
from temper.state.setup import Flash


async def look_at(scope: Scope, namespace: str, host: str, flash: Flash, bmc: BmcDriver) -> tuple[Verdict, str]:
    """Also returns what the BMC says of a failure, in which it may quote the file's URL."""

    def look() -> tuple[Verdict, str]:
        # The power and the POST first: what is read after a POST has ended shows all that the POST did.
        power, posted = bmc.read_power(), bmc.configurator.has_posted()
        update = bmc.configurator.update_progress(flash.task)
        version = None
        if update.state != UpdateState.WORKING:
            bmc.read_power()
            version = bmc.configurator.versions().get(flash.file.component)
        return flashes.judge(flash, update, version, power, now(), posted=posted), update.said

    scope.conceal(scope.gateway.firmware_token(namespace, host, flash.id).encode())
    return await asyncio.to_thread(look)


async def require_no_flash(server: Server, bmc: BmcDriver) -> None:
    """Raises while firmware may be being written. It takes the flashes that are over out of the Record."""
    for flash in server.facts.flashes:
        verdict, said = await look_at(server.scope, server.job.namespace, server.job.host, flash, bmc)
        if await _note(server, flash, verdict, said) in flashes.BUSY:
            raise Polling.of(flashes.under_way(flash))


async def _note(server: Server, flash: Flash, seen: Verdict, said: str) -> Verdict:
    verdict = seen

    def note(facts: HostFacts, _: Operation) -> None:
        nonlocal verdict
        verdict = flashes.note(facts, flash, seen, said, now())

    await server.update(note)
    return verdict
