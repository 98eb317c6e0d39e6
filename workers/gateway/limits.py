"""How much one token may ask of the gateway. Never one address: a whole site may be behind one."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from aiohttp import web
from aiohttp.web_protocol import RequestPayloadError

from temper.clients.tokens import Grant

MAX_BODY = 256 * 2**10
BODY_SECONDS = 30
IDLE_SECONDS = 75
MAX_AT_ONCE = 32


@dataclass(frozen=True)
class Rate:
    per_second: float
    burst: int
    refuses: bool = True
    """If not, a request that comes too soon is held back."""


CALLS = Rate(10, 200)
MIRROR_REPORTS = Rate(1 / 60, 10)
"""Its token lasts as long as the machine, and each report that differs is a write."""
TICKETS = Rate(0.5, 10)
"""Of one Host. Anyone who knows its MAC can ask, and each time the API server is read."""
# A BMC reads the ISO in many small ranges, and takes any refusal for a broken disc.
ISO_READS = Rate(200, 2000, refuses=False)


class Throttle:
    def __init__(self, rate: Rate, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate = rate
        self._clock = clock
        self._paid_until: dict[Grant, float] = {}
        self._under_way: Counter[Grant] = Counter()
        self._swept = clock()

    @contextlib.asynccontextmanager
    async def admit(self, grant: Grant) -> AsyncIterator[None]:
        rate, now = self._rate, self._clock()
        if now - self._swept > rate.burst / rate.per_second:
            self._swept, self._paid_until = now, {key: end for key, end in self._paid_until.items() if end > now}
        owed = max(self._paid_until.get(grant, now), now)
        early = owed - now - (rate.burst - 0.5) / rate.per_second
        if self._under_way[grant] >= MAX_AT_ONCE or (early > 0 and rate.refuses):
            raise web.HTTPTooManyRequests(text="this token asks too much", headers={"Retry-After": "1"})
        self._paid_until[grant] = owed + 1 / rate.per_second
        self._under_way[grant] += 1
        try:
            if early > 0:
                await asyncio.sleep(early)
            yield
        finally:
            self._under_way[grant] -= 1
            if not self._under_way[grant]:
                del self._under_way[grant]


async def body_of(request: web.Request) -> bytes:
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return await request.read()
    except TimeoutError:
        # Not 408, which the agent and the first-boot call would take for a final answer.
        raise web.HTTPServiceUnavailable(text="the body came too slowly") from None
    except RequestPayloadError:
        raise web.HTTPBadRequest(text="the body cannot be read") from None
