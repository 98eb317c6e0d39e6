"""Which Node is a machine's."""

from temper.api.base import SERVER
from temper.api.core import Node
from temper.api.machine_class import Cluster, MachineClassSpec
from temper.api.problems import Expecting, Polling, Problem, Reason
from temper.api.reports import FirstBoot
from temper.rules.hosts.identity import pinned_serial, same_server, server_uuid, spellings
from temper.state.operation import Operation
from temper.state.record import HostFacts, MachineFacts

_READ_KUBELET_LOG = "If this lasts, read the kubelet's log, and check the class's user data."
HOSTNAME = "kubernetes.io/hostname"
TEMPERS_SCHEME = "temper://"


def on_server(node: Node, host: HostFacts) -> bool:
    if host.hardware is None:
        return False
    if not pinned_serial(host.hardware):
        return same_server(host.hardware.uuid, node.status.node_info.system_uuid)
    # A Node shows no serial number. The first-boot call did, and an adopted system has only a person's word.
    if (call := host.install.first_boot if host.install else None) and reports_from(node, call):
        # Every system from an image that was never cleaned has the same machine id.
        is_named = host.claim is not None and _named(node, host.claim.machine)
        if is_named or node.status.node_info.boot_id == call.boot_id:
            return True
    return node.metadata.annotations.get(SERVER) == host.hardware.uuid


def how_to_mark(host: HostFacts) -> str | None:
    if (
        host.hardware
        and pinned_serial(host.hardware)
        and host.install
        and (host.install.adopted or host.install.proved_by_node)
    ):
        return (
            "The BMC gives no UUID to know the server's Node by. "
            f"Name it with `kubectl annotate node NODE {SERVER}={host.hardware.uuid}`."
        )
    return None


def _named(node: Node, hostname: str) -> bool:
    names = (node.name, node.metadata.labels.get(HOSTNAME, ""))
    return any(name == hostname or name.startswith(f"{hostname}.") for name in names)


def concerns(node: Node, machine: MachineFacts, host: HostFacts) -> bool:
    return node.spec.provider_id == machine.provider_id or _named(node, machine.name) or on_server(node, host)


def clues_on(node: Node) -> set[str]:
    """Keys for an index. A Node that concerns a machine has one of `clues_to` it."""
    names = (node.name, node.metadata.labels.get(HOSTNAME, ""))
    info = node.status.node_info
    system = (server_uuid(info.system_uuid) or "", info.boot_id, node.metadata.annotations.get(SERVER, ""))
    return {node.spec.provider_id, *system, *(name.partition(".")[0] for name in names)} - {""}


def clues_to(machine: MachineFacts, host: HostFacts) -> set[str]:
    call = host.install.first_boot if host.install and host.hardware and pinned_serial(host.hardware) else None
    return {
        *([call.boot_id] if call else []),
        machine.provider_id,
        machine.name.partition(".")[0],
        *(spellings(host.hardware.uuid) if host.hardware else ()),
    }


def _has_unique_id(machine: MachineFacts) -> bool:
    """Only the providerID that Temper made is. k3s and RKE2 make theirs of the Node's name, which can be used again."""
    return machine.provider_id.endswith(f"/{machine.id}")


def _has_provider_id(node: Node, machine: MachineFacts, host: HostFacts) -> bool:
    if node.spec.provider_id != machine.provider_id:
        return False
    info, call = node.status.node_info, host.install.first_boot if host.install else None
    elsewhere = server_uuid(info.system_uuid) is not None and not on_server(node, host)
    # After a board swap its own Node seems to be elsewhere too, but has the same system.
    same_system = reports_from(node, call) if call else info.machine_id == machine.adopted_system
    return _has_unique_id(machine) or same_system or not elsewhere


def own_node(nodes: list[Node], machine: MachineFacts, host: HostFacts) -> Node | None:
    """By providerID; else on its server, and from this install or with its host name. In any doubt, it raises."""
    adopted = bool(host.install and host.install.adopted)  # then Temper chose neither name nor providerID
    here = [node for node in nodes if on_server(node, host)]
    found = (
        [node for node in nodes if _has_provider_id(node, machine, host)]
        or [node for node in here if is_beyond_doubt(node, host)]
        or [node for node in here if adopted or _named(node, machine.name)]
    )
    if len(found) > 1:
        names = ", ".join(sorted(node.name for node in found))
        raise _conflict(f"The Nodes {names} all look like this machine's.", "Delete those that are stale.")
    if found:
        (node,) = found
        # A distribution, bootstrap data or a cloud provider may give a Node its providerID.
        anothers = node.spec.provider_id.startswith(TEMPERS_SCHEME) and node.spec.provider_id != machine.provider_id
        if anothers and machine.kind == "MetalMachine" and not (adopted or is_beyond_doubt(node, host)):
            raise _conflict(
                f"Node {node.name} has the providerID {node.spec.provider_id}, so it is another machine's.",
                "If it is stale, delete it and restart the kubelet.",
            )
        return node
    if namesake := next((node for node in nodes if node.name in (machine.name, machine.node)), None):
        raise _conflict(
            f"Node {namesake.name} has this machine's name, but is not on its server.",
            how_to_mark(host) or "If it is stale, delete it. Otherwise give the machine another name.",
        )
    return None


