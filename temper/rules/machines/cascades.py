"""Which deletions only follow from that of something else, and so ask nothing of any server."""

from temper.api.base import Json, Object
from temper.api.cluster_api import CORE, Machine, owner_name
from temper.api.infrastructure import Owners

ORPHAN = "orphan"
"""The finalizer of `kubectl delete --cascade=orphan`. It stays only until the dependents' references are stripped."""


def is_terminating(resource: Json) -> bool:
    """By its entry in the API server's discovery, which loses `create` as soon as its CRD is deleted."""
    return "deletecollection" in resource["verbs"] and "create" not in resource["verbs"]


def is_orphaning(owner: Object, dependent: Object | None) -> bool:
    """`dependent` had a reference to `owner`, and was read after it. One that has lost it is the lasting sign."""
    if not owner.deleting:
        return False
    if ORPHAN in owner.metadata.finalizers:
        return True
    references = dependent.metadata.owner_references or [] if dependent else None
    return references is not None and all(reference["uid"] != owner.metadata.uid for reference in references)


def orphaning_owner(machine: Object, owner: Machine | None, owners: Owners, known: str | None) -> str | None:
    """The UID of its Cluster or Machine, if that is being deleted with `--cascade=orphan`.

    Cluster API deletes a Cluster's Machines, and a Machine's infrastructure, whatever the cascade. `known` is an
    earlier answer: a garbage collector that has yet to list a new kind ends an orphaning and strips no reference.
    """
    for above, dependent in ((owners.cluster, owners.infrastructure), (owner, machine)):
        if above and (above.metadata.uid == known or is_orphaning(above, dependent)):
            return above.metadata.uid
    return None


def owner_types(*objects: Object | None) -> set[tuple[str, str]]:
    """The group and kind of what owns these objects. The garbage collector deletes them if such a type is removed."""
    types = set()
    for obj in filter(None, objects):
        for reference in obj.metadata.owner_references or []:
            types.add((reference["apiVersion"].rpartition("/")[0], reference["kind"]))
        if owner_name(obj, "Machine"):
            types.add((CORE, "Cluster"))
        if f"{CORE}/deployment-name" in obj.metadata.labels:  # it owns the MachineSet, which Temper may not read
            types.add((CORE, "MachineDeployment"))
    return {(group, kind) for group, kind in types if group}
