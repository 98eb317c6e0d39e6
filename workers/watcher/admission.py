"""Lets new Hosts and machines in a few at a time.

Started all at once, a thousand would make Temporal's queues so long that their tasks time out there, and other work
waits behind them. One that waits for anything but Temper itself makes room, so slow servers hold nobody up.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable

from temper.state.work import Ref

ROOM = {"Host": 24, "MetalMachine": 6, "TemperMachine": 6}
"""In each namespace. A Host's way in includes a visit to its BMC."""
LONGEST_STAY = 30


class AdmissionLimiter:
    def __init__(self, call: Callable[[Ref], None]) -> None:
        """`call` is given each waiting object as it is admitted."""
        self._call = call
        self._inside: defaultdict[tuple[str, str], dict[Ref, asyncio.TimerHandle]] = defaultdict(dict)
        self._queue: defaultdict[tuple[str, str], dict[Ref, None]] = defaultdict(dict)

    def admits(self, ref: Ref) -> bool:
        inside = self._inside[ref.kind, ref.namespace]
        if ref not in inside and len(inside) < ROOM[ref.kind]:
            inside[ref] = asyncio.get_running_loop().call_later(LONGEST_STAY, self.let_go, ref)
        elif ref not in inside:
            self._queue[ref.kind, ref.namespace][ref] = None
        return ref in inside

    def let_go(self, ref: Ref) -> None:
        inside, queue = self._inside[ref.kind, ref.namespace], self._queue[ref.kind, ref.namespace]
        queue.pop(ref, None)
        if stay := inside.pop(ref, None):
            stay.cancel()
            if following := next(iter(queue), None):
                del queue[following]
                self.admits(following)
                self._call(following)
