"""One visit's requests to a BMC, in a session that lasts no longer than the visit, since BMCs have few."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from temper.api.problems import Polling, Transient
from temper.drivers.bmc import metrics
from temper.drivers.bmc.ipmi import login
from temper.drivers.bmc.ipmi.commands import ADMINISTRATOR, BUSY, FORBIDDEN, OPERATOR, Answer, Command
from temper.drivers.bmc.ipmi.errors import Silence, turned_down
from temper.drivers.bmc.ipmi.packets import Packets
from temper.drivers.bmc.ipmi.wire import Wire
from temper.drivers.bmc.protocol import Access, LoginRefused
from temper.rules.network.destinations import Destinations

IDLE_SECONDS = 30
"""A BMC forgets a session after about a minute, and then ignores its packets."""
COMMAND_SECONDS = 5

Waiting = Callable[[], contextlib.AbstractContextManager[None]]


@dataclass
class _Account:
    """Shared by the visits that are under way, so that they do not all try a password that has become wrong."""

    turn: threading.Lock = field(default_factory=threading.Lock)
    refusals: int = 0


_accounts: WeakValueDictionary[tuple[str, bytes, bytes], _Account] = WeakValueDictionary()
_accounts_lock = threading.Lock()


class Line:
    def __init__(self, access: Access, destinations: Destinations, waiting: Waiting) -> None:
        self.address = access.address
        self._access = access
        self._waiting = waiting
        self._wire = Wire(access.address, destinations)
        with _accounts_lock:
            self._account = _accounts.setdefault((access.address, access.username, access.password), _Account())
        self._refusals = self._account.refusals
        # Asking for more than the account has can count as a failed login, and the standard needs no more than this.
        self._privilege = OPERATOR
        self._has_asked_for_more = False
        self._packets: Packets | None = None
        self._last_heard = 0.0

    @property
    def suite(self) -> int:
        return self._packets.suite if self._packets else 0

    def hang_up(self) -> None:
        self._wire.close()

    def lend(self) -> tuple[socket.socket, Packets]:
        """The open session, for a console. Only `hang_up` may follow."""
        return self._wire.lend()

    def read(self, command: Command, *data: int, at_least: int = 0) -> bytes:
        return self.data_of(command, self.ask(command, *data), at_least)

    def data_of(self, command: Command, answer: Answer, at_least: int = 0) -> bytes:
        if answer.code or len(answer.data) < at_least:
            raise turned_down(self.address, command, answer)
        return answer.data

    def ask(self, command: Command, *data: int) -> Answer:
        """Sends it again if no answer comes, or the BMC is busy."""
        return self._exchange(lambda packets: login.ask(self._wire, packets, command, bytes(data)))

    def ask_once(self, command: Command, *data: int) -> Answer:
        def once(packets: Packets) -> Answer:
            self._wire.send(lambda: packets.ask(command, bytes(data)))
            if answer := self._wire.receive(COMMAND_SECONDS):
                return answer
            raise Silence(self.address, f"it has not answered {command.name}")

        return self._exchange(once)

    def _exchange(self, send: Callable[[Packets], Answer]) -> Answer:
        with self._waiting(), metrics.request() as request:
            try:
                answer = send(self._session())
                if answer.code == FORBIDDEN and self._become_administrator():
                    answer = send(self._session())
            except LoginRefused:
                request.outcome = "login_refused"
                raise
            request.outcome = "server_error" if answer.code in BUSY else "client_error" if answer.code else "ok"
        self._last_heard = time.monotonic()
        return answer

    def _session(self) -> Packets:
        if self._packets is None or time.monotonic() - self._last_heard > IDLE_SECONDS:
            self._packets = None
            with self._account.turn:
                if self._account.refusals != self._refusals:
                    raise LoginRefused  # another visit was just refused, and may not have recorded that yet
                try:
                    self._packets = login.log_in(self._wire, self._access, self._privilege)
                except LoginRefused:
                    self._account.refusals += 1
                    raise
            self._last_heard = time.monotonic()
        return self._packets

    def _become_administrator(self) -> bool:
        """For a BMC that asks more than the standard does. It is tried once in a visit."""
        if self._has_asked_for_more:
            return False
        self._has_asked_for_more, self._packets = True, None
        try:
            self._packets = login.log_in(self._wire, self._access, ADMINISTRATOR)
        except Transient:
            raise
        except (LoginRefused, Polling):  # the password has just worked, so it is the role
            return False
        self._privilege, self._last_heard = ADMINISTRATOR, time.monotonic()
        return True
