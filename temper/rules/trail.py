"""The audit trail: what was asked of an object and done to it, kept in its Record when Temporal has forgotten."""

from datetime import datetime, timedelta

from temper.api.base import Object
from temper.api.problems import one_line
from temper.api.signatures import signatures_on
from temper.state.operation import Operation
from temper.state.record import Entry, Facts, HostFacts

ENTRIES_KEPT = 50
MAX_ENTRY = 600
DELETED = "Deleted it."
ATTACHED = "Attached to the console."
DELETION_FOLLOWS_WITHIN = timedelta(minutes=1)


def add(facts: Facts, entry: Entry) -> None:
    facts.trail = [*facts.trail, entry.model_copy(update={"what": one_line(entry.what)[:MAX_ENTRY]})][-ENTRIES_KEPT:]


def add_ending(server: HostFacts, operation: Operation, outcome: str, now: datetime) -> None:
    machine = server.claim.machine if server.claim else None
    add(server, Entry(time=now, by=operation.asked_by, what=f"{operation.type}: {outcome}", machine=machine))


def add_attachment(server: HostFacts, user: str, now: datetime) -> None:
    """Of one user's run of them the first and the last stay, or the right to attach would be one to empty the trail."""
    if [(entry.by, entry.what) for entry in server.trail[-2:]] == [(user, ATTACHED)] * 2:
        server.trail = server.trail[:-1]
    add(server, Entry(time=now, by=user, what=ATTACHED, machine=server.claim.machine if server.claim else None))


def unnoted(obj: Object, facts: Facts | None, now: datetime) -> list[Entry]:
    """The commands whose signatures are still on the object, and not in its trail."""
    noted = {entry.signature for entry in facts.trail} if facts else set()
    return [
        Entry(time=min(signature.time, now), by=signature.by, what=signature.what, signature=signature.key)
        for signature in signatures_on(obj)
        if signature.key not in noted
    ]


def deleted_by(obj: Object, facts: Facts, now: datetime) -> str | None:
    """Known only if a command of Temper's made the deletion."""
    deleted = obj.metadata.deletion_timestamp
    signed = (entry for entry in (*facts.trail, *unnoted(obj, facts, now)) if entry.signature and entry.what == DELETED)
    return next((entry.by for entry in signed if deleted and abs(deleted - entry.time) < DELETION_FOLLOWS_WITHIN), None)
