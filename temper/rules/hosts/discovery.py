"""Where discovery looks, which of the servers that it finds are Hosts already, and what the others' Hosts are to be."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from temper.api.host import Hardware, Host
from temper.rules.hosts.identity import other_names, same_server, usable_serial
from temper.rules.network.destinations import USUAL, Address, Denied

MAX_ADDRESSES = 4096
MAX_PROBES = 32_768
MAX_NAME = 63
"""So that a machine, whose name is its host name, can have its Host's."""
MAX_SERIAL = 128
USUAL_PORTS = {"https": 443, "http": 80, "ipmi": 623}


def addresses_in(text: str) -> list[Address]:
    """A ValueError completes the sentence "It ...", as it does for `ports_in`."""
    try:
        network = ip_network(text.strip(), strict=False)
    except ValueError:
        raise ValueError("must be a range such as 192.0.2.0/24, or one address") from None
    if "%" in text or network[0].is_unspecified or network.is_multicast:
        raise ValueError("must be a range of ordinary addresses, such as 192.0.2.0/24")
    if network.num_addresses > MAX_ADDRESSES:
        raise ValueError(f"has more than {MAX_ADDRESSES:,} addresses. Give the BMCs' own subnet, or a part at a time")
    if network[0] != ip_address(text.partition("/")[0].strip()):
        raise ValueError(f"is not the start of a range. Give {network} for all of that, or the address alone")
    addresses: list[Address] = list(network.hosts())
    try:
        for address in addresses:
            USUAL.check(str(address), str(address))
    except Denied as denied:
        raise ValueError(f"has an address that {denied.why}") from None
    return addresses


def ports_in(text: str) -> list[int]:
    ports: set[int] = set()
    for part in text.split(","):
        found = re.fullmatch(r" *([0-9]{1,5})(?:-([0-9]{1,5}))? *", part)
        if not found or not 0 < (first := int(found[1])) <= (last := int(found[2] or first)) <= 65535:
            raise ValueError("must be ports from 1 to 65535, such as 443,8443 or 6230-6239")
        ports.update(range(first, last + 1))
    return sorted(ports)


def url_of(scheme: str, address: Address, port: int) -> str:
    host = f"[{address}]" if address.version == 6 else str(address)
    return f"{scheme}://{host}" + ("" if port == USUAL_PORTS[scheme] else f":{port}")


def host_with_bmc(url: str, hosts: Iterable[Host]) -> Host | None:
    """By its address alone. On another port of the same protocol is another BMC, as behind a forwarder."""
    address, is_ipmi, port = _place(url)
    for host in hosts:
        try:
            its_address, its_is_ipmi, its_port = _place(host.spec.bmc.address)
        except ValueError:  # a host name
            continue
        if its_address == address and (its_is_ipmi != is_ipmi or its_port == port):
            return host
    return None


def _place(url: str) -> tuple[Address, bool, int | None]:
    """A scheme's usual port is None, so that HTTP on port 80 and HTTPS on port 443 are one place."""
    parts = urlsplit(url)
    port = None if parts.port == USUAL_PORTS.get(parts.scheme) else parts.port
    return ip_address(parts.hostname or ""), parts.scheme == "ipmi", port


def is_same(one: Hardware, other: Hardware) -> bool:
    return same_server(one.uuid, other.uuid) or one.uuid in other_names(other) or other.uuid in other_names(one)


@dataclass(frozen=True)
class Server:
    address: str
    """For its Host's spec."""
    hardware: Hardware

    @property
    def serial(self) -> str:
        """The one on its label, which on a Dell is the service tag. Empty if it has none worth the name."""
        found = self.hardware
        serials = (found.sku if "dell" in (found.manufacturer or "").lower() else None, found.serial)
        return next((text for text in map(usable_serial, serials) if 0 < len(text) <= MAX_SERIAL), "")

    @property
    def macs(self) -> list[str]:
        """Without the zeros and the like that BMCs list for a port which they cannot read."""
        spelt = (mac.lower().replace("-", ":") for mac in self.hardware.macs)
        unicast = (mac for mac in spelt if re.fullmatch(r"[0-9a-f][02468ace](:[0-9a-f]{2}){5}", mac))
        return sorted({mac for mac in unicast if mac != "00:00:00:00:00:00"})


def host_of(server: Server, hosts: Iterable[Host]) -> Host | None:
    """A Host that Temper has not yet reached is known only by what its spec says."""
    for host in hosts:
        if host.status and host.status.hardware:
            if is_same(host.status.hardware, server.hardware):
                return host
        elif (
            host.spec.bmc.address.rstrip("/") == server.address
            or (host.spec.boot_mac or "").lower() in server.macs
            or (host.spec.serial and host.spec.serial.casefold() == server.serial.casefold())
        ):
            return host
    return None


def names_for(servers: Sequence[Server], taken: Iterable[str]) -> list[str]:
    """Each is named for its serial, or for its address if it has none of its own, as in a chassis with several."""
    by_serial = [_as_name(server.serial) for server in servers]
    counts, used, names = Counter(by_serial), set(taken), []
    for server, serial in zip(servers, by_serial, strict=True):
        parts = urlsplit(server.address)
        stem = (
            serial if serial and counts[serial] == 1 else _as_name(f"host {parts.netloc} {parts.path.split('/')[-1]}")
        )
        suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
        spellings = (stem[: MAX_NAME - len(suffix)].rstrip("-") + suffix for suffix in suffixes)
        names.append(next(name for name in spellings if name not in used))
        used.add(names[-1])
    return names


def _as_name(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower()).strip("-")
