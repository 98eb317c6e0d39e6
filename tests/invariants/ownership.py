"""A server has one owner and an address one holder, and nothing is taken from a system that runs."""

from tests.invariants.observations import MACHINES, Breach, Change, Deed, Promise

AT_WORK = ("Provisioning", "Joining", "Running")


def _with_systems(history):
    """Each observation, with the systems that ran just before it, by server. A person's confirm-off counts as off."""
    namespaces = {server: namespace for (namespace, _), server in history.server_of.items()}
    systems = {}
    for seen in history.observations:
        yield seen, systems, namespaces
        match seen:
            case Deed(what="system"):
                systems[seen.server] = seen
            case Deed(what="off"):
                systems.pop(seen.server, None)
            case Change(kind="Host") if seen.request.get("action") == "confirm-off":
                systems.pop(history.server_of.get(seen.key), None)
            case Change() if seen.kind in MACHINES and seen.request.get("action") == "ConfirmOff":
                for server in history.servers_of.get(seen.uid, ()):
                    systems.pop(server, None)


def shared(history):
    owners = {}
    for seen, systems, namespaces in _with_systems(history):
        if isinstance(seen, Deed) and seen.what == "system":
            for other in (
                system for system in systems.values() if namespaces[system.server] == namespaces[seen.server]
            ):
                for address in set(seen.addresses) & set(other.addresses) - history.by_hand:
                    yield Breach(Promise.ONE_OWNER, f"{other.server} and {seen.server} both ran with {address}")
        elif isinstance(seen, Change) and seen.kind in MACHINES:
            owners.pop(seen.uid, None)
            server = history.server_of.get((seen.namespace, seen.status.get("host")))
            if server and seen.status.get("phase") in AT_WORK and not (seen.deleting or seen.gone):
                for _, rival in (owner for owner in owners.values() if owner[0] == server):
                    yield Breach(Promise.ONE_OWNER, f"{rival} and {seen.name} both had {server}")
                owners[seen.uid] = server, seen.name


def released_early(history):
    boots, evicted = {}, set()
    for seen, systems, namespaces in _with_systems(history):
        if not isinstance(seen, Change):
            continue
        if seen.kind == "Node":
            boots[seen.name] = seen.status.get("nodeInfo", {}).get("bootID")
        # A pod that is given time to end is left to its kubelet.
        if seen.kind == "Pod" and (
            seen.metadata.get("deletionGracePeriodSeconds") or seen.condition("DisruptionTarget")
        ):
            evicted.add(seen.uid)
        if not seen.gone or seen.moved or seen.name in history.by_hand:
            continue
        holders = []
        if seen.kind == "AddressLease":
            here = (system for system in systems.values() if namespaces[system.server] == seen.namespace)
            holders = [
                system
                for system in here
                if system.name == seen.spec["machine"] and seen.spec["address"] in system.addresses
            ]
        elif seen.kind in ("Node", "VolumeAttachment") or _was_cut_off(seen, evicted):
            boot = boots.get(seen.name if seen.kind == "Node" else seen.spec.get("nodeName"))
            holders = [system for system in systems.values() if system.boot == boot]
        for system in holders:
            yield Breach(Promise.OFF_FIRST, f"{seen.kind} {seen.name} was deleted while {system.server} was running")


def _was_cut_off(seen, evicted):
    at_once = seen.metadata.get("deletionGracePeriodSeconds") == 0
    return seen.kind == "Pod" and at_once and seen.uid not in evicted and seen.status.get("phase") == "Running"
