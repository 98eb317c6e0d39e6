"""What each kind's workflow depends on. While the digest of that stands still, nothing is sent."""

from temper.api.base import FINALIZER, FORCE_DELETION, GROUP, Resource, digest, now
from temper.api.core import Node, Secret
from temper.api.fields import SecretRef
from temper.api.host import Host
from temper.api.host_profile import HostProfile
from temper.api.infrastructure import TemperMachine
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass, MachineClassSpec
from temper.api.node_rollout import NodeRollout
from temper.api.node_set import NodeSet
from temper.api.problems import Reason, Waiting
from temper.api.signatures import signature_keys
from temper.api.subnet import AddressLease, Subnet
from temper.rules.cluster_api.machines import without_pools
from temper.rules.hosts.choice import is_offered_to, obstacle
from temper.rules.hosts.data_disks import unplaced
from temper.rules.hosts.identity import holds_claim, own_facts
from temper.rules.hosts.profiles import profile_of
from temper.rules.hosts.root_rule import ends_hold
from temper.rules.hosts.setup import is_overtaken, subject_of
from temper.rules.images.pins import recheck_round
from temper.rules.machines.classes import secrets_of, sites_of
from temper.rules.network.addresses import ADDRESS_WAITS, assign, is_stray
from temper.rules.nodes.marks import follow_template, uncordon
from temper.state.class_record import ClassRecord
from temper.state.fleet_record import RolloutFacts, SetFacts
from temper.state.install import InstallState
from temper.state.kinds import RECORD_OF
from temper.state.operation import Operation
from temper.state.record import HostFacts, HostRecord, MachineFacts, MachineRecord, ServerRecord
from temper.state.subnet_record import SubnetRecord
from temper.state.work import Ref, Trigger
from workers.watcher import fleet_inputs
from workers.watcher.cluster_api import of_owners
from workers.watcher.outages import outage_of
from workers.watcher.view import NotSeenYet, View


def trigger_for(view: View, ref: Ref, home: str) -> Trigger | None:
    """None if a workflow could do nothing for the object, not even note that it has converged."""
    resource = view.resource(ref)
    inputs: object
    match resource:
        case Host():
            inputs = _of_host(view, resource, home)
        case MachineClass():
            inputs = _of_class(view, resource)
        case TemperMachine():
            own = _of_machine(view, resource)
            inputs = own and (own, of_owners(view, resource))
        case MetalMachine():
            inputs = _of_machine(view, resource)
        case Subnet():
            inputs = _of_subnet(view, resource)
        case NodeSet() | NodeRollout():
            inputs = _of_group(view, resource)
        case _:
            disposable = ref.kind in ("MachineClass", "Subnet")  # the others' Records may be waiting for a restore
            left_behind = disposable and view.record(RECORD_OF[ref.kind], ref.namespace, ref.name)
            return Trigger(ref=ref, inputs="gone") if left_behind else None
    if inputs is None:
        return None
    return Trigger(
        ref=ref,
        inputs=digest(_own(resource), inputs),
        generation=resource.metadata.generation,
        paused=resource.paused,
        signed=bool(signature_keys(resource)),
    )


def _own(resource: Resource | None) -> object:
    if resource is None:
        return None
    metadata = resource.metadata
    ours = {key: value for key, value in metadata.annotations.items() if key.startswith(f"{GROUP}/")}
    ours |= {FORCE_DELETION: metadata.labels[FORCE_DELETION]} if FORCE_DELETION in metadata.labels else {}
    return metadata.uid, metadata.generation, resource.deleting, FINALIZER in metadata.finalizers, ours


def _secrets(view: View, namespace: str, *refs: SecretRef | None) -> object:
    secrets = (view.get(Secret, namespace, ref.name) for ref in refs if ref)
    return [secret and secret.version for secret in secrets]


def _without_record(resource: Resource, *, may_get_one: bool) -> object:
    acts = FINALIZER in resource.metadata.finalizers if resource.deleting else may_get_one
    return "no Record" if acts and not resource.paused else None


def _of_group(view: View, resource: NodeSet | NodeRollout) -> object:
    record = view.record(RECORD_OF[resource.KIND.name], resource.namespace, resource.name)
    match resource, own_facts(resource, record.spec if record else None):
        case NodeSet() as node_set, SetFacts() as facts:
            return fleet_inputs.of_set(view, node_set, facts)
        case NodeRollout() as rollout, RolloutFacts() as progress:
            return fleet_inputs.of_rollout(view, rollout, progress)
    return _without_record(resource, may_get_one=resource.id is None)


