"""Which of NetBox's prefixes become Subnets, for which Hosts, and what NetBox has put into each."""

import bisect
from collections.abc import Iterable
from dataclasses import dataclass, field
from ipaddress import ip_network
from typing import Generic, TypeVar

from temper.api.fields import Requirement, Selector
from temper.api.problems import UserError
from temper.importers.netbox_api import NetBox
from temper.importers.netbox_hosts import Server
from temper.importers.netbox_values import LOCATION, SITE, address_in, label
from temper.importers.source import Field
from temper.importers.values import IpNetwork
from temper.rules.network.subnets import IpAddress

T = TypeVar("T")

_PREFIX = "prefix status vrf vlan role site scope_type scope mark_utilized custom_fields"
_ADDRESS = "address vrf role description tags assigned_object_type"
_RANGE = "start_address end_address vrf status role description tags mark_populated mark_utilized"
_FILTER_OF_SCOPE = {"dcim.region": "region_id", "dcim.sitegroup": "site_group_id", "dcim.location": "location_id"}


@dataclass(frozen=True)
class Wanted:
    within: list[IpNetwork] = field(default_factory=list)
    vrf: str | None = None
    everywhere: bool = True
    """The devices are not just those of some sites or racks, so a prefix with no scope is theirs too."""


@dataclass(eq=False)
class Prefix:
    at: Field
    cidr: IpNetwork
    selector: Selector = field(default_factory=Selector)
    addresses: list[tuple[IpAddress, Field]] = field(default_factory=list)
    """In whichever VRF, as are the ranges: one that is filed under the wrong VRF is in use all the same."""
    ranges: list[tuple[IpAddress, IpAddress, Field]] = field(default_factory=list)
    children: list["Prefix"] = field(default_factory=list)

    def shares_vrf(self, other: Field) -> bool:
        return self.at["vrf"]["id"].text == other["vrf"]["id"].text

    def has_length_of(self, address: Field) -> bool:
        return address["address"].text.endswith(f"/{self.cidr.prefixlen}")


class ByAddress(Generic[T]):
    """Finds what lies in a network without a look at all the rest."""

    def __init__(self, entries: Iterable[tuple[IpAddress, T]]) -> None:
        self._entries = sorted(entries, key=_order)

    def within(self, cidr: IpNetwork) -> list[tuple[IpAddress, T]]:
        first = bisect.bisect_left(self._entries, _order((cidr[0], None)), key=_order)
        return self._entries[first : bisect.bisect_right(self._entries, _order((cidr[-1], None)), key=_order)]


def _order(entry: tuple[IpAddress, object]) -> tuple[int, int]:
    return entry[0].version, int(entry[0])


def read(netbox: NetBox, servers: list[Server], wanted: Wanted) -> list[Prefix]:
    """No two of them overlap."""
    listed = netbox.all("ipam/prefixes", _PREFIX)
    every = [Prefix(at, cidr) for at in listed if (cidr := at["prefix"].need(ip_network))]
    own = ByAddress(entry for server in servers for entry in server.addresses.items())
    bmcs, scopes = ByAddress((server.bmc, server) for server in servers), _Scopes(netbox, servers)
    chosen, uses = [], {}
    for prefix in _asked_for(every, wanted):
        at, selector = prefix.at, scopes.selector(prefix.at)
        if held := [address for _, address in own.within(prefix.cidr) if prefix.shares_vrf(address)]:
            uses[prefix] = 1 + sum(map(prefix.has_length_of, held))
        elif prefix.cidr not in wanted.within:
            has_scope = bool(at["scope"] or at["site"])
            if selector is None or not (has_scope or wanted.everywhere or wanted.within):
                continue
            if prefix.cidr.num_addresses <= 4:  # a link between routers, or a loopback
                continue
            if bmcs.within(prefix.cidr):
                at.note("It is left out, since it holds BMCs and no server. To have it, name it with --prefix.")
                continue
        if selector is None:
            at.note("No Host is in its scope, so its Subnet is for every Host.")
        prefix.selector = selector or Selector()
        chosen.append(prefix)
    _fill(netbox, chosen, every)
    return _apart([prefix for prefix in chosen if not _only_contains(prefix)], uses)


def _asked_for(every: list[Prefix], wanted: Wanted) -> list[Prefix]:
    found = [prefix for prefix in every if prefix.at["status"]["value"].text == "active"]
    if wanted.vrf is not None:
        vrf = wanted.vrf.casefold()
        found = [prefix for prefix in found if (prefix.at["vrf"]["name"].text or "global").casefold() == vrf]
        if not found:
            raise UserError(f"NetBox has no active prefix in a VRF {wanted.vrf}. Give --vrf a VRF's name, or global.")
    inside = {cidr: [prefix for prefix in found if _is_within(prefix.cidr, cidr)] for cidr in wanted.within}
    for cidr, prefixes in inside.items():
        if not prefixes:
            raise UserError(f"NetBox has no active prefix within {cidr}. Check --prefix, and the prefix's status.")
    return list(dict.fromkeys(prefix for prefixes in inside.values() for prefix in prefixes)) if inside else found


