"""Metal3's Metal3DataTemplate, as a class's networks and meta data. VLANs, routes and DNS go to the pools' Subnets."""

from dataclasses import dataclass, field
from typing import Any

from temper.api.interfaces import Interface, Network
from temper.api.meta_data import CLOUD_INITS_OWN, SET_BY_TEMPER, AddressOn, Key, MacOf, MetaDatum
from temper.api.subnet import Route
from temper.importers import bonds, values
from temper.importers.job import Job
from temper.importers.manifests import REFERENCE, Manifest
from temper.importers.metal3_pools import network_of_pool
from temper.importers.source import Field
from temper.importers.subnets import Draft

_key = values.shaped(Key)


@dataclass
class Data:
    interfaces: list[Interface] = field(default_factory=list)
    networks: list[Network] = field(default_factory=list)
    meta_data: list[MetaDatum] = field(default_factory=list)


@dataclass(frozen=True)
class _Link:
    interface: str
    at: Field
    vlan: bool = False


def convert(job: Job, source: Manifest) -> Data:
    source.used = True
    data, network_data = Data(), source.spec["networkData"]
    links = _links(network_data["links"], data)
    families: dict[str, str] = {}
    for family in ("IPv4", "IPv6"):
        for entry in network_data["networks"][family.lower()].items():
            routed = any(known.default_route and families[known.network] == family for known in data.networks)
            if network := _network(job, source, entry, links, data, may_be_default=not routed):
                families[network] = family
    for entry in network_data.at("networks.ipv4DHCP").items():
        _dhcp_network(entry, links, data)
    for key in ("ipv6DHCP", "ipv6SLAAC"):
        network_data["networks"][key].drop("Temper asks DHCP only for IPv4. Take IPv6 addresses from a Subnet.")
    for entry, value in _meta_data(job, source, families):
        _add_datum(data, entry, value)
    return data


def _links(links: Field, data: Data) -> dict[str, _Link]:
    """The links by id, without those that cannot be traced to a name among the Host's nics."""
    found: dict[str, _Link] = {}
    for link in links["ethernets"].items():
        if nic := link.at("macAddress.fromHostInterface").take(values.interface_name):
            link["type"].accept("phy")
            link["id"].account_for()
            found[link["id"].text] = _Link(nic, link)
    for link in links["bonds"].items():
        listed = [member.text for member in link["bondLinks"].items()]
        members = {member: found[member].interface for member in listed if member in found}
        if not members or len(members) < len(listed):
            continue
        name = (link["name"] or link["id"]).need(values.interface_name)
        link["bondMode"].need(str)
        bond = bonds.bond_of(link, link["bondMode"], members, _bond_options(link))
        link.account_for_keys("id", "bondLinks")
        if any(interface.name == name for interface in data.interfaces):
            link.error("Another bond has its name.")
        elif name and bond:
            data.interfaces.append(Interface(name=name, bond=bond))
            found[link["id"].text] = _Link(name, link)
    for link in links["vlans"].items():
        if (carrier := found.get(link["vlanLink"].text)) and not carrier.vlan:
            found[link["id"].text] = _Link(carrier.interface, link, vlan=True)
    return found


def _bond_options(link: Field) -> dict[str, Field]:
    """v1beta1 has a mapping of parameters, and v1beta2 a list."""
    parameters = link["parameters"]
    if not isinstance(parameters.raw.value, list):
        return {"xmit_hash_policy": link["bondXmitHashPolicy"]} | parameters.entries()
    listed = {entry["name"].need(str) or "": entry["value"] for entry in parameters.items()}
    return {"xmit_hash_policy": link["bondXmitHashPolicy"]} | listed


def _dhcp_network(entry: Field, links: dict[str, _Link], data: Data) -> None:
    """Without defaultRoute, so that as in Metal3 DHCP's router counts unless a static network has one."""
    if (link := links.get(entry["link"].text)) is None:
        entry.drop("A network needs a link whose MACs are fromHostInterface.")
        return
    name, vlan = (
        entry["id"].need(lambda text: network_of_pool(values.as_name(text))),
        link.at["vlanID"].take(values.vlan),
    )
    if any(known.dhcp and (known.interface, known.vlan) == (link.interface, vlan) for known in data.networks):
        entry.drop("Another network asks DHCP on this link.")
    elif any(known.network == name for known in data.networks):
        entry["id"].error("Another network, or its pool, has this name. Give it another id.")
    elif name:
        mtu = link.at["mtu"].take(values.mtu)
        data.networks.append(
            Network(network=name, interface=link.interface, dhcp=True, vlan=vlan or None, mtu=mtu or None)
        )
        entry["link"].account_for()
        link.at.account_for_keys("id", "vlanLink")
        entry["routes"].drop("A network with DHCP has only the routes that its server gives.")


def _pool(entry: Field, key: str) -> Field:
    return entry[key] or entry.at("fromPoolRef.name")


