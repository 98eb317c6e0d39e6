"""Talks to BMCs. `bmc_for` chooses the protocol, and `open_console` that of the serial console."""

from collections.abc import Callable
from dataclasses import replace
from urllib.parse import urlsplit

from temper.api.host import Hardware
from temper.drivers.bmc import ipmi, redfish
from temper.drivers.bmc.console import Console
from temper.drivers.bmc.ipmi.sol import SerialOverLan
from temper.drivers.bmc.protocol import Access, BmcDriver, BootDevice, LoginRefused, VirtualCd
from temper.drivers.bmc.redfish import Sessions
from temper.rules.network.destinations import Destinations
from temper.state.console import ConsolePort

__all__ = ["Access", "BmcDriver", "BootDevice", "LoginRefused", "Sessions", "VirtualCd", "bmc_for", "open_console"]


def bmc_for(
    access: Access, redact: Callable[[str], str], sessions: Sessions, known: Hardware | None = None
) -> BmcDriver:
    """Sends nothing yet. `redact` is applied to whatever the BMC says in an error, since some quote the request.

    `known` is the server that is expected. If this is it, the driver reports its `uuid`, however the BMC names it.
    """
    if access.is_ipmi:
        return ipmi.Bmc(access, sessions.destinations, sessions.waiting, known)
    return redfish.Bmc(access, redact, sessions, known.uuid if known else None)


async def open_console(
    access: Access, port: ConsolePort, destinations: Destinations, server: Hardware | None, *, for_person: bool
) -> Console:
    """Raises `NoConsole`, `ConsoleForbidden`, `LoginRefused` or a kind of `Blocked`.

    By IPMI it opens no console that is known to be of another than `server`.
    Unless it is `for_person`, it does without the console where that would leave an operation no session.
    """
    if port.protocol == "SSH":
        from temper.drivers.bmc.ssh_console import SshConsole  # asyncssh is slow to load, and few BMCs need it

        return await SshConsole.open(access, port, destinations)
    if not access.is_ipmi:
        host = urlsplit(access.address).hostname or ""
        access = replace(access, address=f"ipmi://{f'[{host}]' if ':' in host else host}:{port.port or ipmi.PORT}")
    return await SerialOverLan.open(access, destinations, server, only_if_spare=not for_person)
