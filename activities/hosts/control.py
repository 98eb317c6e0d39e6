"""Commands to a server that an operation holds. Each is authorised just before it is sent, and read back."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from activities.hosts.flashes import require_no_flash
from activities.hosts.ownership import login_is_gone, own_lock
from activities.hosts.proofs import require_proof
from activities.hosts.session import distrust, visit
from activities.hosts.site_limits import renew_power_permit, take_power_permit
from activities.network.addresses import enter_in_ledger
from activities.operations.guard import ClaimedServer, Server, host_not_ready, owning, owning_free
from activities.runtime.definition import Scope
from temper.api.base import now
from temper.api.host import Host, Power
from temper.api.infrastructure import TemperMachine
from temper.api.machine import MetalMachine
from temper.api.problems import Blocked, Held, Polling, Reason, Superseded, Transient, Waiting
from temper.api.reports import FirmwareMode
from temper.clients.freshness import afresh, freshness, require_fresh
from temper.drivers.bmc import BmcDriver, BootDevice
from temper.drivers.bmc.credentials import read_credentials
from temper.drivers.boot import agent_boot_for
from temper.rules.hosts import console_turns
from temper.rules.hosts.booting import Move, next_move
from temper.rules.hosts.identity import lifting_commands
from temper.rules.hosts.network_boot import renewed
from temper.rules.hosts.registration import wrong_server
from temper.state.operation import Boot, BootSource, NetworkBoot, Operation
from temper.state.record import HostFacts
from temper.state.work import HostJob, Job

POWER_SECONDS = 60
SHUTDOWN_POLL_SECONDS = 3
CONFIRMED_SECONDS = 2
"""For so long, the API server's word covers a power command. The cache is asked again in any case."""

T = TypeVar("T")
Change = Callable[[HostFacts, Operation], None]