def _network(
    job: Job, source: Manifest, entry: Field, links: dict[str, _Link], data: Data, *, may_be_default: bool
) -> str | None:
    pool, link = _pool(entry, "ipAddressFromIPPool"), links.get(entry["link"].text)
    if not pool or link is None:
        entry.drop("A network needs a pool by name, and a link whose MACs are fromHostInterface.")
        return None
    name = pool.take(network_of_pool)
    if name is None or name in (known.network for known in data.networks):
        entry.drop("A machine has one address from each pool.")
        return None
    entry.account_for_keys("id", "link")
    entry["fromPoolRef"].account_for_keys(*REFERENCE)
    network = Network(network=name, interface=link.interface)
    drafts = job.subnets.of(source.namespace, name)
    if not drafts:
        pool.note(f"This pool is not among the input. Import it too, or create a Subnet of the network {name}.")
    services = source.spec.at("networkData.services")
    for setting in () if drafts else (services, link.at["mtu"], link.at["vlanID"]):
        setting.drop("It belongs on the Subnet, and a pool is not among the input.")
    for draft in drafts:
        draft.agree(link.at["vlanID"], "vlan", link.at["vlanID"].take(values.vlan))
        draft.agree(link.at["mtu"], "mtu", link.at["mtu"].take(values.mtu))
        draft.add_nameservers(services["dns"].take_all(values.ip))
        services["dnsFromIPPool"].accept(pool.text)
        link.at.account_for_keys("id", "vlanLink")
    network.default_route = _routes(entry["routes"], pool.text, drafts, may_be_default=may_be_default)
    data.networks.append(network)
    return name


def _routes(routes: Field, pool: str, drafts: list[Draft], *, may_be_default: bool) -> bool:
    """Puts the routes on the Subnets, and returns whether a default route is among them."""
    default = False
    static: list[list[Route]] = [[] for _ in drafts]
    for route in routes.items():
        fixed, from_pool = route.at("gateway.string"), _pool(route["gateway"], "fromIPPool").text == pool
        is_default = route["prefix"].text in ("", "0")
        if is_default and not may_be_default:
            route.drop("Only one network of a class has the default route of an IP version.")
            continue
        if not (from_pool and is_default) and not (drafts and (fixed or from_pool)):
            continue
        via, start = fixed.take(values.ip), route["network"].need(values.ip)
        to = route["prefix"].take(values.network_around(start)) if start else None
        default |= is_default
        for draft, listed in zip(drafts, static, strict=True):
            draft.add_nameservers(route.at("services.dns").take_all(values.ip))
            route.at("services.dnsFromIPPool").accept(pool)
            if is_default and via:
                draft.fill(fixed, "gateway", via)
            elif not (router := via or draft.setting("gateway")):
                route["gateway"].drop("The pool has no gateway.")
            elif to and not is_default:
                listed.append(Route(to=str(to), via=str(router)))
        if from_pool:
            route["gateway"].account_for_keys("fromIPPool", "fromPoolRef")
    for draft, listed in zip(drafts, static, strict=True):
        draft.agree(routes, "routes", listed)
    return default


def _meta_data(job: Job, source: Manifest, families: dict[str, str]) -> list[tuple[Field, dict[str, Any]]]:
    """Each entry that has a counterpart, with the source of its value."""
    meta = source.spec["metaData"]
    found: list[tuple[Field, dict[str, Any]]] = []

    def from_pools(what: str) -> list[tuple[Field, str]]:
        entries = (meta[f"{what}FromPool"] or meta[f"{what}FromIPPool"]).items()
        return [(entry, network) for entry in entries if (network := _network_named(entry["name"]))]

    for entry in meta["objectNames"].items():
        if (
            entry["key"].text.replace("-", "_") in ("name", "local_hostname")
            and "machine" in entry["object"].text.lower()
        ):
            entry.account_for_keys("key", "object")
    found += [(entry, {"value": entry["value"].text}) for entry in meta["strings"].items()]
    found += [(entry, {"value": source.namespace}) for entry in meta["namespaces"].items() if source.namespace]
    for entry in meta["fromHostInterfaces"].items():
        nic = None if entry["fromBootMAC"].take(values.yes) else entry["interface"].need(values.interface_name)
        found.append((entry, {"mac": MacOf(nic=nic)}))
    for section, key in (("fromLabels", "label"), ("fromAnnotations", "annotation")):
        of_host = [entry for entry in meta[section].items() if entry["object"].text.lower() == "baremetalhost"]
        found += [(entry, {key: entry[key].text}) for entry in of_host]
    for entry, network in from_pools("ipAddresses"):
        if network in families:
            found.append(
                (entry, {"address": AddressOn.model_validate({"network": network, "family": families[network]})})
            )
        else:
            entry.drop("A machine has addresses only on its class's networks, and networkData does not use this pool.")
    for what in ("prefixes", "gateways"):
        for entry, network in from_pools(what):
            drafts = job.subnets.of(source.namespace, network)
            known = {draft.cidr.prefixlen if what == "prefixes" else draft.setting("gateway") for draft in drafts}
            if len(known) == 1 and None not in known:
                found.append((entry, {"value": str(known.pop())}))
            else:
                entry.drop("It is carried over only if its pool is among the input, and has one such value.")
    return found


def _network_named(pool: Field) -> str | None:
    try:
        return network_of_pool(pool.text)
    except ValueError:
        return None


def _add_datum(data: Data, entry: Field, value: dict[str, Any]) -> None:
    try:
        name = _key(entry["key"].text.replace("-", "_"))  # a Jinja variable's name cannot have a dash
    except ValueError as error:
        entry.drop(f"Its key {error}.")
        return
    if name in (*SET_BY_TEMPER, *CLOUD_INITS_OWN, *(known.key for known in data.meta_data)):
        entry.drop("Temper, cloud-init or another entry sets this key.")
    elif datum := entry.build(MetaDatum, key=name, **value):
        data.meta_data.append(datum)
        entry.account_for_keys("key", "value", "object", "label", "annotation", *REFERENCE)
