"""Says how fresh the reads of the running task must be. Unless it says otherwise, the API server answers them."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TypeVar

from temper.api.base import Kind, Object
from temper.clients.kubernetes import Conflict
from temper.state.versions import Versions

V = TypeVar("V")


@dataclass(frozen=True)
class Freshness:
    seen: Versions = field(default_factory=dict)
    """The cache answers only once it has caught up with these. Each object that is read or written raises them."""
    cached: bool = False
    afresh: frozenset[Kind] = frozenset()
    """The kinds that are read from the API server all the same."""
    written: set[tuple[str, str]] = field(default_factory=set)
    """The namespace and name of each Record that was changed, which shows that it was not stale."""


class MayBeStale(Exception):
    """What was read from the cache is not good enough to act on."""


_FRESHNESS: ContextVar[Freshness | None] = ContextVar("freshness", default=None)


def freshness() -> Freshness:
    return _FRESHNESS.get() or Freshness()


@contextlib.contextmanager
def _under(wanted: Freshness) -> Iterator[None]:
    token = _FRESHNESS.set(wanted)
    try:
        yield
    finally:
        _FRESHNESS.reset(token)


def having_seen(seen: Versions) -> contextlib.AbstractContextManager[None]:
    return _under(Freshness(seen))


def from_cache() -> contextlib.AbstractContextManager[None]:
    return _under(replace(freshness(), cached=True))


def afresh(*models: type[Object]) -> contextlib.AbstractContextManager[None]:
    """Has the API server answer for these kinds, or for all if none is given."""
    outer = freshness()
    kinds = outer.afresh | {model.KIND for model in models}
    return _under(replace(outer, afresh=kinds) if models else replace(outer, cached=False))


def require_fresh() -> None:
    """Call it before whatever a stale read must not cause. `cached_first` then starts over."""
    if freshness().cached:
        raise MayBeStale


async def cached_first(attempt: Callable[[], Awaitable[V]], *doubted: type[Exception]) -> V:
    """Tries with the cache. If a write loses its race, or a `doubted` error comes, tries with fresh reads."""
    with contextlib.suppress(MayBeStale, Conflict, *doubted), from_cache():
        return await attempt()
    return await attempt()
