"""OpenStackDataPlaneNodeSet, as a NodeSet. One that has servers to install is paused."""

import re

from temper.api.base import Json, Metadata
from temper.api.fields import SecretKeyRef, Selector, is_ip
from temper.api.host import Host
from temper.api.machine import PreProvisioned
from temper.api.node_set import MemberAnsible, MemberSpec, NodeSet, NodeSetSpec, ServiceRef, SetAnsible
from temper.importers import dataplane_generated, dataplane_links, dataplane_variables, values
from temper.importers.dataplane_generated import MANAGEMENT, SERVICE
from temper.importers.job import Job
from temper.importers.manifests import Manifest, labels_of
from temper.importers.output import flagged
from temper.importers.source import Field

_USER = "cloud-admin"


def convert(job: Job, source: Manifest, networks: dict[str, str]) -> None:
    """`networks` has Temper's names for those of the NetConfig, by their own in lower case."""
    spec, template = source.spec, source.spec["nodeTemplate"]
    installed, metal = bool(spec["preProvisioned"].take(values.yes)), spec["baremetalSetTemplate"]
    hosts = _hosts(job, source)
    members: dict[str, MemberSpec | None] = {}
    for key, node in spec["nodes"].entries().items():
        if name := _member_name(key, node):
            job.output.claim(node, "name of a member", source.namespace, name)
            members[name] = _member(job, source, name, node, networks, hosts.get(name), installed=installed)
    ansible = _ansible(job, source, template, source.name, networks)
    ansible["user"] = (None if installed else metal["cloudUserName"].take(str)) or ansible["user"] or _USER
    ansible["vars"] |= dataplane_generated.of_set(job, source)
    if tags := spec["tags"].take_all(str):
        ansible["vars"]["nodeset_tags"] = tags
    key_secret = job.secret(source, template["ansibleSSHPrivateKeySecret"], keys=("ssh-privatekey",))
    spec["tlsEnabled"].accept("false")
    machine_class = None if installed else job.options.machine_class or source.name
    if not installed and not job.options.machine_class:
        metal.note("Its image has no URL, so no class is made. Write one with the set's name, or give --class.")
    if not installed:
        dataplane_links.convert(job, source, networks)
    made = spec.build(
        NodeSetSpec,
        machine_class=machine_class or None,
        members={name: member for name, member in members.items() if member},
        host_selector=None if installed else Selector(match_labels=labels_of(metal["bmhLabelSelector"])),
        services=_services(job, source),
        ansible=template.build(SetAnsible, ssh_key_secret=key_secret and SecretKeyRef(name=key_secret), **ansible),
    )
    job.output.add(source.root, NodeSet, flagged(source.metadata(), pause=not installed), made)


def _member_name(key: str, node: Field) -> str | None:
    """The first label of the host name, which is the node's name in the operator's inventory."""
    name, dot, _ = (node["hostName"].take(str) or key).lower().partition(".")
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        (node["hostName"] or node).error("It must be a host name: at most 63 letters, digits and dashes.")
        return None
    if dot:
        (node["hostName"] or node).drop("Only its first part is kept. The domain comes from the Subnet.")
    return name


def _hosts(job: Job, source: Manifest) -> dict[str, Host]:
    """Each member's Host, found by the operator's label alone, since BareMetalHosts are in another namespace."""
    label = f"{source.key[1]}-osbms-hostname"
    hosts = (made for made in job.output if isinstance(made, Host) and label in made.metadata.labels)
    return {host.metadata.labels[label].lower().partition(".")[0]: host for host in hosts}


