"""IPMI 2.0 over the network (RMCP+), on pyghmi."""

from temper.drivers.bmc.ipmi.bmc import Bmc
from temper.drivers.bmc.ipmi.wire import PORT

__all__ = ["PORT", "Bmc"]
