"""Boots the agent from the gateway's ISO, in the BMC's virtual CD drive."""

from temper.clients.gateway import Gateway
from temper.drivers.bmc import BootDevice, VirtualCd


class VirtualMediaBoot:
    device = BootDevice.CD

    def __init__(self, drive: VirtualCd, gateway: Gateway) -> None:
        self._drive = drive
        self._gateway = gateway

    def attach(self, token: str) -> None:
        self._drive.insert(self._gateway.iso_url(token))

    def detach(self) -> None:
        self._drive.eject()

    def detach_forgotten(self) -> None:
        self._drive.eject_from(self._gateway.iso_origin)
