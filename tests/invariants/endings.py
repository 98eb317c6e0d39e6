"""How things stand at the end: deleted machines have left nothing unsaid, and once the faults stop, work ends."""

from tests.invariants.cascades import swept_away
from tests.invariants.observations import MACHINES, Breach, Deed, Promise


def left_behind(history):
    machines = history.latest(*MACHINES)
    # A move, a stripped finalizer or a pause is a person taking the machine out of Temper's hands.
    deleted = [each for each in machines if each.gone and each.deleting and not (each.moved or each.flag("paused"))]
    swept = swept_away(history)
    deleted = [machine for machine in deleted if machine.uid not in swept]
    present = [each for each in machines if not each.gone]
    leases = [each for each in history.latest("AddressLease") if not each.gone and each.spec["state"] == "Bound"]
    for machine in deleted:
        id_ = machine.annotation("id")
        if any(each.annotation("id") == id_ for each in present):
            continue
        left = ["its Record"] if id_ in history.end.records else []
        left += [f"the lease {each.name}" for each in leases if each.spec["machineId"] == id_]
        for host in _free_hosts(history, machine, present):
            left += _on_server(history, machine, history.server_of[host.key])
        for each in left:
            yield Breach(Promise.NOTHING_LEFT, f"{machine.name} is gone, and has left {each}")


def _free_hosts(history, machine, present):
    """Whatever could not be made safe must show as a Held Host."""
    if any(each.namespace == machine.namespace and not each.status.get("host") for each in present):
        return []  # another machine may have just taken it
    hosts = (each for each in history.latest("Host") if not each.gone and each.status.get("state") == "Available")
    taken = {(each.namespace, each.status.get("host")) for each in present}
    # One that a person has taken over since was Held until then.
    taken |= {
        host.key
        for host in history.changes("Host")
        if host.at > machine.at and host.request.get("action") == "take-over"
    }
    own = history.servers_of.get(machine.uid, ())
    return [each for each in hosts if history.server_of.get(each.key) in own and each.key not in taken]


def _on_server(history, machine, server):
    deeds = [each for each in history.of(Deed) if each.server == server]
    power = [each for each in deeds if each.what in ("agent", "boot", "off")]
    if power and power[-1].what != "off" and power[-1].by == "bmc":
        yield f"{server} on"
    if server in history.end.media:
        yield f"an ISO in {server}"
    classes = [
        each
        for each in history.latest("MachineClass")
        if each.key == (machine.namespace, machine.spec.get("machineClass"))
    ]
    # Cluster API removes its own Nodes, and a cluster whose kubeconfig has gone keeps them.
    if machine.kind == "MetalMachine" and any(
        each.spec.get("kubernetes", {}).get("cluster", {}).get("local") for each in classes
    ):
        boots = {each.boot for each in deeds if each.name == machine.name}
        for node in history.latest("Node"):
            if not node.gone and node.status.get("nodeInfo", {}).get("bootID") in boots:
                yield f"Node {node.name}"


def unfinished(history):
    if history.end.calm:
        for each in history.latest(*MACHINES, "Host", "NodeRollout"):
            if not each.gone and not is_at_rest(each):
                standing = each.condition("Ready").get("message", "it has no status")
                yield Breach(Promise.GOES_ON, f"{each.kind} {each.name} has not finished: {standing}")


def is_at_rest(change):
    if change.deleting:
        return False
    if change.kind == "NodeRollout":
        return "finished" in change.status
    return change.condition("Ready").get("status") == "True"
