"""A process's logins to BMCs, which outlive the visits that use them."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

from temper.drivers.bmc.protocol import Access
from temper.drivers.bmc.redfish.login import Login
from temper.drivers.bmc.redfish.wire import Wire, origin_of
from temper.rules.network.destinations import USUAL, Destinations

IDLE_SECONDS = 300
LOGOUT_SECONDS = 3
STALLED_SECONDS = 2


@dataclass
class _Kept:
    login: Login
    addresses: set[str]
    """The BMC addresses whose latest visit used this login. Hosts on one BMC may share an account."""
    visits: int = 0
    last_used: float = 0


class Sessions:
    """Safe in any thread. Only `close` blocks."""

    def __init__(self, destinations: Destinations = USUAL, *, frees_slots: bool = True) -> None:
        """`frees_slots`: where a BMC has no free session, it closes the account's others."""
        self._frees_slots = frees_slots
        self.destinations = destinations
        self._lock = threading.Lock()
        self._wires: WeakValueDictionary[str, Wire] = WeakValueDictionary()
        self._kept: dict[Access, _Kept] = {}
        self._latest: dict[str, _Kept] = {}
        self._waiting_since: dict[object, float] = {}

    @contextlib.contextmanager
    def borrow(self, access: Access) -> Iterator[Login]:
        origin = origin_of(access.address)
        # Hosts that differ only in how they boot share the login.
        account = replace(access, address=origin, cd_boot_target=None, boot_mode="UEFI", ssh_host_key=None)
        with self._lock:
            if account not in self._kept:
                wire = self._wires.setdefault(origin, Wire(origin, self.destinations))
                self._kept[account] = _Kept(Login(wire, account, frees_slots=self._frees_slots), set())
            kept = self._kept[account]
            earlier, self._latest[access.address] = self._latest.get(access.address, kept), kept
            earlier.addresses.discard(access.address)
            kept.addresses.add(access.address)
            kept.visits += 1
        if not earlier.addresses:
            self.close_unused()
        try:
            yield kept.login
        finally:
            with self._lock:
                kept.visits, kept.last_used = kept.visits - 1, time.monotonic()

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Marks the time that a visit spends waiting for its BMC."""
        with self._lock:
            self._waiting_since[wait := object()] = time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                del self._waiting_since[wait]

    def stalled(self) -> int:
        """How many visits are doing nothing but wait for a BMC that is slow or silent."""
        with self._lock:
            long_ago = time.monotonic() - STALLED_SECONDS
            return sum(since < long_ago for since in self._waiting_since.values())

    def close_unused(self) -> None:
        """Logs out, in the background, where the session is idle or the credentials have changed."""
        long_ago = time.monotonic() - IDLE_SECONDS
        with self._lock:
            for account, kept in list(self._kept.items()):
                if not kept.visits and (not kept.addresses or kept.last_used < long_ago):
                    self._drop(account)

    def close(self) -> None:
        """Logs out everywhere, without waiting long for any BMC."""
        with self._lock:
            logouts = [self._drop(account) for account in list(self._kept)]
        deadline = time.monotonic() + LOGOUT_SECONDS
        for logout in logouts:
            logout.join(max(deadline - time.monotonic(), 0))

    def _drop(self, account: Access) -> threading.Thread:
        kept = self._kept.pop(account)
        for address in kept.addresses:
            del self._latest[address]
        logout = threading.Thread(target=_log_out, args=(kept.login,), daemon=True)
        logout.start()
        return logout


def _log_out(login: Login) -> None:
    with contextlib.suppress(TimeoutError), login.wire.exclusively():
        login.log_out()
