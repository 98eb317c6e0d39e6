"""A set's machines, each with all that is known of it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from temper.api.host import DEFAULT_SITE, Host
from temper.api.machine import MetalMachine, Phase
from temper.api.subnet import AddressLease, Subnet
from temper.rules.hosts.identity import holds_claim, own_facts
from temper.rules.machines.lifecycle import phase_of
from temper.rules.machines.progress import note_of
from temper.state.install import InstallState
from temper.state.operation import Grace, Note, Operation
from temper.state.record import HostFacts, MachineFacts


@dataclass(frozen=True)
class Member:
    machine: MetalMachine
    facts: MachineFacts | None = None
    server: HostFacts | None = None
    host: Host | None = None
    leases: list[AddressLease] = field(default_factory=list)
    subnets: list[Subnet] = field(default_factory=list)
    """Those of its leases."""

    @property
    def name(self) -> str:
        return self.machine.name

    @property
    def phase(self) -> Phase:
        return phase_of(self.machine, self.facts, self.server) if self.facts else Phase.PENDING

    @property
    def site(self) -> str:
        return self.host.spec.site if self.host else self.machine.spec.site or DEFAULT_SITE

    @property
    def operation(self) -> Operation | None:
        return self.server.operation if self.server else None

    @property
    def note(self) -> Note | None:
        return note_of(self.facts, self.operation) if self.facts else None

    @property
    def grace(self) -> Grace | None:
        return self.operation.grace if self.operation else None

    @property
    def is_removed(self) -> bool:
        """Its set has taken it out of service, and no longer counts on it."""
        return self.operation is not None and self.operation.has_removed

    @property
    def install(self) -> str | None:
        """The id of the system that has come up on the machine, if one has."""
        if self.facts and self.machine.spec.pre_provisioned:
            return self.facts.id
        install = self.server.install if self.server else None
        return install.id if install and install.state == InstallState.RUNNING else None

    def domain(self, *topology_keys: str) -> str:
        """A pre-provisioned member has no Host, and bears the label itself."""
        labels = (self.host or self.machine).metadata.labels
        return ",".join(labels.get(key, "") for key in topology_keys)


def members_of(
    machines: Iterable[MetalMachine],
    machine_facts: Iterable[MachineFacts],
    host_facts: Iterable[HostFacts],
    hosts: Iterable[Host] = (),
    leases: Iterable[AddressLease] = (),
    subnets: Iterable[Subnet] = (),
) -> list[Member]:
    found, servers = {facts.name: facts for facts in machine_facts}, {facts.name: facts for facts in host_facts}
    resources, subnets = {host.name: host for host in hosts}, list(subnets)
    leased: defaultdict[str, list[AddressLease]] = defaultdict(list)
    for lease in leases:
        leased[lease.spec.machine_id].append(lease)

    def member(machine: MetalMachine) -> Member:
        facts = own_facts(machine, found.get(machine.name))
        server = servers.get(facts.host or "") if facts else None
        if facts is None or server is None or not holds_claim(facts, server):
            return Member(machine, facts)
        own = leased[facts.id]
        used = [subnet for subnet in subnets if any(lease.spec.subnet == subnet.name for lease in own)]
        return Member(machine, facts, server, resources.get(server.name), own, used)

    return sorted(map(member, machines), key=lambda found_member: natural_order(found_member.name))


def natural_order(name: str) -> tuple[str, int, str]:
    """web-2 comes before web-10."""
    stem = name.rstrip("0123456789")
    return stem, int(name.removeprefix(stem) or -1), name
