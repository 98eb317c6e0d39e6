"""Subnet: an address range of a network. AddressLease: one address taken from it."""

from enum import StrEnum
from ipaddress import ip_address

from pydantic import Field

from temper.api.base import Kind, Model, Object, Resource, Status
from temper.api.fields import Cidr, Ip, IpOrCidr, Name, NetworkName, Selector, checked_by, immutable


class Range(Model):
    start: Ip
    """The first address."""
    end: Ip
    """The last address."""


class Route(Model):
    to: Cidr
    """The destination."""
    via: Ip
    """The router."""


class SubnetSpec(Model):
    model_config = checked_by(immutable("network", "create another Subnet"))

    network: NetworkName
    """The name by which classes ask for it."""
    host_selector: Selector = Field(default_factory=Selector)
    """The Hosts that it has addresses for. Left out: every Host."""
    cidr: Cidr
    """It may not overlap that of another Subnet in the namespace."""
    ranges: list[Range] = Field(default_factory=list, max_length=256)
    """Where addresses are chosen from. Left out: all of the CIDR. A fixed address may lie outside them."""
    exclude: list[IpOrCidr] = Field(default_factory=list, max_length=1024)
    """Never chosen. Nor are the gateway, the routers and the name servers."""
    gateway: Ip | None = None
    """The default router, for classes that give this network defaultRoute."""
    routes: list[Route] = Field(default_factory=list, max_length=256)
    """Static routes."""
    on_link: bool = False
    """Lets the gateway and the routers lie outside the CIDR. A Subnet of one address, such as a /32, always does."""
    nameservers: list[Ip] = Field(default_factory=list, max_length=16)
    """The machines' DNS servers."""
    domain: Name | None = None
    """The search domain, which also completes the machines' names."""
    vlan: int | None = Field(None, ge=1, le=4094)
    """Left out: untagged."""
    mtu: int | None = Field(None, ge=576, le=65535)
    """Left out: the interface's own."""


class SubnetStatus(Status):
    leased: int | None = None
    """How many of its addresses have a lease."""
    retained: int | None = None
    """Of those leased, how many outlived their machine."""
    free: int | None = None
    """Counted up to 2^53."""


class Subnet(Resource):
    """An address range of one network, for all Hosts or for some."""

    KIND = Kind("Subnet", "subnets")

    spec: SubnetSpec
    status: SubnetStatus | None = None


class LeaseState(StrEnum):
    RESERVED = "Reserved"
    BOUND = "Bound"
    RETAINED = "Retained"


class AddressLeaseSpec(Model):
    address: Ip
    """The leased address."""
    subnet: str
    """The Subnet that it is from."""
    network: str
    """That Subnet's network."""
    machine: str
    """The name of the machine that holds it."""
    machine_id: str
    """That machine's temper.metal/id, since a name may be used again."""
    state: LeaseState
    """Reserved: on no server yet. Retained: its machine is gone, but its server may still use it."""


class AddressLease(Object):
    """One address, and its holder. Written by Temper; delete only a Retained one, once its server is off."""

    KIND = Kind("AddressLease", "addressleases")

    spec: AddressLeaseSpec

    @staticmethod
    def name_for(address: str) -> str:
        """One name for each address, however it is spelled, so that creating the lease is the lock."""
        return ip_address(address).exploded.replace(":", "-")
