"""No machine can read what an unrelated one left on the server."""

from tests.invariants.observations import MACHINES, Breach, Change, Deed, Promise


def _owner(machine):
    cluster = machine.metadata.get("labels", {}).get("cluster.x-k8s.io/cluster-name")
    return (
        machine.namespace,
        cluster,
        machine.node_set,
        None if cluster or machine.node_set else machine.spec.get("machineClass"),
    )


def markers_read(history):
    owners = {machine.name: _owner(machine) for machine in history.changes(*MACHINES)}
    handed_over = set()
    for seen in history.observations:
        match seen:
            case Change(kind="Host") if (
                seen.request.get("action") == "adopt" or seen.request.get("dataDisks") == "Keep"
            ):
                handed_over.add(history.server_of.get(seen.key))
            case Deed(what="system") if seen.server in handed_over:
                handed_over.remove(seen.server)
            case Deed(what="system"):
                for writer in (name for name in seen.markers if owners.get(name) != owners.get(seen.name)):
                    yield Breach(Promise.NO_LEAK, f"{seen.name} could read the data of {writer} on {seen.server}")
