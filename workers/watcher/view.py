"""The watched objects, as one reader asks for them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar, cast

from temper.api.base import Kind, Object, Resource
from temper.api.cluster_api import CLUSTERS, MACHINES, WATCH_FILTER, owner_name
from temper.api.core import ConfigMap, Node, Secret
from temper.api.host import Host
from temper.api.host_profile import HostProfile
from temper.api.infrastructure import Owners, TemperCluster, TemperMachine, TemperMachineTemplate
from temper.api.machine import MetalMachine
from temper.api.machine_class import Cluster, MachineClass
from temper.api.node_rollout import NodeRollout
from temper.api.node_service import NodeService
from temper.api.node_set import NodeSet
from temper.api.problems import Problem
from temper.api.subnet import AddressLease, Subnet
from temper.rules.fleet.members import Member, members_of
from temper.rules.fleet.revisions import Source
from temper.rules.hosts.choice import Candidate
from temper.rules.hosts.identity import has_claimant, own_facts
from temper.rules.network.addresses import AddressBook
from temper.rules.nodes.matching import clues_on, clues_to, concerns, undisputed_node
from temper.state.kinds import RECORD_OF
from temper.state.record import HostFacts, HostRecord, MachineFacts, MachineRecord, Record
from temper.state.subnet_record import SubnetRecord
from temper.state.work import Ref
from workers.watcher.readers import Follow, Readers

T = TypeVar("T", bound=Object)
V = TypeVar("V")
R = TypeVar("R", bound=Record)

RESOURCES: dict[str, type[Resource]] = {
    model.KIND.name: model
    for model in (Host, HostProfile, MachineClass, MetalMachine, Subnet, NodeSet, NodeService, NodeRollout)
}
OF_CLUSTER_API: dict[str, type[Resource]] = {
    model.KIND.name: model for model in (TemperMachine, TemperCluster, TemperMachineTemplate)
}
OFFERED = "offered"

Topic = tuple[type[Object], str, str | None]
"""A model, a namespace, and a name or None for all."""
Clue = tuple[type[Object], str, tuple[str]]
"""The same, for those objects that the index has under one key."""


class Reach(Object):
    """Whether another cluster answers. It is no object of Kubernetes, but is followed like one."""

    KIND = Kind("Reach", "")

    spec: bool


class NotSeenYet(Exception):
    """The first look at a cluster is still under way. The reader is told when it is over."""


def cluster_key(namespace: str, cluster: Cluster) -> str:
    """Where a cluster's Nodes are shelved, in place of the namespace that they do not have."""
    ref = cluster.kubeconfig_secret
    return f"{namespace}/{ref.name}/{ref.key or ''}" if ref else ""


def keys_of(obj: Object | None) -> set[str]:
    """Under which the index has it."""
    if isinstance(obj, Node):
        return clues_on(obj)
    if isinstance(obj, MetalMachine):
        return {obj.node_set} if obj.node_set else set()
    if isinstance(obj, AddressLease):
        return {obj.spec.machine_id}
    return {OFFERED} if isinstance(obj, HostRecord) and obj.spec.adoption else set()


@dataclass
class Store:
    watch_filter: str
    objects: defaultdict[tuple[type[Object], str], dict[str, Object]] = field(default_factory=lambda: defaultdict(dict))
    index: dict[Clue, set[str]] = field(default_factory=dict)
    unreadable: dict[Topic, Problem] = field(default_factory=dict)
    readers: Readers = field(default_factory=Readers)


