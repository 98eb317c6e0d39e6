"""A person's command for a server's power or its locator LED. Only a deletion goes on while it is unanswered."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from activities.hosts.flashes import look_at, unnoted_flash
from activities.runtime.definition import Scope
from activities.runtime.marks import take
from temper.api.base import now
from temper.api.host import Host, Power, Request
from temper.api.problems import Polling, Problem, Reason, Superseded, Waiting
from temper.drivers.bmc import BmcDriver
from temper.rules.hosts import flashes, hands_on
from temper.rules.hosts.power import UP
from temper.rules.hosts.registration import new_request
from temper.state.claim import Refusal
from temper.state.record import HostFacts, HostRecord

POWER_SECONDS = 60
LAPSES_AFTER = timedelta(minutes=10)


async def obey(scope: Scope, host: Host, facts: HostFacts, request: Request, bmc: BmcDriver) -> Refusal | None:
    """Safe to repeat, since each command names the state that is wanted. The caller stores `facts` afterwards."""

    async def send(command: Callable[[], Any]) -> Any:
        # An attempt that hung and woke up must not act on a request that its retry has answered since.
        latest = await scope.kube.get(Host, host.namespace, host.name)
        record = await scope.records.get(HostRecord, host.namespace, host.name)
        if latest is None or record is None or latest.paused or new_request(latest, record.spec) != request:
            raise Superseded("The request has been answered.")
        if record.spec.epoch != facts.epoch:
            raise Superseded("The Host has changed.")
        return await asyncio.to_thread(command)

    why_not = hands_on.refusal(request.action, host, facts)
    if request.action in ("power-on", "power-off") and request.epoch != facts.epoch:
        why_not = why_not or f"Host {host.name} changed meanwhile. Look at it, and run the command again."
    if request.action in ("power-on", "power-off"):
        flashing = await _flashing(scope, host, facts, bmc, cuts_power=request.action == "power-off")
        why_not = why_not or (str(flashing) if flashing else None)
    if request.time and now() > request.time + LAPSES_AFTER:
        why_not = why_not or "The command has waited too long, and may no longer be meant. Run it again."
    if why_not is None:
        await take(scope.kube, host)
        try:
            why_not = await _switch(request, bmc, send)
        except (Polling, Waiting) as error:  # to try on would hold up the Host, with no way to withdraw the request
            why_not = str(error.problem)
    return Refusal(request=request.id, problem=Problem(reason=Reason.REFUSED, message=why_not)) if why_not else None


async def _flashing(scope: Scope, host: Host, facts: HostFacts, bmc: BmcDriver, *, cuts_power: bool) -> Problem | None:
    problem = None
    for flash in list(facts.flashes):
        # With no operation, nothing else notes since when the BMC is quiet, and the wait would never end.
        verdict, said = await look_at(scope, host.namespace, host.name, flash, bmc)
        if flashes.note(facts, flash, verdict, said, now()) in flashes.BUSY:
            problem = problem or flashes.under_way(flash)
    return problem or await unnoted_flash(facts, bmc, cuts_power=cuts_power)


async def _switch(request: Request, bmc: BmcDriver, send: Callable[[Callable[[], Any]], Awaitable[Any]]) -> str | None:
    """Returns why it did not work."""
    if request.action in ("locate-on", "locate-off"):
        why_not: str | None = await send(lambda: bmc.locate(on=request.action == "locate-on"))
        return why_not
    if request.action == "power-on":
        if bmc.power not in UP:
            await send(bmc.power_on)
        return None if await _comes_to(bmc, *UP) else f"The BMC took the command, and still reports {bmc.power}."
    if bmc.power != Power.OFF and not (await send(bmc.shut_down) and await _comes_to(bmc, Power.OFF)):
        await send(bmc.power_off)
    return None if await _comes_to(bmc, Power.OFF) else f"The BMC took the command, and still reports {bmc.power}."


async def _comes_to(bmc: BmcDriver, *wanted: Power) -> bool:
    deadline = time.monotonic() + POWER_SECONDS
    while await asyncio.to_thread(bmc.read_power) not in wanted:
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(1)
    return True
