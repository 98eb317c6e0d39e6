"""A person's commands for a set."""

from temper.api.fields import checked_name
from temper.api.machine_class import ErasePolicy
from temper.api.node_set import NodeSet
from temper.api.plays import PlayHost
from temper.api.problems import UserError, Waiting
from temper.clients.commands import send
from temper.clients.kubernetes import Kube
from temper.clients.names import no_such
from temper.clients.sets import read_members, read_revision, read_set
from temper.rules.fleet.inventory import play_host
from temper.rules.fleet.membership import proposal_digest, to_approve
from temper.rules.fleet.shown import MASK
from temper.state.fleet_record import Proposal, SetFacts
from temper.state.revision import Revision


async def _find(kube: Kube, namespace: str, name: str) -> tuple[NodeSet, SetFacts | None]:
    node_set, facts = await read_set(kube, checked_name(namespace), checked_name(name))
    if node_set is None:
        raise await no_such(kube, NodeSet.KIND, namespace, name)
    return node_set, facts


async def proposal_of(kube: Kube, namespace: str, name: str) -> tuple[NodeSet, Proposal, dict[str, ErasePolicy]]:
    """The set, what awaits approval, and the most that may be erased of each member that is to go."""
    node_set, facts = await _find(kube, namespace, name)
    if facts is None or (proposal := to_approve(facts)) is None:
        raise UserError(f"NodeSet {name} waits for no approval.")
    return node_set, proposal, {member: known.erase for member, known in facts.members.items() if known.erase}


async def approve(kube: Kube, node_set: NodeSet, proposal: Proposal) -> bool:
    taken = await send(kube, node_set, "Approve", proposal_digest(proposal))
    _, facts = await read_set(kube, node_set.namespace, node_set.name)
    left = to_approve(facts) if facts else None
    if taken and left and (proposal.remove or left.recreate):
        raise UserError(f"NodeSet {node_set.name} has changed meanwhile. Run the command again to see how.")
    return taken


async def inventory(kube: Kube, namespace: str, names: list[str], *, secrets: bool) -> tuple[list[PlayHost], list[str]]:
    """The inventory of the named sets, or of all, from their present inputs; and why any set was left out."""
    named = [(await _find(kube, namespace, name))[0] for name in names]
    node_sets = named or await kube.list_all(NodeSet, checked_name(namespace))
    revisions, left_out = {}, []
    for node_set in node_sets:
        try:
            revisions[node_set.name] = await read_revision(kube, node_set, [])
        except Waiting as fault:
            if named:
                raise
            left_out.append(f"NodeSet {node_set.name} is left out. {fault.problem}")
    if not secrets:
        revisions = {name: _masked(revision) for name, revision in revisions.items()}
    return [
        host
        for member in await read_members(kube, namespace)
        if (revision := revisions.get(member.machine.node_set or "")) and (host := play_host(revision, member))
    ], left_out


def _masked(revision: Revision) -> Revision:
    masked = revision.model_copy(deep=True)
    for values in (masked.values, *(member.values for member in masked.members.values())):
        values.update({name: MASK for name, value in values.items() if value in revision.secrets})
    return masked
