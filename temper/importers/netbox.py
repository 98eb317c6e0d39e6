"""`temper import netbox`: from NetBox's devices and prefixes to Hosts and Subnets."""

from collections import Counter

from temper.api.subnet import Subnet
from temper.importers import netbox_devices, netbox_hosts, netbox_prefixes, netbox_subnets
from temper.importers.findings import Finding, Level, Place
from temper.importers.importer import Result
from temper.importers.job import Job, Options
from temper.importers.manifests import Manifests
from temper.importers.netbox_api import NetBox
from temper.importers.netbox_devices import Filters
from temper.importers.netbox_hosts import Access, Server
from temper.importers.netbox_prefixes import ByAddress, Prefix, Wanted
from temper.importers.netbox_values import label
from temper.importers.servers import FixedAddresses
from temper.rules.network.subnets import can_be_fixed


def run(netbox: NetBox, filters: Filters, wanted: Wanted | None, access: Access, options: Options) -> Result:
    """With no `wanted`, it makes no Subnets."""
    job = Job(options, Manifests(options.namespace))
    servers = netbox_hosts.convert_all(job, netbox_devices.read(netbox, filters), access)
    prefixes = netbox_prefixes.read(netbox, servers, wanted) if wanted and servers else []
    subnets = netbox_subnets.convert_all(job, prefixes, servers)
    _add_machines(job, servers, subnets)
    for advice in _advice(servers, filters, access, options, has_subnets=bool(subnets)) if servers else ():
        netbox.findings.add(Finding(Level.NOTE, Place("NetBox"), advice))
    return Result(job.output, netbox.findings)


def _add_machines(job: Job, servers: list[Server], subnets: dict[Prefix, Subnet]) -> None:
    index = ByAddress(entry for server in servers for entry in server.addresses.items())
    homes = {
        at: subnet.spec
        for prefix, subnet in subnets.items()
        for address, at in index.within(prefix.cidr)
        if prefix.shares_vrf(at) and can_be_fixed(subnet.spec, address)
    }
    for server in servers:
        fixed, has = FixedAddresses(job, server.host.namespace), set[tuple[str, int]]()
        for address, at in server.addresses.items():
            if (spec := homes.get(at)) is None or not spec.host_selector.matches(server.host.metadata.labels):
                at.drop("No imported Subnet of its Host can give it to a machine.")
            elif (spec.network, address.version) in has:
                at.drop("A machine has one address of each IP version in a network, and this one has another.")
            else:
                has.add((spec.network, address.version))
                if job.options.machine_class:
                    job.output.claim(at, "IP address", fixed.namespace, str(address))
                fixed.by_network.setdefault(spec.network, []).append(str(address))
                fixed.places.append(server.device.at)
        fixed.give_to_machine(server.device.at, server.host.name, None)


def _advice(
    servers: list[Server], filters: Filters, access: Access, options: Options, *, has_subnets: bool
) -> list[str]:
    roles = Counter(label(server.device.at["role"]) for server in servers)
    listed = ", ".join(f"{role} ({count:,})" for role, count in roles.most_common())
    advice = {
        f"The Hosts have the roles {listed}. If not all are servers, choose with --role.": not filters.roles,
        "It has no BMC logins. Create a Secret NAME-bmc for each Host, with username and password;"
        " or one for all, and give --credentials-secret.": not access.credentials_secret,
        "The BMCs' certificates must be from a system CA. If not, give --bmc-ca-secret, or run `temper host trust`.": (
            not access.ca_secret and options.bmc_scheme != "ipmi"
        ),
        "It does not learn of Temper's leases. To keep it from giving out the same addresses, give each prefix an IP"
        f" range that is marked populated and has the tag `{netbox_subnets.OWN_RANGE}`.": has_subnets,
    }
    return [text for text, applies in advice.items() if applies]