def _member(
    job: Job, source: Manifest, name: str, node: Field, networks: dict[str, str], host: Host | None, *, installed: bool
) -> MemberSpec | None:
    addresses = _addresses(job, source, name, node, networks)
    reached_at = node.at("ansible.ansibleHost")
    management = networks.get(MANAGEMENT, MANAGEMENT)
    pre_provisioned = None
    ansible = _ansible(job, source, node, f"{source.name}-{name}", networks)
    if installed:
        routed = _routed(node["networks"] or source.spec.at("nodeTemplate.networks"), networks)
        member = Metadata(name=name, namespace=source.namespace)
        ansible["vars"] |= dataplane_generated.of_addresses(job, node, member, addresses, management, routed)
        if address := _reached_at(node, name, addresses.get(management, [])):
            job.output.claim(reached_at, "ansibleHost", source.namespace, address)
            if is_ip(address):
                job.subnets.in_use(source.namespace, address)
            pre_provisioned = node.build(PreProvisioned, address=address)
    else:
        reached_at.accept(*addresses.get(management, []))
        if host is None:
            node.note("Its server is not known. If it has one, import that BareMetalHost too, or it gets a free Host.")
        elif host.namespace != source.namespace:
            node.error("Its Host is in another namespace. Put both in one, with --namespace.")
    return node.build(
        MemberSpec,
        pre_provisioned=pre_provisioned,
        host=host.name if host and not installed else None,
        addresses=None if installed else addresses,
        ansible=node.build(MemberAnsible, **ansible),
    )


def _addresses(job: Job, source: Manifest, name: str, node: Field, networks: dict[str, str]) -> dict[str, list[str]]:
    """The node's address on each network: its fixedIP, or else the one in the set's status."""
    reported = source.status["allIPs"] or source.status["AllIPs"]
    given = reported[node["hostName"].text] or reported[name]
    known = {network.lower(): address for network, address in given.entries().items()}
    found = {}
    for entry in (node["networks"] or source.spec.at("nodeTemplate.networks")).items():
        own_name = entry["name"].text.lower()
        cell = entry["fixedIP"] or known.get(own_name)
        if not cell and own_name == MANAGEMENT and source.spec["preProvisioned"].text.lower() == "true":
            reached_at = node.at("ansible.ansibleHost")
            cell = reached_at if is_ip(reached_at.text.strip()) else None
        if not cell:
            entry.drop("Its address is not known. Import the set with its status, or give a fixedIP.")
        elif (address := cell.take(values.ip)) and (network := entry["name"].need(values.network_name)):
            entry["subnetName"].account_for()  # the address implies the subnet
            job.output.claim(cell, "IP address", source.namespace, address)
            job.subnets.in_use(source.namespace, address)
            found[networks.get(network, network)] = [address]
    return found


def _routed(listed: Field, networks: dict[str, str]) -> list[str]:
    names = (entry["name"].text.lower() for entry in listed.items() if entry["defaultRoute"].take(values.yes))
    return [networks.get(name, name) for name in names]


def _reached_at(node: Field, name: str, managed: list[str]) -> str | None:
    """The operator connects to ansibleHost, and without one to the host name."""
    given = node.at("ansible.ansibleHost")
    address = given.take(values.ip_or_name)
    if given and (address is None or is_ip(address)):
        return address
    if managed:
        if given:
            given.note("Its address on the management network takes this name's place, and needs no DNS.")
        return managed[0]
    given.note("The node is reached by name, which must resolve where Temper runs Ansible.")
    return address or node["hostName"].take(values.ip_or_name) or name


def _ansible(job: Job, source: Manifest, section: Field, owner: str, networks: dict[str, str]) -> Json:
    network = section["managementNetwork"].take(values.network_name)
    settings = dataplane_variables.settings(job, source, section["ansible"], owner)
    settings["vars"] |= dataplane_generated.of_networks(section["networks"], networks)
    return settings | {"management_network": networks.get(network or "", network)}


def _services(job: Job, source: Manifest) -> list[ServiceRef]:
    listed = source.spec["services"]
    if not listed:
        listed.note("The operator's default services are not known here. List those that the set is to run.")
    names = list(dict.fromkeys(listed.take_all(values.name)))
    if missing := [name for name in names if not job.manifests.find(SERVICE, source, name)]:
        listed.note(f"These services are not among the input, and need a NodeService: {', '.join(missing)}.")
    return [ServiceRef(name=name) for name in names]
