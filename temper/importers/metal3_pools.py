"""Metal3's IPPool, as a network with one Subnet for each of its CIDRs."""

import re
from ipaddress import ip_address, ip_network

from temper.api.subnet import Range
from temper.importers import values
from temper.importers.job import Job
from temper.importers.manifests import Manifest
from temper.importers.source import Field

MOST_SINGLES = 256
_LEASES = ("IPAddress.ipam.metal3.io", "IPAddress.ipam.cluster.x-k8s.io")


def network_of_pool(name: str) -> str:
    word = values.name(name).replace(".", "-")
    return values.network_name(word if re.match("[a-z]", word) else f"pool-{word}")


def given_to(job: Job, machine: Manifest, network: str, holders: list[str]) -> str | None:
    """A claim is named after the machine's Metal3Data or its host, and the pool."""
    for draft in job.subnets.of(machine.namespace, network):
        for holder in holders:
            if address := draft.claims.get(holder):
                return address
    return None


def convert_all(job: Job) -> None:
    leases = [lease for type_ in _LEASES for lease in job.manifests.use_all(type_)]
    for lease in leases:
        if address := lease.spec["address"].need(values.ip):
            job.subnets.in_use(lease.namespace, address)
        lease.spec.account_for()
        lease.spec.note("Only its address is used, which the Subnet excludes.")
    for pool in job.manifests.use_all("IPPool.ipam.metal3.io"):
        _convert(job, pool)
        if not pool.status and not leases:
            pool.root.note("It has no status to tell the addresses in use. Add those to its Subnet's exclude.")


def _convert(job: Job, source: Manifest) -> None:
    spec, namespace = source.spec, source.namespace
    claims = {}
    for claim, allocation in (spec["preAllocations"].entries() | source.status["indexes"].entries()).items():
        if address := allocation.take(values.ip):
            claims[claim.removesuffix(f"-{source.key[1]}")] = address
            job.subnets.in_use(namespace, address)
    if spec["preAllocations"]:
        spec["preAllocations"].note(
            "The Subnet excludes these, so only a machine that has one in its addresses gets it."
        )
    network = source.meta["name"].need(network_of_pool)
    if not spec["pools"]:
        spec["pools"].skip("It has no addresses.")
    for entry in spec["pools"].items():
        _add_range(job, source, network, entry)
    drafts = job.subnets.of(namespace, network or "")
    for draft in drafts:
        draft.claims = {holder: address for holder, address in claims.items() if ip_address(address) in draft.cidr}
    if len(drafts) == 1:
        drafts[0].name = source.name


def _add_range(job: Job, source: Manifest, network: str | None, entry: Field) -> None:
    def setting(key: str) -> Field:
        return entry[key] or source.spec[key] or entry[key]

    within, start, end = entry["subnet"].take(values.cidr), entry["start"].take(values.ip), entry["end"].take(values.ip)
    if not entry["subnet"] and not entry["start"]:
        entry.error("It needs a start or a subnet.")
    start = start or (str(within[within.num_addresses > 1]) if within else None)
    if start is None:
        return
    # The prefix is that of the link. A subnet only bounds the addresses that are given out.
    cidr = within if within and not setting("prefix") else setting("prefix").need(values.network_around(start))
    if cidr is None or network is None:
        return
    # With the prefix of a single address, as hosting providers give, each address is a Subnet of its own.
    singles = cidr.num_addresses == 1
    last = min((bound[-1] for bound in (within or cidr, within if within and singles else cidr)), key=int)
    if end is None or (within and ip_address(end) not in within):
        end = str(last)
    ranges = {cidr: Range(start=start, end=end)}
    if singles and (more := int(ip_address(end)) - int(ip_address(start))) > 0:
        if more >= MOST_SINGLES:
            entry.error(
                f"With this prefix each address needs a Subnet, and it has more than {MOST_SINGLES}. Narrow it."
            )
            return
        addresses = (str(ip_address(start) + offset) for offset in range(more + 1))
        ranges = {ip_network(address): Range(start=address, end=address) for address in addresses}
    for home, span in ranges.items():
        draft = job.subnets.draft(entry, source.namespace, network, home)
        draft.ranges.append(span)
        draft.agree(setting("gateway"), "gateway", setting("gateway").take(values.ip))
        draft.add_nameservers(setting("dnsServers").take_all(values.ip))