class Control:
    def __init__(self, server: Server, bmc: BmcDriver) -> None:
        self._server = server
        self._bmc = bmc
        self._agent_boot = agent_boot_for(server.facts.boot_method, bmc, server.scope.gateway)
        self._boot = server.operation.boot
        self._held = server.facts.hold is not None
        self._record_confirmed_at = self._objects_read_at = -math.inf
        self._unrecorded: list[Change] = []
        """What has been done to the server, and goes into the Record with the next write."""

    @property
    def power(self) -> Power:
        return self._bmc.power

    @property
    def driver(self) -> BmcDriver:
        """For reading. What changes anything goes through `command`."""
        return self._bmc

    async def command(self, send: Callable[[], T]) -> T:
        """One that does not touch the power."""
        return await self._command(send)

    async def destroy(self, send: Callable[[], T]) -> T:
        """One that destroys data, and so is checked as closely as one that cuts the power."""
        return await self._command(send, powers=True)

    @property
    def fixed_mode(self) -> FirmwareMode | None:
        return self._bmc.fixed_mode

    async def run_from(self, source: BootSource) -> None:
        """Has the server running from `source`. If it already is, nothing is sent."""
        server = self._server
        move = next_move(server.host, server.facts, server.operation, source, self.power, now())
        if move != Move.NOTHING and source == BootSource.AGENT:
            await require_proof(server, self.power)
        if move != Move.NOTHING:
            await require_no_flash(server, self._bmc)  # already here, so that no start is recorded that must wait
            await take_power_permit(server)  # first, so that a server that must wait gets no BMC commands
        try:
            if move == Move.RESTART:
                await self._power_off()
            if source == BootSource.DISK:
                await self._eject()
            elif move in (Move.START, Move.RESTART):
                await self._attach_agent()
            if move != Move.NOTHING:
                await self._start(source, is_recorded=move == Move.FINISH_START)
        except Blocked:
            await self._record()
            raise
        came_on = move == Move.NOTHING or await self._observe(Power.ON, Power.POWERING_ON)

        def accepted(facts: HostFacts, operation: Operation) -> None:
            facts.power = Power.ON if came_on else self.power
            if operation.boot and not operation.boot.accepted:
                operation.boot.accepted = True
                if facts.console_ports != []:  # in this write, so that reading the console needs none of its own
                    console_turns.offer(facts, server.scope.worker, now())

        await self._record(accepted)
        if not came_on:
            raise self._ignored(Power.ON)
        server.scope.watch_console(server.record)

    async def shut_down(self, seconds: float) -> None:
        """Asks the system to power itself off. Returns once it has, cannot be asked, or has had its time."""

        def ask() -> bool:
            try:
                return self._bmc.shut_down()
            except Transient:
                return True  # the request may have arrived, and if not, waiting only delays the power cut

        if self.power == Power.OFF:
            return
        await require_proof(self._server, self.power)
        if self._server.operation.shutdown is None:
            if not await self._command(ask, powers=True, cuts_power=True):
                return
            await self._record(lambda _, operation: setattr(operation, "shutdown", now()))
        assert self._server.operation.shutdown
        left = seconds - (now() - self._server.operation.shutdown).total_seconds()
        if (
            not await self._observe(Power.OFF, seconds=min(left, SHUTDOWN_POLL_SECONDS))
            and left > SHUTDOWN_POLL_SECONDS
        ):
            message = f"The system has been asked to shut down, and has {seconds:g}s before its power is cut."
            raise Polling(Reason.AWAITING_SHUTDOWN, message)

    async def power_off(self) -> None:
        await self._power_off()
        await self._record()

    async def eject(self) -> None:
        await self._eject()
        await self._record()

    async def _power_off(self) -> None:
        await require_proof(self._server, self.power)
        if self.power != Power.OFF:
            await self._command(self._bmc.power_off, powers=True, cuts_power=True)
            if not await self._observe(Power.OFF):
                raise self._ignored(Power.OFF)

        def seen_off(facts: HostFacts, operation: Operation) -> None:
            facts.power, operation.fenced, operation.network_boot = Power.OFF, True, None
            if facts.take_over:
                facts.take_over.running = False

        self._unrecorded.append(seen_off)

    async def _eject(self) -> None:
        def ejected(_: HostFacts, operation: Operation) -> None:
            operation.media = False

        if self._server.operation.media:
            await self._command(self._agent_boot.detach)
            self._unrecorded.append(ejected)

    async def _attach_agent(self) -> None:
        def attaching(_: HostFacts, operation: Operation) -> None:
            operation.media = True

        scope, job = self._server.scope, self._server.job
        token = scope.gateway.agent_token(job.namespace, job.host, self._server.operation.id)
        scope.conceal(token.encode())
        await self._record(attaching)
        await self._command(lambda: self._agent_boot.attach(token))

    async def _start(self, source: BootSource, *, is_recorded: bool) -> None:
        def starting(facts: HostFacts, operation: Operation) -> None:
            facts.power = Power.POWERING_ON
            if facts.claim:
                facts.claim.started = True
                facts.claim.in_doubt &= source == BootSource.DISK  # the agent is Temper's own, and reads the stamp
            number = operation.boot.number + 1 if operation.boot else 1
            operation.boot = Boot(source=source, number=number, since=now())
            operation.agent = operation.order = operation.result = None
            operation.network_boot = invitation()

        def still_starting(_: HostFacts, operation: Operation) -> None:
            operation.network_boot = renewed(operation.network_boot, invitation())

        def invitation() -> NetworkBoot | None:
            return self._agent_boot.invitation(server.host, server.facts) if source == BootSource.AGENT else None

        server = self._server
        device = self._agent_boot.device if source == BootSource.AGENT else BootDevice.DISK
        await self._command(lambda: self._bmc.boot_once_from(device))
        await renew_power_permit(server)  # the commands so far may have outlasted the permit
        await self._record(still_starting if is_recorded else starting)
        # A restore of a snapshot from before this boot must be noticed. If this notices one, the Record has changed.
        if (store := server.scope.store) and not await store.note_writes():
            self._record_confirmed_at = -math.inf
        if isinstance(server, ClaimedServer) and server.operation.installs:
            await enter_in_ledger(server)
        await self._command(self._bmc.power_on, powers=True)

    async def _record(self, *more: Change) -> None:
        def unless_overtaken(facts: HostFacts, operation: Operation) -> None:
            self._check(operation)
            for change in changes:
                change(facts, operation)

        changes, self._unrecorded = [*self._unrecorded, *more], []
        before, began = self._server.record, time.monotonic()
        await self._server.update(unless_overtaken)
        self._boot = self._server.operation.boot
        if self._server.record is not before:  # an update that changes nothing is not sent, and so proves nothing
            self._record_confirmed_at = began

    async def _command(self, send: Callable[[], T], *, powers: bool = False, cuts_power: bool = False) -> T:
        if powers:  # every power command of every operation comes by here
            await require_no_flash(self._server, self._bmc, cuts_power=cuts_power)
        began = time.monotonic()
        await self._confirm(powers=powers)
        if powers and time.monotonic() - began > CONFIRMED_SECONDS:  # as after the pause that a 429 asks for
            await self._confirm(powers=powers)
        return await asyncio.to_thread(send)

    async def _confirm(self, *, powers: bool) -> None:
        server, began = self._server, time.monotonic()
        oldest = began - CONFIRMED_SECONDS if powers else -math.inf
        if freshness().cached and self._record_confirmed_at <= oldest:
            server.record = await server.scope.kube.replace(server.record)  # refused if the cache was behind
            self._record_confirmed_at = began
        if self._objects_read_at < oldest:
            with afresh(Host, MetalMachine, TemperMachine):
                latest = await server.reloaded(even_if_held=self._held)
            self._objects_read_at = began
        else:
            latest = await server.reloaded(even_if_held=self._held)
        self._check(latest.operation)
        if powers and {flash.id for flash in latest.facts.flashes} - {flash.id for flash in server.facts.flashes}:
            raise Superseded("Another attempt has sent firmware.")

    def _check(self, operation: Operation) -> None:
        # An attempt that hung and woke up must not power off what its retry has started since.
        if operation.boot != self._boot:
            raise Superseded("Another attempt has started the server.")

    async def _observe(self, *wanted: Power, seconds: float | None = None) -> bool:
        deadline, pause = time.monotonic() + (POWER_SECONDS if seconds is None else seconds), 0.25
        while await asyncio.to_thread(self._bmc.read_power) not in wanted:
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(pause)
            pause = min(pause * 2, 4)
        return True

    def _ignored(self, wanted: Power) -> Transient:
        message = f"The BMC accepted a command for power {wanted}, and still reports {self.power}."
        return Transient(Reason.BMC_ERROR, message, "If this lasts, read the BMC's event log.")