def _of_host(view: View, host: Host, home: str) -> object:
    record = view.record(HostRecord, host.namespace, host.name)
    if record is None or not own_facts(host, record.spec):
        return _without_record(host, may_get_one=record is None and (host.id is None or host.request is not None))
    facts, bmc = record.spec, host.spec.bmc
    lock = view.record(ServerRecord, home, facts.sought)
    return (
        _secrets(view, host.namespace, bmc.credentials_secret, bmc.ca_secret),
        facts.access is None,
        lock and (lock.spec.id, view.get(Host, lock.spec.host_namespace, lock.spec.host) is None),
        # An ordinary claim is no business of the Host's workflow, until the Host is to go.
        view.claimant_exists(record) if host.deleting else facts.claim is not None and not view.claimant_exists(record),
        facts.hold and facts.hold.generation,
        *([(facts.epoch, facts.hold, own.agent, own.result)] if (own := facts.own_operation) else []),
        *_of_network_boot(facts.own_operation),
        *(["a rule for its root disk"] if _has_got_a_rule(view, host, facts) else []),
        *filter(
            None,
            [subject_of(host, facts, profile_of(host, view.all(HostProfile, host.namespace))), is_overtaken(facts)],
        ),
        *([(facts.retirement, facts.claim is None, facts.hold, facts.power)] if facts.retirement else []),
    )


def _has_got_a_rule(view: View, host: Host, facts: HostFacts) -> bool:
    found = view.get(MachineClass, host.namespace, facts.claim.machine_class) if facts.hold and facts.claim else None
    return found is not None and ends_hold(host, facts, found.spec, view.all(HostProfile, host.namespace))


def _of_class(view: View, machine_class: MachineClass) -> object:
    namespace, spec = machine_class.namespace, machine_class.spec
    if machine_class.paused and view.record(ClassRecord, namespace, machine_class.name) is None:
        return None
    secrets = _secrets(view, namespace, *secrets_of(spec))
    return secrets, sites_of(spec, view.all(Host, namespace)), recheck_round(machine_class, now())


def _of_subnet(view: View, subnet: Subnet) -> object:
    namespace = subnet.namespace
    if subnet.paused and view.record(SubnetRecord, namespace, subnet.name) is None:
        return None

    def strays(lease: AddressLease) -> bool:
        holder = view.record(MachineRecord, namespace, lease.spec.machine)
        return is_stray(lease, holder.spec if holder else None)

    leases = [lease for lease in view.all(AddressLease, namespace) if lease.spec.subnet == subnet.name]
    return [lease.name for lease in leases if subnet.deleting or strays(lease)]


def _waits_for(facts: MachineFacts, *reasons: Reason) -> bool:
    """A wait is followed only once it is noted. That changes the digest too, so nothing is missed in between."""
    return bool(facts.note and facts.note.problem and facts.note.problem.reason in reasons)


def _address_wait(view: View, machine: MetalMachine, facts: MachineFacts, class_snapshot: MachineClassSpec) -> object:
    """Only whether it would still have to wait, so that each lease does not wake every machine that has none."""
    host = view.get(Host, machine.namespace, facts.host or "")
    try:
        if host:
            book = view.shared(View.address_book, machine.namespace)
            assign(book, machine, facts.id, host, without_pools(machine, class_snapshot))
    except Waiting as waiting:
        return waiting.problem
    return "none"


def _of_machine(view: View, machine: MetalMachine) -> object:
    namespace = machine.namespace
    record = view.record(MachineRecord, namespace, machine.name)
    if record is None or not own_facts(machine, record.spec):
        if machine.id is None:
            unused = record is None or (record.spec.host is None and record.spec.kind == machine.KIND.name)
            return _without_record(machine, may_get_one=unused)
        return _without_record(machine, may_get_one=record is None and _offers(view, machine) != [])
    facts = record.spec
    host_record = view.record(HostRecord, namespace, facts.host)
    host = host_record.spec if host_record and holds_claim(facts, host_record.spec) else None
    operation = host.operation if host else None
    awaits_slot = operation is not None and operation.traits.disrupts and not operation.committed
    of_set = fleet_inputs.of_membership(view, machine, facts, awaits_slot=awaits_slot)
    return of_set, None if machine.spec.pre_provisioned else _of_metal(view, machine, facts, host)


def _of_metal(view: View, machine: MetalMachine, facts: MachineFacts, host: HostFacts | None) -> object:
    namespace = machine.namespace
    machine_class = view.get(MachineClass, namespace, machine.spec.machine_class)
    if host and host.operation is None:
        return machine_class and machine_class.spec, _of_installed(view, namespace, facts, host)

    class_record = view.record(ClassRecord, namespace, machine.spec.machine_class)
    of_class = machine_class and machine_class.spec, class_record and class_record.spec.verdict
    if host:
        unleased = host.awaits_install and _waits_for(facts, *ADDRESS_WAITS)
        leasing = machine_class and unleased and _address_wait(view, machine, facts, machine_class.spec)
        of_parts = (_profiles(view, namespace), host.hardware) if host.operation and host.operation.installs else None
        return of_class, leasing or None, of_parts, _of_operation(view, namespace, facts, host)
    needs_host = _waits_for(facts, Reason.NO_HOST_FITS, Reason.AWAITING_PREDECESSOR)
    return of_class, _offers(view, machine), needs_host and _supply(view, machine)


