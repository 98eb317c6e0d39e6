"""One server's BMC. Blocking: call it from a thread. docs/hardware.md lists the habits that it allows for."""

from temper.drivers.bmc.redfish.bmc import Bmc
from temper.drivers.bmc.redfish.errors import LoginRefused
from temper.drivers.bmc.redfish.sessions import Sessions
from temper.drivers.bmc.redfish.wire import Access

__all__ = ["Access", "Bmc", "LoginRefused", "Sessions"]
