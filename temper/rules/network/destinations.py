"""Where Temper may connect to, when it is a user's object that names the place."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Self

from temper.api.problems import Polling, Reason

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

LINK_LOCAL = (ip_network("169.254.0.0/16"), ip_network("fe80::/10"))
LOOPBACK = (ip_network("127.0.0.0/8"), ip_network("::1"))
_IS_LOOPBACK = "is loopback"
_LOOPBACK_NAME = re.compile(r"(.*\.)?localhost[46]?(\.localdomain[46]?)?|ip6-(localhost|loopback)")
_MAPPED, _NAT64 = IPv6Network("::ffff:0:0/96"), IPv6Network("64:ff9b::/96")
# A last label that begins with a digit is a mistyped address.
_NAME = re.compile(r"(\*\.)?([a-z0-9_][-a-z0-9_]*\.)*[a-z][-a-z0-9_]*")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")


class Denied(Polling):
    """`why` completes a sentence that begins with the host."""

    def __init__(self, host: str, why: str) -> None:
        cure = "set --allow-loopback" if why == _IS_LOOPBACK else "change --allow-hosts or --deny-hosts"
        remedy = f"Use another address, or ask whoever runs Temper to {cure}."
        super().__init__(Reason.ADDRESS_DENIED, f"Temper may not connect to {host}: it {why}.", remedy)
        self.why = why


@dataclass(frozen=True)
class HostList:
    networks: tuple[Network, ...] = ()
    names: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        entries = [entry for part in text.split(",") if (entry := _plain(part.strip()))]
        names = tuple(filter(_NAME.fullmatch, entries))
        return cls(tuple(_network(entry) for entry in entries if entry not in names), names)

    def __bool__(self) -> bool:
        return bool(self.networks or self.names)

    def has_name(self, name: str) -> bool:
        return any(name.endswith(listed[1:]) if listed.startswith("*") else name == listed for listed in self.names)

    def has_address(self, addresses: set[Address]) -> bool:
        return any(address in network for address in addresses for network in self.networks)


@dataclass(frozen=True)
class Destinations:
    allowed: HostList = HostList()
    """Empty: all that is not denied."""
    denied: HostList = HostList()
    loopback: bool = False

    @classmethod
    def parse(cls, allowed: str = "", denied: str = "", *, loopback: bool = False) -> Self:
        return cls(HostList.parse(allowed), HostList.parse(denied), loopback)

    def check_name(self, host: str) -> None:
        """Raises Denied for what can be refused before the name is resolved."""
        if self.denied.has_name(_plain(host)):
            raise Denied(host, "is in --deny-hosts")

    def check_unresolved(self, host: str) -> None:
        """For a request by way of a proxy, which alone learns a name's address."""
        self.check(host, _evident_address(host))

    def check_evident(self, host: str) -> None:
        """Raises Denied for what can be refused without a request or a DNS query."""
        self.check_name(host)
        if address := _evident_address(host):
            self.check(host, address)

    def check(self, host: str, address: str | None) -> None:
        """`address` is the one that is about to be connected to."""
        self.check_name(host)
        try:
            reached = _reached_by(ip_address(address)) if address else set()
        except ValueError:  # such as 0x7f.1, which others read as an address
            raise Denied(host, "is not an address in its usual form") from None
        label = host if address in (None, host) else f"{host} ({address})"
        if self.denied.has_address(reached):
            raise Denied(label, "is in --deny-hosts")
        if self._is_closed(LINK_LOCAL, reached):
            raise Denied(label, "is link-local")
        if not self.loopback and self._is_closed(LOOPBACK, reached):
            raise Denied(label, _IS_LOOPBACK)
        if self.allowed and not (self.allowed.has_name(_plain(host)) or self.allowed.has_address(reached)):
            raise Denied(label, "is not in --allow-hosts")

    def _is_closed(self, ranges: tuple[Network, ...], reached: set[Address]) -> bool:
        """Only an --allow-hosts entry inside `ranges` opens them, so a wide CIDR or a name cannot do so by accident."""
        opened = tuple(entry for entry in self.allowed.networks if _lies_within(entry, ranges))
        return HostList(ranges).has_address(reached) and not HostList(opened).has_address(reached)


USUAL = Destinations(loopback=True)
"""For a caller that names the place itself, such as a benchmark. A user's URL goes by the operator's settings."""


def _plain(name: str) -> str:
    return name.lower().rstrip(".")


def _evident_address(host: str) -> str | None:
    if _LOOPBACK_NAME.fullmatch(name := _plain(host)):
        return "127.0.0.1"
    return name if ":" in name or _NUMBER.fullmatch(name.rpartition(".")[2]) else None


def _network(entry: str) -> Network:
    try:
        network = ip_network(entry, strict=False)
    except ValueError:
        raise ValueError(f"{entry!r} is not an address, a CIDR, a host name or *.domain") from None
    if isinstance(network, IPv6Network) and network.subnet_of(_MAPPED):
        return IPv4Network((network.network_address.packed[-4:], network.prefixlen - 96))
    return network


def _lies_within(network: Network, ranges: tuple[Network, ...]) -> bool:
    return any(network[0] in outer and network[-1] in outer for outer in ranges)


def _reached_by(address: Address) -> set[Address]:
    """The addresses that a connection really reaches: IPv4-mapped, NAT64 and unspecified ones stand for others."""
    if address in _MAPPED:
        return _reached_by(IPv4Address(address.packed[-4:]))
    if address in _NAT64:
        return {address, IPv4Address(address.packed[-4:])}
    if address.is_unspecified:  # Linux connects to loopback instead
        return {ip_address("127.0.0.1" if address.version == 4 else "::1")}
    return {address}