def _offers(view: View, machine: MetalMachine) -> list[str]:
    return [
        record.name for record in view.offered_for_adoption(machine.namespace) if is_offered_to(machine, record.spec)
    ]


def _supply(view: View, machine: MetalMachine) -> object:
    profiles = _profiles(view, machine.namespace)
    if machine.spec.host is None:
        return view.shared(_pool, machine.namespace), profiles
    host = view.get(Host, machine.namespace, machine.spec.host)
    return [host and _standing(view, host, with_problem=True), profiles]


def _profiles(view: View, namespace: str) -> object:
    return [(profile.name, profile.spec, profile.fault) for profile in view.all(HostProfile, namespace)]


def _pool(view: View, namespace: str) -> str:
    reserved = {machine.spec.host or "" for machine in view.machines(namespace) if not machine.deleting}
    returning = unplaced(view.machines(namespace), (record.spec for record in view.all(HostRecord, namespace)))
    specs = sorted((name, digest(machine.spec)) for name, machine in returning.items())
    return digest([_standing(view, host) for host in view.all(Host, namespace)], sorted(reserved), specs)


def _standing(view: View, host: Host, *, with_problem: bool = False) -> object:
    record = view.record(HostRecord, host.namespace, host.name)
    facts = own_facts(host, record.spec if record else None)
    detail = facts and (facts.hardware, facts.hold, with_problem and facts.note and facts.note.problem)
    data = facts and (facts.kept, facts.take_over)
    return host.name, host.metadata.generation, host.metadata.labels, obstacle(host, facts), detail, data


def _of_installed(view: View, namespace: str, machine: MachineFacts, host: HostFacts) -> object:
    """What the check-up looks at. A heartbeat changes none of it."""
    cluster = view.cluster_of(namespace, machine)
    if machine.node and cluster and view.reaches(cluster) is None:
        raise NotSeenYet
    resource, node = view.get(Host, namespace, host.name), view.node_of(namespace, machine, host)
    return (
        _own(resource),
        (host.epoch, host.hold, host.adoption, host.requests, host.power),
        _secrets_of_cluster(view, namespace, machine),
        node and _of_node(node, machine),
        outage_of(view, namespace, machine, host),
    )


def _secrets_of_cluster(view: View, namespace: str, machine: MachineFacts) -> object:
    kubernetes = machine.class_snapshot.kubernetes if machine.class_snapshot else None
    return kubernetes and _secrets(view, namespace, kubernetes.cluster.kubeconfig_secret)


def _of_node(node: Node, machine: MachineFacts) -> object:
    assert machine.class_snapshot
    assert machine.class_snapshot.kubernetes
    watched = {"Ready", *(policy.type for policy in machine.class_snapshot.health.conditions)}
    conditions = [
        (condition.type, condition.status, condition.last_transition_time) for condition in node.status.conditions
    ]
    astray = follow_template(node, machine.class_snapshot.kubernetes.node_template) or uncordon(node)
    return (
        (node.metadata.uid, node.spec.provider_id),
        [condition for condition in conditions if condition[0] in watched],
        # By its version, so that a drift which comes back just after it was mended is news again.
        astray and node.metadata.resource_version,
    )


def _of_operation(view: View, namespace: str, machine: MachineFacts, host: HostFacts) -> object:
    """What others do to a server in mid-operation. The operation's own writes are left out."""
    resource = view.get(Host, namespace, host.name)
    operation, install = host.operation, host.install
    assert operation
    cluster = view.cluster_of(namespace, machine)
    if cluster is not None and install is not None and install.state == InstallState.INSTALLED:
        nodes = view.nodes_concerning(cluster, machine, host)
    else:
        nodes = [node] if operation.boot and (node := view.node_of(namespace, machine, host)) else []
    return (
        _own(resource),
        resource and _secrets(view, namespace, resource.spec.bmc.credentials_secret, resource.spec.bmc.ca_secret),
        resource and (resource.metadata.labels, resource.metadata.annotations),  # meta data may come from them
        _secrets_of_cluster(view, namespace, machine),
        (host.epoch, host.access, host.hold, host.adoption, host.requests, host.note and host.note.problem),
        (operation.agent, operation.result, *_of_network_boot(operation)),
        install and install.first_boot,
        [(node.metadata.uid, _given_id(node, machine), node.status.node_info, node.ready) for node in nodes],
    )


def _of_network_boot(operation: Operation | None) -> list[object]:
    """What the gateway notes."""
    boot = operation.network_boot if operation else None
    return [(boot.stage, boot.hindrance)] if boot and (boot.stage or boot.hindrance) else []


def _given_id(node: Node, machine: MachineFacts) -> str:
    """The providerID, unless it is the one that the install itself sets."""
    own = machine.kind == "MetalMachine" and node.spec.provider_id == machine.provider_id
    return "" if own else node.spec.provider_id
