"""Tinkerbell's Hardware and its BMC, as a Host. v1alpha1 keeps the BMC in a Machine, and v1alpha2 in the Hardware."""

from dataclasses import dataclass

from temper.api.fields import SecretRef
from temper.api.host import BmcSpec, BootSpec, HostSpec, Nic, RootDisk
from temper.api.interfaces import Interface, Network
from temper.api.subnet import Route
from temper.importers import bonds, values
from temper.importers.job import Job
from temper.importers.manifests import REFERENCE, Manifest
from temper.importers.servers import (
    FixedAddresses,
    add_host,
    has_foreign_processors,
    missing_login,
    unique,
    unique_bmc,
    with_port,
)
from temper.importers.source import Field

MACHINE = "Machine.bmc.tinkerbell.org"
ON_LINK = "0.0.0.0"
_OTHER_PROVIDERS = {"intelAMT": "Intel AMT", "rpc": "a webhook", "homeassistant": "Home Assistant"}
_SCHEMES = dict.fromkeys(("gofish", "redfish", "dell", "supermicro", "openbmc"), "https") | {"ipmitool": "ipmi"}


@dataclass(frozen=True)
class _Interface:
    at: Field
    mac: str | None
    dhcp: Field
    ips: list[Field]


def convert_all(job: Job) -> None:
    for hardware in job.manifests.use_all("Hardware.tinkerbell.org"):
        _convert(job, hardware)
    for machine in [manifest for manifest in job.manifests if manifest.type == MACHINE and not manifest.used]:
        machine.used = True
        if _is_usable(machine.spec["connection"]):
            # Nothing tells whether its server is in use.
            spec = machine.spec.build(HostSpec, bmc=_bmc(job, machine, machine.spec["connection"]))
            machine.root.note("No Hardware among the input refers to it, so its Host is protected, and has no MAC.")
            add_host(job, machine.root, machine.metadata(annotations=True), spec, provisioned=True)


def _convert(job: Job, source: Manifest) -> None:
    spec, ref = source.spec, source.spec["bmcRef"]
    owner, connection = source, spec.at("bmc.connection")
    if machine := job.manifests.find(MACHINE, source, ref["name"].text):
        ref.account_for_keys(*REFERENCE)
        machine.used = True
        owner, connection = machine, machine.spec["connection"]
    elif not connection:
        lack = "Its BMC Machine is not among the input" if ref else "It has no bmcRef"
        ref.skip(f"{lack}, and a Host needs a BMC.")
        return
    if not _is_usable(connection):
        if machine:
            ref.skip("Its BMC Machine is skipped.")
        return
    stated = [spec["arch"], *(entry.at("dhcp.arch") for entry in spec["interfaces"].items())]
    if any(has_foreign_processors(arch, of=arch) for arch in stated):
        if machine:
            connection.skip("Its Hardware is skipped.")
        return
    architectures = {arch.take(values.architecture) for arch in stated} - {None}
    if len(architectures) > 1:
        spec["interfaces"].error("They differ in their arch.")
    metadata, interfaces = source.metadata(annotations=True), _interfaces(job, spec)
    named: dict[str, _Interface] = {}
    for number, interface in enumerate(interfaces):
        first = named.setdefault(interface.dhcp["iface_name"].take(values.interface_name) or f"nic{number}", interface)
        if first is not interface:
            interface.at.error(
                f"It has the same name as {first.at.place}. Give each interface an iface_name of its own."
            )
    disks = [disk["device"] or disk["name"] for disk in (spec["disks"] or spec["storageDevices"]).items()]
    host_spec = spec.build(
        HostSpec,
        bmc=_bmc(job, owner, connection),
        boot=_boot(spec, is_arm="arm64" in architectures),
        architecture=next(iter(architectures), None),
        boot_mac=interfaces[0].mac if interfaces else None,
        nics={name: Nic(mac=interface.mac) for name, interface in named.items() if interface.mac},
        root_disk=RootDisk(path=disks[0].take(str) if disks else None),
    )
    add_host(job, source.root, metadata, host_spec, provisioned=_is_provisioned(source))
    fixed = FixedAddresses(job, source.namespace)
    for number, (name, interface) in enumerate(named.items()):
        interface.dhcp["hostname"].accept(source.name)
        for ip in interface.ips:
            _add_address(
                fixed, f"{job.options.network}-{name.lower()}" if number else job.options.network, interface, ip
            )
    spec.at("metadata.instance.hostname").accept(source.name)
    fixed.give_to_machine(source.root, source.name, None)
    _note_bond(spec.at("metadata.bonding_mode"), list(named), list(fixed.by_network))


def _note_bond(mode: Field, nics: list[str], networks: list[str]) -> None:
    """The Hardware has only the mode, which a template applies to all its interfaces. 0 is the same as none."""
    if not mode or not nics or mode.accept("0"):
        return
    bond = bonds.bond_of(mode, mode, {nic: nic for nic in nics}, {})
    attached = [
        Network.model_construct(network=name, interface="bond0", default_route=name == networks[0]) for name in networks
    ]
    mode.note(f"Give the class {bonds.for_the_class([Interface(name='bond0', bond=bond)], attached)}.")


def _is_provisioned(source: Manifest) -> bool:
    """Tinkerbell has no single field for this. Its users turn network boot off to keep a server as installed."""
    marks = (*source.meta["annotations"].entries(), *source.meta["labels"].entries())
    states = (source.spec.at("metadata.state"), source.spec.at("metadata.instance.state"))
    interfaces = (*source.spec["interfaces"].items(), *source.spec["networkInterfaces"].entries().values())
    boots = [
        interface.at("netboot.allowPXE").text.lower() != "false"
        and interface.at("netboot.disabled").text.lower() != "true"
        for interface in interfaces
        if interface["netboot"]
    ]
    return (
        any(mark.endswith(("tinkerbell.org/provisioned", "tinkerbell.org/ownerName")) for mark in marks)
        or any(state.text in ("provisioning", "provisioned", "in_use", "active") for state in states)
        or (bool(boots) and not any(boots))
    )


