"""What has become of a change of a volume that the BMC was sent, or may have been."""

from datetime import datetime, timedelta
from enum import Enum, auto

from temper.state.bmc_readings import UpdateState
from temper.state.operation import Operation
from temper.state.raid import RaidWork, Sent

TO_ARRIVE = timedelta(seconds=30)
"""For a request whose answer was lost to show, as a task or by its effect."""
TO_SHOW = timedelta(minutes=2)
"""For a BMC to learn from its controller what that has done."""


class Verdict(Enum):
    WORKING = auto()
    QUIET = auto()
    LOST = auto()
    """It has had no effect, and is sent again."""
    NEEDS_POST = auto()
    IN_EFFECT = auto()
    FAILED = auto()


def judge(
    sent: Sent, task: UpdateState, boot_id: str, now: datetime, *, in_effect: bool, at_post: bool, is_last_try: bool
) -> Verdict:
    """`boot_id`: of the agent that runs now. A request that got an error has as long to show as an accepted one."""
    has_posted = boot_id != sent.boot_id
    if task == UpdateState.WORKING:
        return Verdict.WORKING
    if in_effect:
        return Verdict.IN_EFFECT
    if task == UpdateState.FAILED:
        return Verdict.FAILED
    if not (sent.accepted or sent.error):
        return Verdict.LOST if now >= sent.since + TO_ARRIVE else Verdict.WORKING
    if at_post and not has_posted:
        return Verdict.NEEDS_POST
    if now < (sent.quiet_since or now) + TO_SHOW:
        return Verdict.QUIET
    # Some controllers wait for a POST, and do not say so.
    if not has_posted:
        return Verdict.NEEDS_POST
    return Verdict.FAILED if sent.accepted or is_last_try else Verdict.LOST


def note(work: RaidWork, verdict: Verdict, boot_id: str, now: datetime) -> None:
    """Changes `work`."""
    assert work.sent
    work.sent.quiet_since = work.sent.quiet_since or now if verdict == Verdict.QUIET else None
    if verdict == Verdict.IN_EFFECT:
        work.made += 1
    is_unseen = verdict == Verdict.IN_EFFECT and not work.remaining and boot_id == work.sent.boot_id
    if verdict == Verdict.NEEDS_POST or is_unseen:  # a running kernel need not notice a new volume
        work.stale_boot = boot_id
    if verdict == Verdict.LOST and work.sent.error:
        work.resent.append(work.made)
    if verdict in (Verdict.IN_EFFECT, Verdict.LOST):
        work.sent = None


def extra_boots(operation: Operation) -> int:
    return len(operation.raid.changes or []) + len(operation.raid.resent) if operation.raid else 0


def doubt(operation: Operation) -> None:
    """Changes `operation`, after a restore or on a new board. A reinstall that was to leave RAID alone still does."""
    if operation.displaced:  # it may come back
        doubt(operation.displaced)
    work = operation.raid
    _withdraw_erase(operation)
    may_change = operation.installs and (operation.traits.follows_profile or (work and not work.done))
    operation.raid = RaidWork(doubted=True) if may_change else None


def retry(operation: Operation) -> None:
    """Changes `operation`. A first install takes the profile as it is now, and a reinstall what was approved."""
    work = operation.raid
    if work is None or work.done:
        return
    if work.approved is None:
        _withdraw_erase(operation)
        operation.raid = RaidWork(doubted=work.doubted)
    else:
        work.sent, work.resent = None, []


def _withdraw_erase(operation: Operation) -> None:
    """An order must not outlive the work that gave it. The agent reports afresh."""
    if operation.raid and operation.raid.erasing:
        operation.agent = operation.order = operation.result = None
