"""Which worker may try a login at a Host's console. They take turns, so that each sees the last one's refusal."""

from datetime import datetime, timedelta

from temper.state.console import ConsoleTurn
from temper.state.record import HostFacts

TO_BEGIN = timedelta(seconds=20)
TO_END = timedelta(seconds=60)
"""The difference is for the slowest login, and for the write that notes its refusal."""


def may_log_in(facts: HostFacts, worker: str, now: datetime) -> bool:
    turn = facts.console_turn
    return turn is not None and turn.worker == worker and now < turn.since + TO_BEGIN


def offer(facts: HostFacts, worker: str, now: datetime) -> None:
    """Changes `facts`, unless another worker's login may be under way."""
    turn = facts.console_turn
    if turn is None or turn.worker == worker or now >= turn.since + TO_END:
        facts.console_turn = ConsoleTurn(worker=worker, since=now)


def give_up(facts: HostFacts, worker: str) -> None:
    """Changes `facts`."""
    if facts.console_turn and facts.console_turn.worker == worker:
        facts.console_turn = None
