"""The versions that a workflow has heard of. Its steps may run on any worker, whose cache must catch up with them."""

from weakref import WeakKeyDictionary

from temporalio import workflow

from temper.state.versions import Versions, learn

MEMO = "seen"

_OF_RUN: WeakKeyDictionary[object, Versions] = WeakKeyDictionary()


def seen() -> Versions:
    """At first, those that its parent had heard of."""
    run = workflow.instance()
    if run not in _OF_RUN:
        _OF_RUN[run] = dict(workflow.memo_value(MEMO, {}))
    return _OF_RUN[run]


def hear_of(news: Versions | None) -> None:
    learn(seen(), news or {})
