"""Subnet: an address range of a network. AddressLease: one address taken from it."""

from enum import StrEnum
from ipaddress import ip_address

from pydantic import Field

from temper.api.base import Kind, Model, Object, Resource, Status
from temper.api.fields import Cidr, Ip, IpOrCidr, Name, NetworkName, Selector, checked_by, immutable


class Range(Model):
    start: Ip
    end: Ip


class Route(Model):
    to: Cidr
    via: Ip


class SubnetSpec(Model):
    model_config = checked_by(immutable("network", "create another Subnet"))

    network: NetworkName
    """The name by which classes ask for it."""
    host_selector: Selector = Field(default_factory=Selector)
    """Left out: every Host."""
    cidr: Cidr
    ranges: list[Range] = Field(default_factory=list, max_length=256)
    """Where addresses are chosen from. Left out: all of the CIDR. A fixed address may lie outside them."""
    exclude: list[IpOrCidr] = Field(default_factory=list, max_length=1024)
    """Never chosen. Nor are the gateway, the routers and the name servers."""
    gateway: Ip | None = None
    routes: list[Route] = Field(default_factory=list, max_length=256)
    nameservers: list[Ip] = Field(default_factory=list, max_length=16)
    domain: Name | None = None
    vlan: int | None = Field(None, ge=1, le=4094)
    mtu: int | None = Field(None, ge=576, le=65535)


class SubnetStatus(Status):
    leased: int | None = None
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
    subnet: str
    network: str
    machine: str
    machine_id: str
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
