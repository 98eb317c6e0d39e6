"""Answers ConsoleRequests: waits for the person at the site's gateway, and joins them to the BMC."""

import asyncio
import contextlib
import secrets
import time

import structlog
from aiohttp import ClientWebSocketResponse, WSMsgType

from activities.runtime.definition import Scope
from temper.api.base import Json, now
from temper.api.console_request import ATTACHED, ConsoleRequest, ConsoleRequestStatus
from temper.api.host import Host
from temper.api.problems import Blocked, one_line
from temper.clients.informer import Key
from temper.clients.kubernetes import Conflict, KubeError, Unreadable, parse
from temper.clients.racing import first_of
from temper.clients.tls import certificates_in
from temper.clients.tokens import Grant, Purpose
from temper.drivers.bmc.console import Console, ConsoleInUse, NoConsole
from temper.rules import trail
from temper.rules.hosts import console_access
from temper.state.record import HostRecord
from workers.consoles.opening import Opener
from workers.consoles.tasks import Tasks
from workers.consoles.watches import Watches

log = structlog.get_logger()

ARRIVAL_SECONDS = 30
REQUEST_SECONDS = 60
IDLE_SECONDS = 3600
CHECK_SECONDS, FAILED_CHECKS = 5, 3
"""Together well short of the two boots after which another machine could run on the server."""
TRIES_IF_IN_USE = 3
"""A second apart. A worker that was reading a boot is only just letting go."""


