"""Talks to BMCs. `bmc_for` chooses the protocol."""

from collections.abc import Callable

from temper.api.host import Hardware
from temper.drivers.bmc import ipmi, redfish
from temper.drivers.bmc.protocol import Access, BmcDriver, BootDevice, LoginRefused, VirtualCd
from temper.drivers.bmc.redfish import Sessions

__all__ = ["Access", "BmcDriver", "BootDevice", "LoginRefused", "Sessions", "VirtualCd", "bmc_for"]


def bmc_for(
    access: Access, redact: Callable[[str], str], sessions: Sessions, known: Hardware | None = None
) -> BmcDriver:
    """Sends nothing yet. `redact` is applied to whatever the BMC says in an error, since some quote the request.

    `known` is the server that is expected. If this is it, the driver reports its `uuid`, however the BMC names it.
    """
    if access.is_ipmi:
        return ipmi.Bmc(access, sessions.destinations, sessions.waiting, known)
    return redfish.Bmc(access, redact, sessions, known.uuid if known else None)