def _is_within(inner: IpNetwork, outer: IpNetwork) -> bool:
    return inner[0] in outer and inner.prefixlen >= outer.prefixlen


class _Scopes:
    def __init__(self, netbox: NetBox, servers: list[Server]) -> None:
        self._netbox, self._known = netbox, dict[tuple[str, str], Selector | None]()
        self._labels = [server.host.metadata.labels for server in servers]

    def selector(self, prefix: Field) -> Selector | None:
        """None if no Host is in the scope. Before NetBox 4.2 a prefix had only a `site`."""
        scope, kind = prefix["scope"] or prefix["site"], prefix["scope_type"].text
        if not scope:
            return Selector()
        if (key := (kind, scope["id"].text)) not in self._known:
            selector = self._of(kind, scope)
            self._known[key] = selector if selector and any(map(selector.matches, self._labels)) else None
        return self._known[key]

    def _of(self, kind: str, scope: Field) -> Selector | None:
        if kind not in _FILTER_OF_SCOPE:
            return Selector(match_labels={SITE: label(scope)})
        # Regions, site groups and locations nest, and NetBox's filters know how.
        devices = self._netbox.all("dcim/devices", "site location", [(_FILTER_OF_SCOPE[kind], scope["id"].text)])
        fields = {SITE: "site"} | ({LOCATION: "location"} if kind == "dcim.location" else {})
        requirements = [
            Requirement(key=key, operator="In", values=sorted({label(device[name]) for device in devices}))
            for key, name in fields.items()
        ]
        return Selector(match_expressions=requirements) if devices else None


def _fill(netbox: NetBox, chosen: list[Prefix], every: list[Prefix]) -> None:
    if not chosen:
        return
    parents = dict.fromkeys(str(prefix.cidr) for prefix in chosen)
    listed = {one["id"].text: one for one in netbox.all_with("ipam/ip-addresses", _ADDRESS, "parent", parents)}
    addresses = ByAddress((address, one) for one in listed.values() if (address := address_in(one["address"])))
    ends = (
        (address_in(one["start_address"]), address_in(one["end_address"]), one)
        for one in netbox.all("ipam/ip-ranges", _RANGE)
    )
    ranges = [(start, end, one) for start, end, one in ends if start and end]
    prefixes = ByAddress((prefix.cidr[0], prefix) for prefix in every)
    for prefix in chosen:
        cidr, first, last = prefix.cidr, int(prefix.cidr[0]), int(prefix.cidr[-1])
        prefix.addresses = addresses.within(cidr)
        prefix.children = [child for _, child in prefixes.within(cidr) if child.cidr.prefixlen > cidr.prefixlen]
        prefix.ranges = [
            (cidr[max(int(start), first) - first], cidr[min(int(end), last) - first], one)
            for start, end, one in ranges
            if start.version == cidr.version and int(start) <= last and int(end) >= first
        ]


def _only_contains(prefix: Prefix) -> bool:
    """Many a container is left as active. A real subnet has addresses with its own prefix length."""
    children = (child.at for child in prefix.children if prefix.shares_vrf(child.at))
    if not any(child["status"]["value"].text == "active" for child in children):
        return False
    if any(prefix.has_length_of(one) for _, one in prefix.addresses):
        return False
    prefix.at.note("It is taken for a container, since it has active prefixes within it, and no address of its own.")
    return True


def _apart(prefixes: list[Prefix], uses: dict[Prefix, int]) -> list[Prefix]:
    """Of those that overlap, the one that the Hosts use most is kept; then the widest; then the global table's."""
    kept: dict[IpNetwork, Prefix] = {}
    above: dict[IpNetwork, Prefix] = {}
    for prefix in sorted(prefixes, key=lambda one: (-uses.get(one, 0), one.cidr.prefixlen, bool(one.at["vrf"]))):
        around = [prefix.cidr.supernet(steps) for steps in range(prefix.cidr.prefixlen + 1)]
        other = above.get(prefix.cidr) or next((kept[cidr] for cidr in around if cidr in kept), None)
        if other is None:
            kept[prefix.cidr] = prefix
            above |= dict.fromkeys(around, prefix)
        elif prefix.shares_vrf(other.at) and prefix in other.children:
            prefix.at.note(f"It is part of {other.cidr}, whose Subnet excludes it.")
        else:
            prefix.at.skip(f"It overlaps {other.at.place}, and Subnets may not. Choose with --vrf or --prefix.")
    return list(kept.values())
