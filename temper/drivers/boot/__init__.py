"""Gets a server to boot the agent. `agent_boot_for` chooses the method."""

from typing import Protocol

from temper.clients.gateway import Gateway
from temper.drivers.bmc import BmcDriver, BootDevice
from temper.drivers.boot.virtual_media import VirtualMediaBoot


class AgentBoot(Protocol):
    """Its methods block and raise as a `BmcDriver`'s do. Each may be repeated, and none changes the power."""

    @property
    def device(self) -> BootDevice:
        """What the server must start from in order to find the agent."""

    def attach(self, token: str) -> None:
        """Offers the agent to the server. With `token`, the agent proves to the gateway which operation it is for."""

    def detach(self) -> None:
        """Undoes `attach`."""

    def detach_forgotten(self) -> None:
        """Undoes an `attach` that a restored Record may not know of. It leaves alone what a person has attached."""


def agent_boot_for(bmc: BmcDriver, gateway: Gateway) -> AgentBoot:
    return VirtualMediaBoot(bmc.virtual_cd, gateway)
