"""Boots the agent from the gateway's ISO, in the BMC's virtual CD drive."""

from temper.api.host import Host
from temper.clients.gateway import Gateway
from temper.drivers.bmc import BmcDriver, BootDevice
from temper.state.record import HostFacts


class FromVirtualMedia:
    device = BootDevice.CD

    def __init__(self, bmc: BmcDriver, gateway: Gateway) -> None:
        self._bmc = bmc
        self._gateway = gateway

    def attach(self, token: str) -> None:
        self._bmc.virtual_cd.insert(self._gateway.iso_url(token))

    def invitation(self, host: Host, facts: HostFacts) -> None:
        """None is needed, since the ISO's URL holds the token."""

    def detach(self) -> None:
        self._bmc.virtual_cd.eject()

    def detach_forgotten(self) -> None:
        self._bmc.virtual_cd.eject_from(self._gateway.iso_origin)
