"""The invariant checker. It holds Temper to its promises by what shows from outside, and uses none of its code."""

from tests.invariants import budgets, endings, flashes, leaks, openness, ownership, powered_off, unasked, volumes
from tests.invariants.asks import asks_in
from tests.invariants.observations import Breach, History


def check_invariants(observations) -> list[Breach]:
    history = History(observations)
    asks = asks_in(history)
    deeds = unasked.match(history, asks)
    found = [
        *unasked.breaches(history, deeds),
        *powered_off.breaches(history, asks, deeds),
        *flashes.breaches(history, asks, deeds),
        *volumes.breaches(history, deeds),
        *budgets.breaches(history, asks, deeds),
        *ownership.shared(history),
        *ownership.released_early(history),
        *openness.secrets_shown(history),
        *leaks.markers_read(history),
        *openness.unexplained_waits(history),
        *endings.left_behind(history),
        *endings.unfinished(history),
    ]
    return list(dict.fromkeys(found))
