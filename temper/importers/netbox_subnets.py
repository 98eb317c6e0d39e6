"""A NetBox prefix as a Subnet, which leases nothing that NetBox has given out."""

from collections.abc import Iterable
from ipaddress import collapse_addresses, ip_address, ip_network, summarize_address_range
from typing import Any

from temper.api.base import Metadata
from temper.api.subnet import Range, Subnet, SubnetSpec
from temper.importers import values
from temper.importers.job import Job
from temper.importers.netbox_hosts import Server
from temper.importers.netbox_prefixes import Prefix
from temper.importers.netbox_values import plain, tags_of, words_in
from temper.importers.source import Field
from temper.rules.network.subnets import IpAddress, fault_of, free_spans, routers_astray

MAX_RANGES, MAX_EXCLUSIONS = 256, 1024
OWN_RANGE = "temper"
"""The tag of an IP range that is set aside for Temper."""
_GATEWAY_FIELDS = ("gateway", "default_gateway")
_SHARED_BY_ROUTERS = ("vrrp", "hsrp", "glbp", "carp")


def convert_all(job: Job, prefixes: list[Prefix], servers: list[Server]) -> dict[Prefix, Subnet]:
    interfaces = [interface for server in servers for interface in server.device.interfaces.values()]
    untagged = {interface["untagged_vlan"]["id"].text for interface in interfaces}
    tagged = {vlan["id"].text for interface in interfaces for vlan in interface["tagged_vlans"].items()}
    subnets = {}
    for prefix in prefixes:
        at, network, gateway = prefix.at, _network(prefix.at) or job.options.network, _gateway(prefix)
        ranges, exclude = _leasable(prefix, gateway)
        spec = at.build(
            SubnetSpec,
            network=network,
            host_selector=prefix.selector,
            cidr=str(prefix.cidr),
            ranges=ranges,
            exclude=exclude,
            gateway=gateway and str(gateway),
            vlan=_vlan(at["vlan"], tagged, untagged),
        )
        if spec and routers_astray(spec):
            spec.on_link = True
            at.note("Its gateway lies outside it, so the Subnet has onLink. Check that this is meant.")
        metadata = Metadata(name=plain(f"{network}-{prefix.cidr}"), namespace=job.options.namespace or "")
        if made := job.output.add(at, Subnet, metadata, spec):
            subnets[prefix] = made
            if fault := fault_of(made, [], {}):
                at.error(fault.message)
    _note_rivals(subnets, servers)
    return subnets


def _network(prefix: Field) -> str | None:
    name = plain(prefix["role"]["slug"].text or prefix["vlan"]["name"].text, "_").lower()
    return (name if name[0].isalpha() else f"net-{name}")[:63] if name else None


def _vlan(vlan: Field, tagged: set[str], untagged: set[str]) -> int | None:
    """A Subnet's VLAN is a tag that the server sends, which a prefix's is not where the port is an access port."""
    if not vlan:
        return None
    key = vlan["id"].text
    if key in untagged and key not in tagged:
        return None
    if key in untagged or key not in tagged:
        vlan.note("Its Subnet is tagged, which not all interfaces confirm. If the ports are untagged, remove its vlan.")
    return vlan["vid"].take(values.vlan)


def _gateway(prefix: Prefix) -> IpAddress | None:
    """NetBox has no field for it, so these are the usual ways to record one."""
    for name in _GATEWAY_FIELDS:
        if given := prefix.at["custom_fields"][name]:
            at = given if given.text else given["address"]
            return at.need(lambda text: ip_address(values.ip(text.partition("/")[0])))
    own = [(address, one) for address, one in prefix.addresses if prefix.shares_vrf(one)]
    tagged = {address for address, one in own if tags_of(one) & {"gateway", "default-gateway"}}
    described = {
        address
        for address, one in own
        if words_in(one["description"].text) - {"default"} in ({"gateway"}, {"gw"})  # and not "API gateway"
    }
    shared = {
        address
        for address, one in own
        if one["assigned_object_type"].text == "ipam.fhrpgroup" or one["role"]["value"].text in _SHARED_BY_ROUTERS
    }
    if len(found := tagged or described or shared) != 1:
        count = "several addresses" if found else "no address"
        prefix.at.note(f"Its Subnet has no gateway, since NetBox marks {count} as that. Give one the tag `gateway`.")
        return None
    if not (tagged or described):
        prefix.at.note("Its one FHRP address is taken for the gateway. If that is another, tag that `gateway`.")
    return found.pop()


def _is_free(span: Field) -> bool:
    is_dhcp = "dhcp" in words_in(span["role"]["slug"].text, span["description"].text, *tags_of(span))
    marked = span["mark_populated"] or span["mark_utilized"]
    return span["status"]["value"].text == "active" and not marked and not is_dhcp


def _leasable(prefix: Prefix, gateway: IpAddress | None) -> tuple[list[Range], list[str]]:
    """The Subnet's ranges and exclusions."""
    cidr = prefix.cidr
    own = [span for span in prefix.ranges if prefix.shares_vrf(span[2])]
    pools = [span for span in own if OWN_RANGE in tags_of(span[2])]
    if prefix.at["mark_utilized"] and not pools:
        prefix.at["mark_utilized"].note("So its Subnet gives out only fixed addresses.")
        return [], [str(cidr)]
    pools = pools or [span for span in own if _is_free(span[2])]
    taken: list[Any] = [ip_network(address) for address, _ in prefix.addresses]
    taken += [child.cidr for child in prefix.children]
    for start, end, _ in (span for span in prefix.ranges if span not in pools):
        taken += summarize_address_range(start, end)
    if gateway is None and not pools and cidr.num_addresses > 4:
        taken += [ip_network(cidr[1]), ip_network(cidr[-2])]  # where a router that NetBox lacks is likely to be
    ranges = _ranges((start, end) for start, end, _ in pools)
    exclude = [str(block[0] if block.num_addresses == 1 else block) for block in collapse_addresses(taken)]
    if len(ranges) <= MAX_RANGES and len(exclude) <= MAX_EXCLUSIONS:
        return ranges, exclude
    whole = SubnetSpec.model_construct(network="", cidr=str(cidr), ranges=ranges, exclude=exclude)
    widest = sorted(free_spans(whole, []), key=lambda span: span[0] - span[1])[:MAX_RANGES]
    prefix.at.note(
        f"It is too scattered for a Subnet's exclusions, so the ranges are its {MAX_RANGES} widest gaps at most."
    )
    kind = type(cidr[0])
    return _ranges((kind(start), kind(end)) for start, end in sorted(widest)), [] if widest else [str(cidr)]


def _ranges(spans: Iterable[tuple[IpAddress, IpAddress]]) -> list[Range]:
    return [Range(start=str(start), end=str(end)) for start, end in spans]


def _note_rivals(subnets: dict[Prefix, Subnet], servers: list[Server]) -> None:
    """Where each rack has a prefix of its own, NetBox does not say which is whose."""
    hosts: dict[str, set[str]] = {}
    served: dict[tuple[str, int], set[str]] = {}
    for prefix, subnet in sorted(subnets.items(), key=lambda entry: entry[1].name):
        if (key := prefix.selector.model_dump_json()) not in hosts:
            hosts[key] = {one.host.name for one in servers if prefix.selector.matches(one.host.metadata.labels)}
        earlier = served.setdefault((subnet.spec.network, prefix.cidr.version), set())
        if earlier & hosts[key]:
            prefix.at.note(
                f"Another Subnet of the network {subnet.spec.network} is for the same Hosts, and is leased from first."
                " If they are not one link, give each its own role or hostSelector."
            )
        earlier |= hosts[key]
