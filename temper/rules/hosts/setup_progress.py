"""When an operation stops waiting for its changes: to be taken by the BMC, and to come into effect."""

from datetime import datetime, timedelta

from temper.api.problems import Problem
from temper.state.setup import Changes, Setup

AFTER_POST = timedelta(seconds=20)
"""A BMC learns the new settings from the BIOS, and may take a moment."""
TO_HAND_OVER = timedelta(minutes=15)
TICK = timedelta(seconds=30)
LONGEST_TICK = timedelta(minutes=2)
"""Attempts come more often. In a longer gap Temper was down, which must fail no machine."""


def note_stall(setup: Setup, problem: Problem, now: datetime) -> None:
    """Changes `setup`, which fails once errors have kept its machine off for too long."""
    gap = now - (setup.stalled_at or now)
    if setup.stalled_at is None or gap >= TICK:
        setup.stalled_at, setup.stalled = now, setup.stalled + min(gap, LONGEST_TICK).total_seconds()
    if setup.stalled >= TO_HAND_OVER.total_seconds():
        minutes = TO_HAND_OVER // timedelta(minutes=1)
        setup.failure = (
            setup.failure or f"The BMC could not be given the changes in {minutes} minutes. {problem.message}"
        )


def note_boot(setup: Setup, now: datetime, *, is_on: bool, posted: bool, bmc_says_posted: bool) -> None:
    """Changes `setup`. A BMC that shows a POST as not over has let go of the last boot."""
    setup.stale_post &= bmc_says_posted or not is_on
    setup.started = setup.started or now if is_on else None
    setup.posted = setup.posted or now if is_on and posted else None


def is_conclusive(setup: Setup, now: datetime, *, differs: bool, must_post: bool, patience: timedelta | None) -> bool:
    """Whether what the BMC shows now is the outcome.

    `patience` is for a POST whose end nothing may ever tell, and is half of the time for the boot.
    """
    if setup.started is None or (must_post and setup.posted is None):
        return False
    if setup.posted and now >= setup.posted + AFTER_POST:
        return True
    untold = (now - setup.started) / patience if patience and setup.posted is None else 0
    if differs:  # a slow POST gets nearly all of the boot's time, at whose end the failure would be JoinTimeout
        return setup.failure is not None or untold >= 1.8
    # A new version may show before the POST does, in which that firmware resets a setting.
    may_be_reset = setup.changes and setup.changes.firmware and setup.changes.kept
    return not may_be_reset or untold >= 1


def for_new_board(setup: Setup | None) -> Setup | None:
    """The changes were checked against the old board, so they go: not even a retry may send them."""
    if setup is None or setup.changes is None or setup.confirmed:
        return setup
    failure = "The server was replaced, and the new one is not given the changes that were chosen for the old."
    return Setup(changes=Changes(), handed_over=True, failure=failure, read_back=True)
