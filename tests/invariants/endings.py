"""The final state: a deleted machine has left nothing unreported, and once the faults stop, all work ends."""

from tests.invariants.cascades import swept_away
from tests.invariants.observations import MACHINES, Breach, Deed, Promise


def left_behind(history):
    machines = history.latest(*MACHINES)
    # A move, a stripped finalizer or a pause is a person taking the machine out of Temper's hands.
    deleted = [
        machine
        for machine in machines
        if machine.gone and machine.deleting and not (machine.moved or machine.flag("paused"))
    ]
    swept = swept_away(history)
    deleted = [machine for machine in deleted if machine.uid not in swept]
    present = [machine for machine in machines if not machine.gone]
    leases = [lease for lease in history.latest("AddressLease") if not lease.gone and lease.spec["state"] == "Bound"]
    for machine in deleted:
        id_ = machine.annotation("id")
        if any(other.annotation("id") == id_ for other in present):
            continue
        left = ["its Record"] if id_ in history.end.records else []
        left += [f"the lease {lease.name}" for lease in leases if lease.spec["machineId"] == id_]
        for host in _free_hosts(history, machine, present):
            left += _on_server(history, machine, history.server_of[host.key])
        for thing in left:
            yield Breach(Promise.NOTHING_LEFT, f"{machine.name} is gone, and has left {thing}")


def _free_hosts(history, machine, present):
    """The machine's former Hosts that are Available, and so must be clean. One that is not must show as Held."""
    if any(other.namespace == machine.namespace and not other.status.get("host") for other in present):
        return []  # another machine may have just taken it
    hosts = (host for host in history.latest("Host") if not host.gone and host.status.get("state") == "Available")
    taken = {(other.namespace, other.status.get("host")) for other in present}
    # A Host that a person has taken over since was Held until then.
    taken |= {
        host.key
        for host in history.changes("Host")
        if host.at > machine.at and host.request.get("action") == "take-over"
    }
    own = history.servers_of.get(machine.uid, ())
    return [host for host in hosts if history.server_of.get(host.key) in own and host.key not in taken]


def _on_server(history, machine, server):
    deeds = [deed for deed in history.of(Deed) if deed.server == server]
    power = [deed for deed in deeds if deed.what in ("agent", "boot", "off")]
    if power and power[-1].what != "off" and power[-1].by == "bmc":
        yield f"{server} on"
    if server in history.end.media:
        yield f"an ISO in {server}"
    classes = [
        machine_class
        for machine_class in history.latest("MachineClass")
        if machine_class.key == (machine.namespace, machine.spec.get("machineClass"))
    ]
    # Cluster API removes its own Nodes, and a cluster whose kubeconfig has gone keeps them.
    if machine.kind == "MetalMachine" and any(
        machine_class.spec.get("kubernetes", {}).get("cluster", {}).get("local") for machine_class in classes
    ):
        boots = {deed.boot for deed in deeds if deed.name == machine.name}
        for node in history.latest("Node"):
            if not node.gone and node.status.get("nodeInfo", {}).get("bootID") in boots:
                yield f"Node {node.name}"


def unfinished(history):
    if history.end.calm:
        for change in history.latest(*MACHINES, "Host", "NodeRollout"):
            if not change.gone and not is_at_rest(change):
                standing = change.condition("Ready").get("message", "it has no status")
                yield Breach(Promise.GOES_ON, f"{change.kind} {change.name} has not finished: {standing}")


def is_at_rest(change):
    if change.deleting:
        return False
    if change.kind == "NodeRollout":
        return "finished" in change.status
    return change.condition("Ready").get("status") == "True"
