"""The BMC driver for Redfish. docs/bmc-quirks.md lists the vendors' quirks that it allows for."""

from temper.drivers.bmc.redfish.bmc import Bmc
from temper.drivers.bmc.redfish.sessions import Sessions

__all__ = ["Bmc", "Sessions"]