class Attachments:
    def __init__(self, scope: Scope, opener: Opener, watches: Watches, tasks: Tasks) -> None:
        self._scope, self._opener, self._watches, self._tasks = scope, opener, watches, tasks
        self._known: dict[Key, str] = {}
        """The UID of each request."""
        self._attached: dict[Key, str] = {}
        """The user at each Host's console."""

    def note_request(self, key: Key, raw: Json | None) -> None:
        if raw is None:
            self._known.pop(key, None)
        elif self._known.get(key) != raw["metadata"]["uid"]:
            self._known[key] = raw["metadata"]["uid"]
            request = parse(ConsoleRequest, raw)
            self._tasks.start(self._delete_in_time(request))
            self._tasks.start(self._answer(request))

    async def _delete_in_time(self, request: ConsoleRequest) -> None:
        """Every worker does, since the Host may have none."""
        while self._known.get((request.namespace, request.name)) == request.metadata.uid:
            await asyncio.sleep(REQUEST_SECONDS)
            with contextlib.suppress(KubeError):
                return await self._scope.kube.delete(request, if_unchanged=False)
        return None

    async def _answer(self, request: ConsoleRequest) -> None:
        with (
            self._watches.making_way(request.namespace, request.spec.host),
            contextlib.suppress(KubeError, Unreadable, TimeoutError, ConnectionError),  # the person's command tells
        ):
            host = await self._scope.kube.get(Host, request.namespace, request.spec.host)
            if host is None or host.spec.site != self._scope.settings.site:
                return
            self._tasks.start(self._give_up_turn(host))
            with contextlib.suppress(Conflict):
                if request.status is None:
                    await self._serve(request)
                    return
            await asyncio.sleep(ARRIVAL_SECONDS)  # another worker has it, and must find the console free

    async def _give_up_turn(self, host: Host) -> None:
        with contextlib.suppress(KubeError, Blocked, Unreadable):  # the turn then ends by itself
            await self._opener.give_up_turn(host.namespace, host.name)

    async def _serve(self, request: ConsoleRequest) -> None:
        scope, settings = self._scope, self._scope.settings
        subject = f"{request.spec.key_digest}/{secrets.token_hex(8)}"
        async with contextlib.AsyncExitStack() as stack:
            try:
                offers = await stack.enter_async_context(scope.gateway.offering_console(subject))
            except Blocked as blocked:
                return await scope.kube.replace_status(request, {"refusal": str(blocked.problem)})
            status = ConsoleRequestStatus(
                gateway_url=settings.gateway_url,
                gateway_ca=certificates_in(settings.gateway_ca_file) if settings.gateway_ca_file else None,
                token=scope.gateway.signer.sign(Grant(Purpose.CONSOLE, subject=subject)),
            )
            await scope.kube.replace_status(request, status.to_json())
            async with asyncio.timeout(ARRIVAL_SECONDS):
                person = await first_of(*map(_arrival, offers))
            await scope.kube.delete(request, if_unchanged=False)
            try:
                await self._attach(request, person)
            except (NoConsole, KubeError, Unreadable) as error:
                await person.send_str(one_line(str(error)))
            except Blocked as blocked:
                await person.send_str(str(blocked.problem))

    async def _attach(self, request: ConsoleRequest, person: ClientWebSocketResponse) -> None:
        key, user = (request.namespace, request.spec.host), one_line(request.spec.user)
        if key in self._attached:
            raise NoConsole(f"The console is in use: {self._attached[key]} is attached.")
        self._attached[key] = user
        keys: asyncio.Queue[bytes] = asyncio.Queue(16)
        try:
            await first_of(_take_keys(person, keys), self._relay(key, user, person, keys))
        finally:
            del self._attached[key]

    async def _relay(self, key: Key, user: str, person: ClientWebSocketResponse, keys: "asyncio.Queue[bytes]") -> None:
        async def show() -> None:
            while True:
                await person.send_bytes(await console.read())

        async def type_() -> None:
            while True:
                await console.write(await keys.get())

        host, record = await self._read(key)
        if host is None or record is None:
            raise NoConsole(f"Host {key[1]} is not registered.")
        if refusal := console_access.refusal(host, record.spec):
            raise NoConsole(refusal)
        with contextlib.closing(await self._open(key)) as console:
            # No key and no character passes before this is written.
            latest = await self._confirm(host, record)
            await self._scope.records.update(latest, lambda record: trail.add_attachment(record.spec, user, now()))
            began, who = time.monotonic(), {"namespace": key[0], "host": key[1], "user": user}
            log.info("attached to a console", **who)
            try:
                await person.send_str(ATTACHED)
                await first_of(show(), type_(), self._guard(host, record))
            finally:
                log.info("detached from a console", seconds=round(time.monotonic() - began), **who)

    async def _guard(self, first: Host, record: HostRecord) -> None:
        """Asks the API server, since a watch that has stalled looks like one with no news."""
        failures = 0
        while failures < FAILED_CHECKS:
            await asyncio.sleep(CHECK_SECONDS)
            try:
                await self._confirm(first, record)
                failures = 0
            except (KubeError, Blocked, Unreadable):
                failures += 1
        raise NoConsole("The worker cannot tell whose server this is now, so the session has ended.")

    async def _confirm(self, first: Host, record: HostRecord) -> HostRecord:
        host, latest = await self._read((first.namespace, first.name))
        if why := console_access.ending(first, record.spec, host, latest.spec if latest else None):
            raise NoConsole(f"{why} The session has ended.")
        assert latest
        return latest

    async def _read(self, key: Key) -> tuple[Host | None, HostRecord | None]:
        return await self._scope.kube.get(Host, *key), await self._scope.records.get(HostRecord, *key)

    async def _open(self, key: Key) -> Console:
        for _ in range(TRIES_IF_IN_USE - 1):
            with contextlib.suppress(ConsoleInUse):
                return await self._opener.open(*key, for_person=True)
            await asyncio.sleep(1)
        return await self._opener.open(*key, for_person=True)


async def _arrival(offer: ClientWebSocketResponse) -> ClientWebSocketResponse:
    if (await offer.receive()).data != ATTACHED:
        await asyncio.Future()  # this replica has gone, and the person may reach another
    return offer


async def _take_keys(person: ClientWebSocketResponse, keys: "asyncio.Queue[bytes]") -> None:
    """Until the person goes. It runs from the start, since a WebSocket answers pings only while it is read."""
    try:
        while (message := await asyncio.wait_for(person.receive(), IDLE_SECONDS)).type == WSMsgType.BINARY:
            await keys.put(message.data)
    except TimeoutError:
        raise NoConsole("No key has been pressed for an hour, so the session has ended.") from None
