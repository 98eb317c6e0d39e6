"""Quirks of real BMCs, as faults. docs/bmc-quirks.md describes each."""

import functools
from collections import Counter, defaultdict
from collections.abc import Collection

from temper.lab.rack.quirks import boot, identity, media, power
from temper.lab.rack.quirks.base import Answer, Call, Handler, Inner, Quirk

# The innermost first.
_ALL: tuple[Quirk, ...] = (*identity.QUIRKS, *media.QUIRKS, *boot.QUIRKS, *power.QUIRKS)
QUIRKS = {quirk.__name__.replace("_", "-"): quirk for quirk in _ALL}


class Quirks:
    """Wraps one BMC's handler in its active quirks, and keeps their state."""

    def __init__(self, system: str) -> None:
        self._system = system
        self._memories: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def around(self, handler: Handler, faults: Collection[str]) -> Handler:
        present = {name: quirk for name, quirk in QUIRKS.items() if name in faults}
        for name, quirk in (identity.vendors_of(faults) | present).items():
            handler = functools.partial(_through, quirk, Inner(handler, self._system, self._memories[name]))
        return handler


def _through(quirk: Quirk, inner: Inner, call: Call) -> Answer:
    return quirk(call, inner)
