"""Whether firmware may be being written. While it may, the server's power is not touched."""

from datetime import datetime, timedelta
from enum import Enum, auto

from temper.api.host import Power
from temper.api.problems import Problem, Reason
from temper.rules.hosts.setup import overtake
from temper.state.bmc_readings import Update, UpdateState
from temper.state.record import HostFacts
from temper.state.setup import Flash

TO_FETCH = timedelta(seconds=30)
TO_WRITE_UNSEEN = timedelta(minutes=10)
"""For a BMC to write a file of which it shows no task, or to come back with its own new version."""
TO_POST = timedelta(minutes=30)
"""For a BMC that does not tell when a POST is over."""
TO_RESTART = timedelta(minutes=30)
AFTER_RESTORE = timedelta(hours=1)
"""For a flash that a restore has lost to end. So long, any task of the BMC's may be that flash."""
MAX_UNFETCHED = 3


class Verdict(Enum):
    WRITING = auto()
    QUIET = auto()
    """The BMC shows no work, but may yet restart, or write in the POST that is under way."""
    STAGED = auto()
    """The server is off, and its next POST does the rest."""
    UNFETCHED = auto()
    FAILED = auto()
    OVER = auto()
    """Whether it took is for the read-back to say."""


BUSY = (Verdict.WRITING, Verdict.QUIET)


def judge(flash: Flash, update: Update, version: str | None, power: Power, now: datetime, *, posted: bool) -> Verdict:
    state, age = update.state, now - flash.since
    if state == UpdateState.WORKING:
        return Verdict.WRITING
    if version == flash.file.version:
        return Verdict.OVER
    if not flash.fetched:
        if age < TO_FETCH and state != UpdateState.FAILED:
            return Verdict.WRITING
        if not (flash.task and state == UpdateState.AWAITS_POST):  # that BMC fetches the file in the POST
            return Verdict.UNFETCHED
    if state == UpdateState.FAILED:
        return Verdict.FAILED
    if state == UpdateState.AWAITS_POST:
        return Verdict.STAGED if power == Power.OFF else Verdict.WRITING
    quiet = now - (flash.quiet_since or now)
    if flash.file.component == "BMC":
        return Verdict.QUIET if quiet < TO_WRITE_UNSEEN else Verdict.OVER
    if power == Power.OFF:
        return Verdict.WRITING if state == UpdateState.UNKNOWN and age < TO_WRITE_UNSEEN else Verdict.STAGED
    return Verdict.OVER if (posted and not flash.stale_post) or quiet >= TO_POST else Verdict.QUIET


def note(facts: HostFacts, seen: Flash, verdict: Verdict, said: str, now: datetime) -> Verdict:
    """Changes `facts`. Returns the verdict, which no longer holds if the file has been fetched since."""
    flash = next((known for known in facts.flashes if known.id == seen.id), None)
    if flash is None:
        return Verdict.OVER
    if flash.fetched != seen.fetched:
        return Verdict.WRITING
    flash.quiet_since = flash.quiet_since or now if verdict == Verdict.QUIET else None
    if verdict in (*BUSY, Verdict.STAGED):
        return verdict
    facts.flashes.remove(flash)  # from now on the gateway refuses its URL
    overtake(facts)
    setup = facts.operation.setup if facts.operation and facts.operation.id == flash.operation else None
    if setup and verdict == Verdict.UNFETCHED:
        setup.unfetched += flash.sent  # crashes, however many, are not the BMC's fault
        if setup.unfetched >= MAX_UNFETCHED:
            said = said or flash.error or ""
            setup.failure = setup.failure or f"The BMC does not fetch {name_of(flash)} from the gateway. {said}"
    elif setup:
        setup.flashed.append(flash.file.component)
        if verdict == Verdict.FAILED:
            setup.failure = setup.failure or f"The flash of {name_of(flash)} failed. {said}"
    return verdict


def name_of(flash: Flash) -> str:
    return f"{flash.file.component} {flash.file.version}"


def under_way(flash: Flash) -> Problem:
    return Problem(
        reason=Reason.FLASHING,
        message=f"The firmware {name_of(flash)} is being written, and the power is left alone until that has ended.",
        remedy="If this lasts, look at the BMC's own list of tasks. Where Temper sees none, as over IPMI, it waits "
        f"up to {TO_POST // timedelta(minutes=1)} minutes.",
    )


def may_have_lost_one(facts: HostFacts, now: datetime) -> bool:
    return facts.restored is not None and now < facts.restored + AFTER_RESTORE


def lost(update: Update, power: Power) -> Problem | None:
    """`update` is what the BMC shows of all its tasks."""
    if update.state != UpdateState.WORKING and (update.state != UpdateState.AWAITS_POST or power == Power.OFF):
        return None
    return Problem(
        reason=Reason.FLASHING,
        message="The Host's Record was restored, and its BMC has an unfinished task, which may be writing firmware.",
        remedy="The power is left alone until that has ended. If this lasts, look at the BMC's own list of tasks.",
    )


def foreign(task: str) -> Problem:
    return Problem(
        reason=Reason.FLASHING,
        message=f"The BMC is updating firmware ({task}), and the power is left alone until that has ended.",
        remedy="If this lasts, look at that task on the BMC, and end it there if it is stuck.",
    )


def excuse(facts: HostFacts, problem: Problem, now: datetime) -> Problem | None:
    """What to say in place of a BMC's failure to answer, while its own flash explains that."""
    own = next((flash for flash in facts.flashes if flash.file.component == "BMC" and flash.fetched), None)
    if own is None or now > own.since + TO_RESTART or problem.reason not in (Reason.BMC_UNREACHABLE, Reason.BMC_ERROR):
        return None
    message = f"The BMC does not answer, as is usual while it takes the firmware {own.file.version}."
    return Problem(reason=Reason.FLASHING, message=message)
