"""The form in which an installed system finds its first-boot data. `first_boot_format` chooses it."""

from typing import Protocol

from temper.api.base import Json
from temper.drivers.firstboot.cloud_init import CloudInit
from temper.drivers.firstboot.ignition import Ignition
from temper.drivers.firstboot.talos import Talos
from temper.state.install import System


class FirstBootFormat(Protocol):
    def render(self, meta: Json, network: Json | None, user_data: bytes, call: dict[str, str]) -> bytes:
        """The content of the first-boot partition, which the agent writes as it is.

        `meta` has cloud-init's keys, and `network` is in netplan's version 2 form. `user_data` must reach the system
        unchanged. A system that can must be made to call the gateway, with the settings in `call`, once it is up.
        """

    def for_new_macs(self, network: Json, first: dict[str, str], wanted: dict[str, str]) -> dict[str, str]:
        """The files to replace so that a system which has had its first boot takes the MACs of `network`.

        `first` has each interface's MAC as it was installed, and `wanted` as it is now. No user data may run again.
        There are none if the system cannot be told.
        """


_FORMATS: dict[System, FirstBootFormat] = {
    System.CLOUD_INIT: CloudInit(),
    System.IGNITION: Ignition(),
    System.TALOS: Talos(),
}


def first_boot_format(system: System) -> FirstBootFormat:
    return _FORMATS[system]