def _boot(spec: Field, *, is_arm: bool) -> BootSpec:
    """Tinkerbell asks the BMC for UEFI if any interface has `uefi`. It boots either kind, so many leave that out."""
    interfaces = spec["interfaces"].items()
    uefi = {entry.at("dhcp.uefi").take(values.yes) for entry in interfaces}
    if is_arm or True in uefi:
        return BootSpec()
    if False in uefi:
        return BootSpec(mode="Legacy")
    spec.note("It does not say whether it boots by UEFI, which the Host assumes. For a BIOS, set boot.mode to Legacy.")
    return BootSpec()


def _providers(connection: Field) -> list[str]:
    """Those that the options prefer, and then those for which they have settings, with Redfish before IPMI."""
    options = connection["providerOptions"]
    preferred = [provider.text for provider in options["preferredOrder"].items()]
    return [name.lower() for name in (*preferred, *sorted(options.entries(), key=lambda key: key != "redfish"))]


def _named_scheme(connection: Field) -> str | None:
    return next((_SCHEMES[provider] for provider in _providers(connection) if provider in _SCHEMES), None)


def _is_usable(connection: Field) -> bool:
    for key, protocol in _OTHER_PROVIDERS.items():
        if key.lower() in _providers(connection) and not _named_scheme(connection):
            cure = "If it has Redfish or IPMI, remove these options."
            connection["providerOptions"].skip(f"The BMC is reached by {protocol}, which Temper does not speak. {cure}")
            return False
    return True


def _address(job: Job, connection: Field) -> str | None:
    options, scheme = connection["providerOptions"], job.options.bmc_scheme or _named_scheme(connection)
    address = connection["host"].need(lambda text: values.bmc_url(text, scheme))
    if address is None:
        return None
    if not scheme and not values.is_ipmi(address):
        connection.note("Tinkerbell tries each protocol, and the Host uses Redfish. For IPMI, give --bmc ipmi.")
    options["preferredOrder"].account_for()
    if not connection["port"].accept("623"):  # which the API server fills in
        connection["port"].drop("Tinkerbell itself takes a port only from providerOptions.")
    return with_port(address, options["ipmitool" if values.is_ipmi(address) else "redfish"]["port"])


def _bmc(job: Job, source: Manifest, connection: Field) -> BmcSpec | None:
    address, ref = _address(job, connection), connection["authSecretRef"] or connection["credentialsRef"]
    if ref:
        secret = job.secret(source, ref["name"], ref["namespace"].take(str) or "", ("username", "password"))
    else:
        secret = missing_login(connection, source.name)
    return connection.build(
        BmcSpec,
        address=unique_bmc(job, connection["host"], address),
        credentials_secret=SecretRef(name=secret) if secret else None,
        insecure_skip_verify=connection["insecureTLS"].take(values.yes) and not values.is_ipmi(address),
    )


def _interfaces(job: Job, spec: Field) -> list[_Interface]:
    """The interface that the server boots from comes first."""
    found = []
    for entry in spec["interfaces"].items():
        if dhcp := entry["dhcp"]:
            mac = unique(job, dhcp["mac"], "MAC", dhcp["mac"].need(values.mac))
            found.append(_Interface(entry, mac, dhcp, [dhcp["ip"]]))
    for key, entry in spec["networkInterfaces"].entries().items():
        try:
            mac = unique(job, entry, "MAC", values.mac(key))
        except ValueError as error:
            entry.error(f"Its key {error}.")
        else:
            found.append(_Interface(entry, mac, entry.at("dhcp.ipv4"), [entry.at("ipam.ipv4"), entry.at("ipam.ipv6")]))
    return sorted(found, key=lambda interface: interface.at.at("netboot.allowPXE").text.lower() != "true")


def _add_address(fixed: FixedAddresses, network: str, interface: _Interface, ip: Field) -> None:
    address = ip["address"].take(values.ip)
    cidr = (ip["prefix"] or ip["netmask"]).need(values.network_around(address)) if address else None
    if not address or not cidr:
        return
    ip["family"].accept(str(cidr.version))
    draft, dhcp = fixed.add(ip["address"], network[:63], address, cidr), interface.dhcp
    draft.agree(ip["gateway"], "gateway", ip["gateway"].take(values.ip))
    vlan = dhcp["vlan_id"] or dhcp["vlanID"]
    draft.agree(vlan, "vlan", None if "," in vlan.text else vlan.take(values.vlan))
    if cidr.version == 6:
        return
    servers, domain = dhcp["name_servers"] or dhcp["nameservers"], dhcp["domain_name"] or dhcp["domainName"]
    draft.add_nameservers(servers.take_all(values.ip))
    draft.agree(domain, "domain", domain.take(values.name))
    listed, routes = dhcp["classless_static_routes"] or dhcp["classlessStaticRoutes"], []
    for route in listed.items():
        to = (route["destination_descriptor"] or route["destinationDescriptor"]).need(values.cidr)
        if (via := route["router"].need(values.ip)) and to:
            routes.append(Route(to=str(to), via=via))
    # The router 0.0.0.0 puts a destination on the link. Temper does that itself, for a router outside the Subnet.
    routers = {ip["gateway"].text, *(route.via for route in routes)}
    if any(route.via == ON_LINK and route.to.removesuffix("/32") not in routers for route in routes):
        listed.note("Its routes with no router are left out: a Subnet has those only to its own routers.")
    draft.agree(listed, "routes", [route for route in routes if route.via != ON_LINK])
