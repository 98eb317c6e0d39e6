"""The Ansible variables that the OpenStack dataplane operator generates, and Temper does not."""

from ipaddress import ip_address

from temper.api.base import Json, Metadata
from temper.api.subnet import AddressLease, LeaseState, Subnet
from temper.importers.job import Job
from temper.importers.manifests import Manifest
from temper.importers.source import Field
from temper.rules.fleet.generated_variables import generated_variables

SERVICE = "OpenStackDataPlaneService.dataplane.openstack.org"
MANAGEMENT = "ctlplane"


def of_set(job: Job, source: Manifest) -> Json:
    source.spec.note(
        "The operator also generates ctlplane_dns_nameservers, edpm_tls_certs_enabled, edpm_podman_registries_conf and"
        " each edpm_*_image, from things that are not among the input. Put under vars those that the playbooks read."
    )
    services = [service.text for service in source.spec["services"].items()]
    found = [job.manifests.find(SERVICE, source, name) for name in services]
    types = [service.spec["edpmServiceType"].take(str) if service else None for service in found]
    return {
        "edpm_nodeset_name": source.name,
        "edpm_services": services,
        "edpm_service_types": [type_ or name for name, type_ in zip(services, types, strict=True)],
    }


def of_networks(listed: Field, networks: dict[str, str]) -> Json:
    """What a network template loops over: the networks but for the management one, and their variables' prefixes."""
    names = [entry["name"].text for entry in listed.items()]
    prefixes = {name: networks.get(name.lower(), name.lower()).replace("-", "_") for name in names}
    others = {name: prefix for name, prefix in prefixes.items() if prefix != MANAGEMENT}
    variables = {"nodeset_networks": list(others), "networks_lower": others, "network_servicenet_map": dict(others)}
    return variables if names else {}


def of_addresses(
    job: Job, node: Field, member: Metadata, addresses: dict[str, list[str]], management: str, routed: list[str]
) -> Json:
    """A pre-provisioned member leases nothing, so Temper would not generate what its playbooks expect."""
    leases, subnets = [], []
    for network, (address,) in addresses.items():
        homes = [draft for draft in job.subnets.of(member.namespace, network) if ip_address(address) in draft.cidr]
        if not homes:
            prefix = network.replace("-", "_")
            node.note(f"No NetConfig among the input has its subnet, so it has {prefix}_ip but no {prefix}_cidr etc.")
        for draft in homes:
            if spec := draft.spec([]):
                metadata = Metadata(name=draft.name)
                holder = {"machine": member.name, "machine_id": "", "state": LeaseState.BOUND}
                lease = {"address": address, "subnet": draft.name, "network": network, **holder}
                leases.append(AddressLease.model_validate({"metadata": metadata, "spec": lease}))
                subnets.append(Subnet(metadata=metadata, spec=spec))
    variables = {f"{network.replace('-', '_')}_ip": address for network, (address,) in addresses.items()}
    generated = generated_variables(member.name, leases, subnets, management, default_routes=routed) if leases else {}
    unknown = ("ctlplane_dns_nameservers", "temper_networks")
    return variables | {key: value for key, value in generated.items() if key not in unknown and value is not None}
