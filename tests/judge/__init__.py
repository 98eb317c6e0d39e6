"""Holds Temper to its seven promises, by what can be seen from outside. It uses none of Temper's code."""

from tests.judge import budgets, endings, leaks, openness, ownership, unasked
from tests.judge.asks import asks_in
from tests.judge.observations import Breach, History


def judge(observations) -> list[Breach]:
    history = History(observations)
    deeds = unasked.match(history, asks_in(history))
    found = [
        *unasked.breaches(history, deeds),
        *budgets.breaches(history, deeds),
        *ownership.shared(history),
        *ownership.released_early(history),
        *openness.secrets_shown(history),
        *leaks.markers_read(history),
        *openness.unexplained_waits(history),
        *endings.left_behind(history),
        *endings.unfinished(history),
    ]
    return list(dict.fromkeys(found))
