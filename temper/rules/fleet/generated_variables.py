"""What a machine's addresses give it: Ansible variables, and host names."""

from collections.abc import Collection, Iterable
from ipaddress import ip_address, ip_network

from temper.api.base import Json
from temper.api.fields import is_ip
from temper.api.node_set import HostName
from temper.api.subnet import AddressLease, Subnet, SubnetSpec
from temper.rules.network.devices import USUAL_MTU
from temper.rules.network.subnets import network_of


def generated_variables(
    name: str,
    leases: Iterable[AddressLease],
    subnets: Iterable[Subnet],
    management_network: str,
    *,
    default_routes: Collection[str] = (),
) -> Json:
    """`leases` are this machine's. `default_routes` are the networks for which its class says `defaultRoute`."""
    placed = _placed(leases, subnets, management_network)
    variables: Json = {}
    prefixes: list[str] = []
    for address, spec in placed:
        prefix = spec.network.replace("-", "_")
        if prefix in prefixes and ip_address(address).version == 6:
            prefix += "_v6"
        if prefix not in prefixes:
            prefixes.append(prefix)
            values = _of_network(address, spec, default_route=spec.network in default_routes)
            variables |= {f"{prefix}_{key}": value for key, value in values.items()}
    managed = [spec for _, spec in placed if spec.network == management_network]
    domain = next((spec.domain for spec in managed if spec.domain), None)
    return variables | {
        "canonical_hostname": f"{name}.{domain}" if domain and "." not in name else name,
        "ctlplane_dns_nameservers": list(dict.fromkeys(server for spec in managed for server in spec.nameservers)),
        "dns_search_domains": list(dict.fromkeys(spec.domain for _, spec in placed if spec.domain)),
        "temper_networks": prefixes,
    }


def host_names(
    name: str, leases: Iterable[AddressLease], subnets: Iterable[Subnet], management_network: str
) -> list[HostName]:
    """One for each address, the management network's first. On another network, only a domain makes a name."""
    names = []
    for address, spec in _placed(leases, subnets, management_network):
        if spec.network == management_network and ("." in name or not spec.domain):
            names.append(HostName(network=spec.network, address=address, name=name))
        elif spec.domain:
            qualified = f"{name.partition('.')[0]}.{spec.domain}"
            names.append(HostName(network=spec.network, address=address, name=qualified))
    return names


def hosts_file(names: Iterable[HostName]) -> str:
    """In the form of /etc/hosts, and the same whatever order they come in."""
    entries = {(host.name, host.address) for host in names if is_ip(host.address)}
    return "".join(f"{address} {name}\n" for name, address in sorted(entries))


def _placed(leases: Iterable[AddressLease], subnets: Iterable[Subnet], first: str) -> list[tuple[str, SubnetSpec]]:
    specs = {subnet.name: subnet.spec for subnet in subnets}
    known = [
        (ip_address(lease.spec.address), specs[lease.spec.subnet]) for lease in leases if lease.spec.subnet in specs
    ]
    known.sort(key=lambda pair: (pair[1].network != first, pair[1].network, pair[0].version, int(pair[0])))
    return [(str(address), spec) for address, spec in known]


def _of_network(address: str, spec: SubnetSpec, *, default_route: bool) -> Json:
    network = network_of(spec)
    routes = [{"destination": str(ip_network(route.to, strict=False)), "nexthop": route.via} for route in spec.routes]
    if default_route and spec.gateway:
        routes.append({"destination": "0.0.0.0/0" if network.version == 4 else "::/0", "nexthop": spec.gateway})
    return {
        "ip": address,
        "cidr": network.prefixlen,
        "gateway_ip": spec.gateway,
        "mtu": spec.mtu or USUAL_MTU,
        "host_routes": routes,
    } | ({"vlan_id": spec.vlan} if spec.vlan else {})