@contextlib.asynccontextmanager
async def control(server: Server) -> AsyncIterator[Control]:
    """Uses only credentials that the Host's workflow has checked, so a wrong password is never tried twice."""
    scope, host, facts = server.scope, server.host, server.facts
    traits = server.job.traits
    if (traits.deletes_machine or not traits.needs_machine) and await login_is_gone(scope, host):
        raise Superseded("There is no way left to reach the BMC.")
    credentials = await read_credentials(scope.kube, host)
    if facts.access != credentials.version or facts.hardware is None or not await own_lock(scope, server.record):
        # Without a machine, the Host's workflow is this one's parent, and checks nothing until this one has ended.
        raise host_not_ready(host, facts) if traits.needs_machine else Superseded("The BMC must be checked first.")
    async with visit(scope, host, server.record, credentials) as bmc:
        if bmc.uuid != facts.hardware.uuid:
            require_fresh()
            server.record = await scope.records.update(server.record, distrust)
            # Once the install has begun, a hold would let a deletion leave the machine running. So wait instead.
            problem = wrong_server(host, facts.hardware, bmc.uuid)
            if facts.install:
                raise Waiting.of(problem)
            raise Held(problem.reason, problem.message, f"{problem.remedy} {lifting_commands(host)}")
        yield Control(server, bmc)


@contextlib.asynccontextmanager
async def exclusively(scope: Scope, job: Job, *, even_if_held: bool = False) -> AsyncIterator[ClaimedServer]:
    """The job's server, once no other attempt in this process is commanding it."""
    async with _lock_of(scope, job), owning(scope, job, even_if_held=even_if_held) as server:
        yield server


@contextlib.asynccontextmanager
async def exclusively_free(scope: Scope, job: HostJob, *, even_if_held: bool = False) -> AsyncIterator[Server]:
    """The same, for an operation that needs no machine."""
    async with _lock_of(scope, job), owning_free(scope, job, even_if_held=even_if_held) as server:
        yield server


def exclusively_for(scope: Scope, job: Job | HostJob) -> contextlib.AbstractAsyncContextManager[Server]:
    """For a step that operations with and without a machine share."""
    return exclusively(scope, job) if isinstance(job, Job) else exclusively_free(scope, job)


def _lock_of(scope: Scope, job: HostJob) -> asyncio.Lock:
    return scope.locks[f"BMC of {job.namespace}/{job.host}"]
