"""Which running system answers at which loopback address."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import asyncssh


@dataclass(frozen=True, eq=False)
class System:
    own: str
    """The address that its server has in the rack, as from DHCP."""
    leased: list[str]
    listen: Callable[[str], Awaitable[asyncssh.SSHAcceptor]]


def holders(systems: list[System]) -> dict[str, System]:
    """A lease displaces a server from its own address only if that server can be reached at a lease of its own.

    Of two namespaces that have leased one address, the system that came up first has it.
    """
    own = {system.own: system for system in systems}
    leased = {address: system for system in reversed(systems) for address in system.leased}
    kept = {address: system for address, system in own.items() if address in system.leased or not system.leased}
    return own | leased | kept


class Switch:
    def __init__(self) -> None:
        self._systems: list[System] = []
        self._listeners: dict[str, tuple[System, asyncssh.SSHAcceptor]] = {}
        self._lock = asyncio.Lock()

    async def plug(self, system: System) -> None:
        self._systems.append(system)
        await self._rewire()

    async def unplug(self, system: System) -> None:
        self._systems.remove(system)
        await self._rewire()

    async def _rewire(self) -> None:
        async with self._lock:
            wanted = holders(self._systems)
            for address, (system, listener) in list(self._listeners.items()):
                if wanted.get(address) is not system:
                    listener.close()
                    del self._listeners[address]
            for address in wanted.keys() - self._listeners.keys():
                self._listeners[address] = wanted[address], await wanted[address].listen(address)
