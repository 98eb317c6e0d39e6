"""Boots the agent from the network. The BMC holds nothing for that: the gateway goes by the Host's Record."""

from uuid import uuid4

from temper.api.base import now
from temper.api.host import Host
from temper.clients.gateway import Gateway
from temper.drivers.bmc import BootDevice
from temper.rules.hosts.network_boot import invite
from temper.state.operation import NetworkBoot
from temper.state.record import HostFacts


class FromNetwork:
    device = BootDevice.NETWORK

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def attach(self, token: str) -> None:
        """The operation's token stays unused. The gateway makes one for each boot."""

    def invitation(self, host: Host, facts: HostFacts) -> NetworkBoot:
        return invite(host, facts, uuid4().hex, self._gateway.signer.key_id, now())

    def detach(self) -> None:
        pass

    def detach_forgotten(self) -> None:
        pass