def undisputed_node(nodes: list[Node], machine: MachineFacts, host: HostFacts) -> Node | None:
    try:
        return own_node(nodes, machine, host)
    except Expecting:
        return None  # it may be another's


def node_to_drain(nodes: list[Node], machine: MachineFacts, host: HostFacts) -> Node | None:
    """Of all the cluster's Nodes. None only if none may be the machine's; in any doubt, it raises."""
    try:
        own = own_node(nodes, machine, host)
    except Expecting as conflict:
        raise Polling.of(conflict.problem) from None
    renamed = own is not None and machine.node not in (None, own.name)
    if own and renamed and (any(node.name == machine.node for node in nodes) or not is_beyond_doubt(own, host)):
        raise _doubt(own)
    call = host.install.first_boot if host.install else None
    for other in (node for node in nodes if node is not own and on_server(node, host)):
        stale = call is not None and not other.ready and not reports_from(other, call)
        if not (own and stale):
            raise _doubt(other)
    return own


def require_no_node(nodes: list[Node], machine: MachineFacts, host: HostFacts) -> None:
    """In a cluster that Temper has not seen the machine join, and so does not drain."""
    if node := node_to_drain(nodes, machine, host):
        raise _doubt(node)


def dropped_cluster(machine: MachineFacts, edited: MachineClassSpec) -> Cluster | None:
    """The one that the machine has yet to join, if an edit of its class takes that away."""
    before = machine.class_snapshot.kubernetes if machine.class_snapshot and machine.kind == "MetalMachine" else None
    if machine.node or before is None or (edited.kubernetes and edited.kubernetes.cluster == before.cluster):
        return None
    return before.cluster


def _doubt(node: Node) -> Polling:
    return Polling(
        Reason.NODE_CONFLICT,
        f"Node {node.name} may run on this machine's server, but is not the Node that Temper knows it by.",
        "If it is stale, delete it. If not, drain it with kubectl, and then delete it.",
    )


def is_left_by(node: Node, machine: MachineFacts) -> bool:
    """Of a deleted machine. A later one may have its name and its server, and under k3s even its providerID."""
    same_system = machine.node_system in (None, node.status.node_info.machine_id)
    return node.spec.provider_id == machine.provider_id and (_has_unique_id(machine) or same_system)


def _conflict(message: str, remedy: str) -> Expecting:
    return Expecting(Reason.NODE_CONFLICT, f"{message} Temper leaves it alone.", remedy)


def reports_from(node: Node, call: FirstBoot) -> bool:
    # The call is made once, and user data or a power cut may reboot the system after it. Its machine id stays.
    info = node.status.node_info
    return info.boot_id == call.boot_id or (info.machine_id == call.machine_id != "")


def is_beyond_doubt(node: Node, host: HostFacts) -> bool:
    """It is on the server, and reports from the system that this install wrote."""
    call = host.install.first_boot if host.install else None
    return call is not None and on_server(node, host) and reports_from(node, call)


def has_registered(node: Node, host: HostFacts) -> bool:
    """From this install and with a providerID, whether it is Ready or not."""
    first_boot = host.install.first_boot if host.install else None
    return bool(node.spec.provider_id) and (first_boot is None or reports_from(node, first_boot))


def joined_node(nodes: list[Node], machine: MachineFacts, host: HostFacts) -> Node:
    """The machine's Node, once it is Ready from the system that made the first-boot call."""
    node = own_node(nodes, machine, host)
    first_boot = host.install.first_boot if host.install else None
    if node is None:
        problem = not_joined(machine.name)
        raise Expecting(Reason.AWAITING_NODE, problem.message, how_to_mark(host) or _READ_KUBELET_LOG)
    if first_boot and not reports_from(node, first_boot):
        message = f"Node {node.name} has not reported from this boot yet."
    elif not node.ready:
        message = f"Node {node.name} is not Ready yet."
    else:
        return node
    raise Expecting(Reason.AWAITING_NODE, message, _READ_KUBELET_LOG)


def not_joined(name: str) -> Problem:
    message = f"No Node {name} has joined the cluster yet."
    return Problem(reason=Reason.AWAITING_NODE, message=message, remedy=_READ_KUBELET_LOG)


def returned_node(node: Node | None, machine: MachineFacts, operation: Operation) -> Node:
    """The machine's Node, once it is Ready after a restart. For a while it still looks Ready from before."""
    before = operation.drain.boot_id if operation.drain else None
    if node and node.ready and not (before and node.status.node_info.boot_id == before):
        return node
    message = f"The server is on again, and Node {machine.node} is not Ready from this boot yet."
    raise Expecting(Reason.AWAITING_NODE, message, "If this lasts, look at the server's console.")
