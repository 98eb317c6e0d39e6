"""A Machine that replaces another gets the server that the other leaves, with its data disks.

Cluster API does not say which Machine replaces which. So every new Machine of a deployment, or of a control plane,
waits while one of its own is leaving a server that would fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from temper.api.base import PAUSED
from temper.api.machine_class import ErasePolicy
from temper.api.problems import Polling, Reason, Waiting
from temper.rules.hosts import data_disks
from temper.rules.hosts.choice import Candidate, Demand, choose_host, objection
from temper.rules.hosts.identity import namespace_flag
from temper.rules.hosts.registration import released

PATIENCE = timedelta(minutes=30)
"""A drain may be waiting for the new Node, and a dead BMC never answers. So only an erase is waited out."""


@dataclass(frozen=True)
class Departure:
    """A machine that is being deleted, or whose Machine is."""

    candidate: Candidate
    since: datetime
    erase: ErasePolicy
    draining: str | None = None
    """Its Machine, while the deletion is still in Cluster API's hands."""


def held_by_siblings(demand: Demand, pool: Sequence[Candidate]) -> list[Candidate]:
    """The Hosts of its owner's other machines that this machine could have after them."""
    owner = data_disks.owner_of(demand.machine)
    if owner.kind != "Cluster":
        return []
    return [
        candidate
        for candidate in pool
        if candidate.facts
        and candidate.facts.claim
        and data_disks.may_inherit(owner, candidate.facts.claim.owner)
        and demand.machine.spec.host in (None, candidate.host.name)
        and objection(demand, _once_free(candidate)) is None
    ]


def _once_free(candidate: Candidate) -> Candidate:
    """A pause only puts the release off."""
    assert candidate.facts
    host = candidate.host.model_copy(update={"metadata": candidate.host.metadata.model_copy()})
    host.metadata.annotations = {key: value for key, value in host.metadata.annotations.items() if key != PAUSED}
    return replace(candidate, host=host, facts=released(candidate.facts))


def may_leave_data(candidate: Candidate) -> bool:
    facts = candidate.facts
    assert facts
    disks = facts.hardware.disks if facts.hardware and facts.hardware.inspected else None
    roots = facts.install.disk_count if facts.install else 1
    return data_disks.left_by(facts) is not None and (disks is None or len(disks) > roots)


def choose_as_successor(
    demand: Demand, pool: list[Candidate], departures: Sequence[Departure], earlier_choice: str | None, now: datetime
) -> Candidate:
    """`departures` are from among `held_by_siblings`. For any other kind of machine this is `choose_host`."""
    awaited = [departure for departure in departures if _is_worth_waiting_for(departure, now)]
    first = min(awaited, key=lambda departure: (departure.since, departure.candidate.host.name), default=None)
    try:
        chosen = choose_host(demand, pool, earlier_choice)
    except Waiting as nothing_fits:
        if first:
            raise _awaiting(first) from None
        if not departures and data_disks.owner_of(demand.machine).part and held_by_siblings(demand, pool):
            problem = nothing_fits.problem
            surge = "In a rolling update, set maxSurge to 0: the old Machine then goes first, and leaves its server."
            raise Waiting(problem.reason, problem.message, f"{problem.remedy} {surge}") from None
        raise
    if first and not data_disks.holds_data_of(demand.machine, chosen.facts):
        raise _awaiting(first)
    return chosen


def _is_worth_waiting_for(departure: Departure, now: datetime) -> bool:
    keeps_data = departure.erase in ("None", "RootDisk") and may_leave_data(departure.candidate)
    return keeps_data and (_is_being_erased(departure) or now < departure.since + PATIENCE)


def _is_being_erased(departure: Departure) -> bool:
    operation = departure.candidate.facts.operation if departure.candidate.facts else None
    return bool(operation and operation.traits.deletes_machine and operation.order and not operation.failure)


def _awaiting(departure: Departure) -> Polling:
    host, facts = departure.candidate.host, departure.candidate.facts
    assert facts
    assert facts.claim
    other, deadline = facts.claim.machine, f"{departure.since + PATIENCE:%H:%M} UTC"
    look = (
        f"kubectl describe machines.cluster.x-k8s.io {departure.draining}"
        if departure.draining
        else f"temper why {other}"
    )
    otherwise = "If the erase fails" if _is_being_erased(departure) else f"If its erase has not begun by {deadline}"
    return Polling(
        Reason.AWAITING_PREDECESSOR,
        f"Waiting for Host {host.name}, whose data disks machine {other} is leaving.",
        f"`{look}{namespace_flag(host)}` shows how far that deletion is. "
        f"{otherwise}, this machine takes any Host that fits, and the data stays where it is.",
    )
