"""Gets a server to boot the agent. `choose_method` decides how, and `agent_boot_for` gives the code for that."""

import asyncio
from typing import Protocol

from temper.api.host import BootMethod, Host
from temper.api.problems import Polling, Reason
from temper.clients.gateway import Gateway
from temper.drivers.bmc import BmcDriver, BootDevice
from temper.drivers.boot.network import FromNetwork
from temper.drivers.boot.virtual_media import FromVirtualMedia
from temper.rules.hosts.agent_supply import TURN_ON_NETWORK_BOOT, require_network_boot
from temper.state.operation import NetworkBoot
from temper.state.record import HostFacts


class AgentBoot(Protocol):
    """Its methods block and raise as a `BmcDriver`'s do. Each may be repeated, and none changes the power."""

    @property
    def device(self) -> BootDevice:
        """What the server must start from in order to find the agent."""

    def attach(self, token: str) -> None:
        """Offers the agent to the server. With `token`, the agent proves to the gateway which operation it is for."""

    def invitation(self, host: Host, facts: HostFacts) -> NetworkBoot | None:
        """What the gateway must find in the Record at a power-on that is about to be sent. It sends nothing."""

    def detach(self) -> None:
        """Undoes `attach`."""

    def detach_forgotten(self) -> None:
        """Undoes an `attach` that a restored Record may not know of. It leaves alone what a person has attached."""


def agent_boot_for(method: BootMethod, bmc: BmcDriver, gateway: Gateway) -> AgentBoot:
    return FromNetwork(gateway) if method == "Network" else FromVirtualMedia(bmc, gateway)


async def choose_method(host: Host, bmc: BmcDriver, gateway: Gateway) -> BootMethod:
    """Raises unless the BMC and the site have all that it takes. It only reads."""
    method = host.spec.boot.method or ("Network" if host.spec.bmc.is_ipmi else None)
    if method != "Network":
        try:
            await asyncio.to_thread(bmc.check_fitness, BootDevice.CD)
            return "VirtualMedia"
        except Polling as error:
            if method or error.problem.reason != Reason.BMC_UNSUPPORTED or not await _can_boot_from_network(bmc):
                raise
            if not (await gateway.check()).network_boot:
                problem = error.problem
                remedy = f"{problem.remedy} Or have it boot from the network. {TURN_ON_NETWORK_BOOT}"
                raise Polling(problem.reason, problem.message, remedy) from None
            return "Network"
    await asyncio.to_thread(bmc.check_fitness, BootDevice.NETWORK)
    require_network_boot(host, await gateway.check())
    return "Network"


async def _can_boot_from_network(bmc: BmcDriver) -> bool:
    try:
        await asyncio.to_thread(bmc.check_fitness, BootDevice.NETWORK)
    except Polling as error:
        if error.problem.reason != Reason.BMC_UNSUPPORTED:
            raise
        return False
    return True
