"""IPMI 2.0 over the network (RMCP+), on pyghmi."""

from temper.drivers.bmc.ipmi.bmc import Bmc

__all__ = ["Bmc"]
