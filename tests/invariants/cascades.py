"""Deletions that only follow from that of a type or a namespace, or from an orphaning. None of them is an ask."""

from tests.invariants.observations import MACHINES

PLURALS = {"MetalMachine": "metalmachines.", "TemperMachine": "tempermachines."}


def swept_away(history):
    """The UIDs of the machines that were deleted in one of those ways."""
    now, orphaning, swept, decided = {}, set(), set(), set()
    for seen in history.changes(*MACHINES, "NodeSet", "Machine", "CustomResourceDefinition", "Namespace"):
        now[seen.kind, seen.key] = seen
        if seen.deleting and "orphan" in seen.metadata.get("finalizers", []):
            orphaning.add(seen.uid)
        if seen.kind not in MACHINES or not seen.deleting or seen.uid in decided:
            continue
        decided.add(seen.uid)
        going = {(kind, name) for (kind, (_, name)), change in now.items() if change.deleting or change.gone}
        types = [name for kind, name in going if kind == "CustomResourceDefinition"]
        if seen.kind == "TemperMachine":
            owner = now.get(("Machine", seen.key))
            by_owner = any(name.partition(".")[2] == "cluster.x-k8s.io" for name in types)
            by_owner |= owner is not None and owner.uid in orphaning and not owner.gone
        else:
            owner = now.get(("NodeSet", (seen.namespace, seen.node_set)))
            by_owner = owner is not None and seen.name not in history.by_hand
            by_owner = by_owner and (owner.uid in orphaning or "nodesets.temper.metal" in types)
        by_type = any(name.startswith(PLURALS[seen.kind]) for name in types)
        if by_owner or by_type or ("Namespace", seen.namespace) in going:
            swept.add(seen.uid)
    return swept