class View:
    def __init__(self, store: Store, follow: Follow) -> None:
        self._store = store
        self._follow = follow
        self.objects_listed = 0

    def get(self, model: type[T], namespace: str, name: str) -> T | None:
        self._follow((model, namespace, name))
        return cast(T | None, self._store.objects[model, namespace].get(name))

    def all(self, model: type[T], namespace: str = "") -> list[T]:
        self._follow((model, namespace, None))
        shelf = self._store.objects[model, namespace]
        self.objects_listed += len(shelf)
        return [cast(T, shelf[name]) for name in sorted(shelf)]

    def shared(self, compute: Callable[["View", str], V], namespace: str) -> V:
        """For what very many readers want. It may be some seconds old."""
        self._follow(topic := (compute, namespace))
        return self._store.readers.shared(topic, lambda follow: compute(View(self._store, follow), namespace))

    def _indexed(self, model: type[T], namespace: str, keys: set[str]) -> list[T]:
        names: set[str] = set()
        for key in keys:
            self._follow(clue := (model, namespace, (key,)))
            names |= self._store.index.get(clue, set())
        self.objects_listed += len(names)
        return [cast(T, self._store.objects[model, namespace][name]) for name in sorted(names)]

    def offered_for_adoption(self, namespace: str) -> list[HostRecord]:
        return self._indexed(HostRecord, namespace, {OFFERED})

    def nodes_concerning(self, cluster: str, machine: MachineFacts, host: HostFacts) -> list[Node]:
        return [node for node in self._indexed(Node, cluster, clues_to(machine, host)) if concerns(node, machine, host)]

    def first(self, versions: Sequence[type[T]], namespace: str, name: str | None) -> T | None:
        return next((found for model in versions if name and (found := self.get(model, namespace, name))), None)

    def resource(self, ref: Ref) -> Resource | None:
        """None, too, for one that is left to another watcher."""
        if ref.kind in RESOURCES:
            return self.get(RESOURCES[ref.kind], ref.namespace, ref.name)
        found = self.get(OF_CLUSTER_API[ref.kind], ref.namespace, ref.name)
        if found is None or self._store.watch_filter not in ("", found.metadata.labels.get(WATCH_FILTER)):
            return None
        return self._with_owners(found) if isinstance(found, TemperMachine) else found

    def _with_owners(self, machine: TemperMachine) -> TemperMachine:
        namespace = machine.namespace
        owner = self.first(MACHINES, namespace, owner_name(machine, "Machine"))
        cluster = self.first(CLUSTERS, namespace, machine.cluster_name(owner))
        infrastructure = self.first((TemperCluster,), namespace, cluster.temper_cluster if cluster else None)
        return machine.owned_by(Owners(owner, cluster, infrastructure))

    def machines(self, namespace: str) -> list[MetalMachine]:
        """Of both kinds, without their owners."""
        return [*self.all(MetalMachine, namespace), *self.all(TemperMachine, namespace)]

    def record(self, model: type[R], namespace: str, subject: str | None) -> R | None:
        return self.get(model, namespace, model.name_for(subject)) if subject else None

    def unreadable_record(self, ref: Ref) -> Problem | None:
        model = RECORD_OF.get(ref.kind)
        return self._store.unreadable.get((model, ref.namespace, model.name_for(ref.name))) if model else None

    def source(self, namespace: str, source: Source) -> ConfigMap | Secret | None:
        model: type[ConfigMap | Secret] = source.model
        return self.get(model, namespace, source.name)

    def member(self, namespace: str, name: str) -> Member | None:
        """Without its addresses."""
        machine = self.get(MetalMachine, namespace, name)
        return self._members(namespace, [machine], with_addresses=False)[0] if machine else None

    def members(self, namespace: str, node_set: str) -> list[Member]:
        return self._members(namespace, self._indexed(MetalMachine, namespace, {node_set}), with_addresses=True)

    def _members(self, namespace: str, machines: list[MetalMachine], *, with_addresses: bool) -> list[Member]:
        facts = [found.spec for machine in machines if (found := self.record(MachineRecord, namespace, machine.name))]
        servers = [server.spec for own in facts if (server := self.record(HostRecord, namespace, own.host))]
        hosts = [host for held in servers if (host := self.get(Host, namespace, held.name))]
        if not with_addresses:
            return members_of(machines, facts, servers, hosts)
        leases = self._indexed(AddressLease, namespace, {own.id for own in facts})
        return members_of(machines, facts, servers, hosts, leases, self.all(Subnet, namespace))

    def cluster_of(self, namespace: str, machine: MachineFacts) -> str | None:
        kubernetes = machine.class_snapshot.kubernetes if machine.class_snapshot else None
        return cluster_key(namespace, kubernetes.cluster) if kubernetes else None

    def reaches(self, cluster: str) -> bool | None:
        """None until it has been tried."""
        reach = self.get(Reach, "", cluster)
        return reach.spec if reach else None if cluster else True

    def node_of(self, namespace: str, machine: MachineFacts, host: HostFacts) -> Node | None:
        """As last seen, of a machine that has joined."""
        cluster = self.cluster_of(namespace, machine)
        node = self.get(Node, cluster, machine.node) if cluster is not None and machine.node else None
        return undisputed_node([node], machine, host) if node else None

    def candidates(self, namespace: str) -> list[Candidate]:
        """Every Host."""
        found = {record.spec.name: record.spec for record in self.all(HostRecord, namespace)}
        profiles = self.all(HostProfile, namespace)
        return [Candidate(host, own_facts(host, found.get(host.name)), profiles) for host in self.all(Host, namespace)]

    def address_book(self, namespace: str) -> AddressBook:
        return AddressBook(
            self.all(Subnet, namespace),
            {record.spec.name: record.spec for record in self.all(SubnetRecord, namespace)},
            self.all(AddressLease, namespace),
            self.machines(namespace),
            [record.spec for record in self.all(MachineRecord, namespace)],
        )

    def claimant_exists(self, record: HostRecord) -> bool:
        claim = record.spec.claim
        if claim is None:
            return False
        found = self.record(MachineRecord, record.namespace, claim.machine)
        model = TemperMachine if found and found.spec.kind == "TemperMachine" else MetalMachine
        return has_claimant(
            record.spec, self.get(model, record.namespace, claim.machine), found.spec if found else None
        )
