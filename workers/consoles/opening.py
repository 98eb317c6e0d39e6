"""Opens a Host's console, under the rule of one failed login."""

import asyncio
import contextlib
from collections import defaultdict
from dataclasses import replace

from activities.hosts.ownership import own_lock
from activities.hosts.session import distrust, visit
from activities.runtime.definition import Scope
from temper.api.base import now
from temper.api.host import Host
from temper.api.problems import Blocked
from temper.clients.freshness import afresh
from temper.clients.informer import Key
from temper.drivers.bmc import LoginRefused, open_console
from temper.drivers.bmc.console import Console, ConsoleForbidden, ConsoleInUse, NoConsole
from temper.drivers.bmc.credentials import Credentials, read_credentials
from temper.rules.hosts import console_turns
from temper.rules.hosts.identity import own_facts
from temper.rules.hosts.registration import wrong_server
from temper.state.console import ConsolePort
from temper.state.record import HostRecord

REFUSALS_KEPT = 4
LAST_ANSWER_SECONDS = 10
TURN_POLL_SECONDS = 0.5


class Opener:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._refused: set[str] = set()
        """As in the Records, in case one could not be written."""
        self._accepted: set[str] = set()
        """The logins that have worked for this worker, and so need no turn."""
        self._locks: defaultdict[Key, asyncio.Lock] = defaultdict(asyncio.Lock)
        """A turn is a whole worker's, so its own logins at a Host go one by one."""

    async def open(self, namespace: str, name: str, known: HostRecord | None = None, *, for_person: bool) -> Console:
        """Raises `NoConsole`, or a kind of `Blocked`. `known` may be ahead of the cache."""

        async def alone() -> Console:
            async with self._locks[namespace, name]:
                return await self._open(namespace, name, known, for_person=for_person)

        opening = asyncio.create_task(alone())
        try:
            return await asyncio.shield(opening)
        except asyncio.CancelledError:
            # The password may be on its way. A refusal that nobody notes would be tried again, and lock the account.
            with contextlib.suppress(Exception):
                (await asyncio.wait_for(opening, LAST_ANSWER_SECONDS)).close()
            raise

    async def give_up_turn(self, namespace: str, name: str) -> None:
        """For a person whom another worker serves. Any login that is under way ends first."""
        scope = self._scope
        async with self._locks[namespace, name]:
            if record := await scope.records.get(HostRecord, namespace, name):
                await scope.records.update(record, lambda record: console_turns.give_up(record.spec, scope.worker))

    async def _open(self, namespace: str, name: str, known: HostRecord | None, *, for_person: bool) -> Console:
        scope = replace(self._scope, secrets=set())
        host, record = await scope.kube.get(Host, namespace, name), await scope.records.get(HostRecord, namespace, name)
        if known and record and _version(known) > _version(record):
            record = known
        if host is None or record is None or not own_facts(host, record.spec):
            raise NoConsole(f"Host {name} is not registered.")
        credentials = await read_credentials(scope.kube, host)
        if record.spec.access != credentials.version or not await own_lock(scope, record):
            raise NoConsole(f"Temper has no login that works for this BMC. `temper why host/{name}` says why.")
        for secret in credentials.access.secrets[1:]:  # not the name, which may be a word of any message
            scope.conceal(secret)
        ports = record.spec.console_ports
        if for_person or ports is None:
            ports = await _ask_for_ports(scope, host, record, credentials)
        causes = []
        for port in ports:
            attempt = f"{port.protocol} {credentials.login_version}"
            if attempt not in (*self._refused, *record.spec.refused_consoles) and attempt not in self._accepted:
                record = await _take_turn(scope, record, attempt, waits=for_person)
            if attempt in (*self._refused, *record.spec.refused_consoles):
                if not for_person:  # a second protocol would risk a second failed login
                    raise _refused(host, port)
                causes.append(str(_refused(host, port)))
                continue
            try:
                destinations, server = scope.bmc_sessions.destinations, record.spec.hardware
                console = await open_console(credentials.access, port, destinations, server, for_person=for_person)
            except (LoginRefused, ConsoleForbidden) as refusal:
                self._refused.add(attempt)
                is_only_login = host.spec.bmc.is_ipmi and isinstance(refusal, LoginRefused)
                await _remember(scope, record, attempt, credentials if is_only_login else None)
                raise _refused(host, port) from None
            except ConsoleInUse:
                self._accepted.add(attempt)  # a BMC says so only after the login
                raise
            except (NoConsole, Blocked) as error:
                causes.append(scope.redact(error.problem.message if isinstance(error, Blocked) else str(error)))
            else:
                self._accepted.add(attempt)
                return console
        raise NoConsole(" ".join(causes) or "The BMC offers no serial console. Turn on IPMI over LAN or SSH there.")


def _version(record: HostRecord) -> int:
    return int(record.metadata.resource_version or 0)


async def _take_turn(scope: Scope, record: HostRecord, attempt: str, *, waits: bool) -> HostRecord:
    """Returns the Record with this worker's turn, or with the refusal that another has met meanwhile."""

    def is_settled(record: HostRecord) -> bool:
        return attempt in record.spec.refused_consoles or console_turns.may_log_in(record.spec, scope.worker, now())

    def take(record: HostRecord) -> None:
        if not is_settled(record):
            console_turns.offer(record.spec, scope.worker, now())

    while not is_settled(record := await scope.records.update(record, take)):
        if not waits:
            raise ConsoleInUse
        await asyncio.sleep(TURN_POLL_SECONDS)
        if (latest := await scope.kube.get(HostRecord, record.namespace, record.name)) is None:
            raise NoConsole(f"Host {record.spec.name} is gone.")
        record = latest
    return record


async def _ask_for_ports(scope: Scope, host: Host, record: HostRecord, credentials: Credentials) -> list[ConsolePort]:
    assert record.spec.hardware
    async with visit(replace(scope, secrets=set()), host, record, credentials) as bmc:
        if bmc.uuid != record.spec.hardware.uuid:
            raise NoConsole(wrong_server(host, record.spec.hardware, bmc.uuid).message)
        ports = await asyncio.to_thread(bmc.console_ports)
    with afresh():
        await scope.records.update(record, lambda record: setattr(record.spec, "console_ports", ports))
    return ports


async def _remember(scope: Scope, record: HostRecord, attempt: str, for_all: Credentials | None) -> None:
    def note(record: HostRecord) -> None:
        facts = record.spec
        facts.refused_consoles = [*facts.refused_consoles, attempt][-REFUSALS_KEPT:]
        if for_all and facts.access == for_all.version:
            distrust(record)
            facts.refused_login = for_all.login_version

    with afresh():
        await scope.records.update(record, note)


def _refused(host: Host, port: ConsolePort) -> NoConsole:
    return NoConsole(
        f"The BMC has refused the account its console by {port.protocol}. Allow that there, and then edit or annotate "
        f"Secret {host.spec.bmc.credentials_secret.name}: until then it is not tried again, lest the account be locked."
    )
