"""Temper has no more healthy members of a set powered down at once than its budget allows, and in one domain."""

from tests.invariants.observations import MACHINES, Breach, Change, Deed, Promise


def breaches(history, asks, paid):
    sets, hosts, machines, nodes, systems = {}, {}, {}, {}, {}
    down, well, allowed = {}, set(), {}
    for seen in history.observations:
        match seen:
            case Change(kind="NodeSet"):
                sets[seen.key] = seen
            case Change(kind="Host"):
                hosts[history.server_of.get(seen.key)] = seen
            case Change(kind="Node"):
                nodes[seen.name] = seen
            case Change() if seen.kind in MACHINES:
                machines[seen.key] = seen
                # A machine that is down already, or has yet to come up, waits for no slot.
                if seen.status.get("phase") == "Running":
                    well.add(seen.uid)
                elif seen.status.get("phase") in ("Unknown", "Failed"):
                    well.discard(seen.uid)
                elif seen.status.get("phase") == "Removed" and _was_surplus(seen, asks):
                    # It may have been off already, or another ask may have covered its power-off.
                    down = {server: member for server, member in down.items() if member.uid != seen.uid}
            case Deed(what="system"):
                systems[seen.server] = seen.name
                down.pop(seen.server, None)
            case Deed(what="off") if seen.server in hosts:
                machine = machines.get((hosts[seen.server].namespace, systems.pop(seen.server, None)))
                if (earlier := down.get(seen.server)) and machines[earlier.key].deleting:
                    del down[seen.server]
                ask = paid.get(seen)
                if machine and ask and not ask.forced and machine.uid in well and _was_well(machine, nodes):
                    down[seen.server] = machine
                    down = {server: member for server, member in down.items() if _exists(member, machines)}
                    yield from _check(machine, down, sets, hosts, allowed)
                    if ask.what == "Removal":  # once it is off, its set no longer counts on it
                        del down[seen.server]
        if isinstance(seen, Change) and seen.kind in ("NodeSet", *MACHINES):
            # A slot is taken well before the power-off, under the limit of that time.
            for key in sets:
                allowed[key] = max(allowed.get(key, 1), _limit(_group(sets[key], sets), machines))


def _exists(member, machines):
    """A set makes a member anew, under the same name, as soon as the old one has gone. A move keeps its id."""
    latest = machines[member.key]
    return not latest.gone and (latest.uid == member.uid or latest.annotation("id") == member.annotation("id"))


def _was_surplus(member, asks):
    return any(ask.what == "Removal" and ask.machine == member.uid and ask.since <= member.at for ask in asks)


def _was_well(machine, nodes):
    node = nodes.get(machine.status.get("node"))
    forced = machine.metadata.get("labels", {}).get("temper.metal/force-deletion") == "true"
    served = "node" not in machine.status or (
        node and not node.gone and node.condition("Ready").get("status") == "True"
    )
    return served and not forced


def _policy(node_set):
    return node_set.spec.get("disruption", {})


def _group(node_set, sets):
    name = _policy(node_set).get("group")
    peers = (other for other in sets.values() if other.namespace == node_set.namespace and not other.gone)
    return [node_set, *(peer for peer in peers if name and _policy(peer).get("group") == name)]


def _limit(group, machines):
    amounts = [_policy(node_set).get("maxUnavailable", 1) for node_set in group]
    if any(isinstance(amount, str) for amount in amounts):
        keys = {node_set.key for node_set in group}
        size = sum((machine.namespace, machine.node_set) in keys and not machine.gone for machine in machines.values())
        amounts = [
            int(amount.rstrip("%")) * size // 100 if str(amount).endswith("%") else int(amount) for amount in amounts
        ]
    return min(amounts)


def _check(machine, down, sets, hosts, allowed):
    node_set = sets.get((machine.namespace, machine.node_set))
    if node_set is None or node_set.gone:
        return
    group = {peer.key for peer in _group(node_set, sets)}
    out = {server: member.name for server, member in down.items() if (member.namespace, member.node_set) in group}
    names = ", ".join(sorted(out.values()))
    if len(out) > allowed[node_set.key]:
        yield Breach(Promise.BUDGET, f"{names} were down together, and {allowed[node_set.key]} may be")
    key = _policy(node_set).get("topologyKey")
    if len({hosts[server].metadata.get("labels", {}).get(key) for server in out}) > 1:
        yield Breach(Promise.BUDGET, f"{names} were down together, and differ in {key}")
