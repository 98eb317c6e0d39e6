"""Talks to BMCs. `bmc_for` chooses the protocol."""

from collections.abc import Callable

from temper.drivers.bmc import redfish
from temper.drivers.bmc.protocol import Access, BmcDriver, BootDevice, LoginRefused, VirtualCd
from temper.drivers.bmc.redfish import Sessions

__all__ = ["Access", "BmcDriver", "BootDevice", "LoginRefused", "Sessions", "VirtualCd", "bmc_for"]


def bmc_for(access: Access, redact: Callable[[str], str], sessions: Sessions) -> BmcDriver:
    """Sends nothing yet. `redact` is applied to whatever the BMC says in an error, since some quote the request."""
    return redfish.Bmc(access, redact, sessions)
