"""Stands between Temper's processes and the lab's API server. The tests, the checker and the kubelets bypass it."""

import asyncio
import contextlib
import json
import random
import time
from collections import Counter

from aiohttp import web

from temper.lab.credentials import PROCESSES
from temper.lab.folder import LOOPBACK
from temper.lab.parts import parts_of
from tests.reliability.proxy import Proxy


def _status(code, reason, message):
    return {
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": message,
    }


TOO_MANY = _status(429, "TooManyRequests", "Too many requests, please try again later.")
EXPIRED = {"type": "ERROR", "object": _status(410, "Expired", "too old resource version")}


class Expired(Exception):
    pass


class ApiProxy(Proxy):
    def __init__(self, lab, seed=0):
        super().__init__(lab, lab.folder.plan.ports["kubernetes"])
        self.throttled = 0.0
        """The share of requests that get a 429."""
        self.unanswered = 0.0
        """The share of writes that are carried out, and whose reply is lost."""
        self.watch_delay = 0.0
        """The seconds for which a watch's events are held back, so that every cache is stale."""
        self.counts = Counter()
        self._random, self._watches = random.Random(seed), set()

    def expire_watches(self):
        """Returns how many were open."""

        async def expire():
            for stream in self._watches:
                stream.set_exception(Expired())
            return len(self._watches)

        return self.call(expire())

    async def attend(self, request, body):
        self.counts["requests"] += 1
        if self._random.random() < self.throttled:
            self.counts["429s"] += 1
            return web.json_response(TOO_MANY, status=429, headers={"Retry-After": "1"})
        if request.method != "GET" and self._random.random() < self.unanswered:
            await self.send_unheard(request, body)
            self.counts["lost replies"] += 1
            return None
        if "watch" in request.query:
            return await self.relay(request, body, self._until_expired)
        return await self.relay(request, body)

    async def _until_expired(self, answer):
        if not answer.ok:
            yield await answer.read()
            return
        self._watches.add(answer.content)
        let_through_until = 0.0
        try:
            async for line in answer.content:
                if self.watch_delay and time.monotonic() > let_through_until:
                    self.counts["delayed watches"] += 1
                    await asyncio.sleep(self.watch_delay)
                    let_through_until = time.monotonic() + 0.1  # for what has piled up meanwhile
                yield line
        except Expired:
            self.counts["expired watches"] += 1
            yield json.dumps(EXPIRED).encode() + b"\n"
        finally:
            self._watches.discard(answer.content)


@contextlib.contextmanager
def behind_a_proxy(lab, seed=0):
    """Restarts Temper's processes, which from then on reach Kubernetes only through it."""
    with ApiProxy(lab, seed) as proxy:
        parts = [parts_of(lab.folder)[name] for name in PROCESSES]
        for part in parts:
            part.stop(kill=True)
            file = lab.folder / f"pki/{part.name}.kubeconfig"
            file.write_text(file.read_text().replace(lab.folder.address("kubernetes"), f"{LOOPBACK}:{proxy.port}"))
            part.launch()
        for part in parts:
            part.wait()
        yield proxy
