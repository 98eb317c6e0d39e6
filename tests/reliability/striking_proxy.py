"""Stands on the gateway's port. Since the gateway keeps nothing, its death is a cut connection to all who call it."""

import asyncio
import contextlib
import random
import re
from collections import Counter, defaultdict

import aiohttp

from temper.clients.tokens import Purpose, Signer, hint_at
from temper.lab.folder import free_ports
from temper.lab.parts import parts_of
from tests.reliability.proxy import Proxy


def move_gateway(lab):
    """Frees its port for a proxy. Returns the part, and its new port."""
    gateway, (port,) = parts_of(lab.folder)["gateway"], free_ports(1)
    gateway.stop(kill=True)
    gateway.processes[0].command.append(f"--listen-port={port}")
    gateway.launch()
    gateway.wait()
    return gateway, port


class StrikingProxy(Proxy):
    """A namespace's name is its fault, which the first call of each route in each operation meets."""

    def __init__(self, lab, target, namespaces):
        super().__init__(lab, target, lab.folder.plan.ports["gateway"])
        self._signer = Signer((lab.folder / "pki/signing.key").read_bytes())
        self._hinted = {hint_at(name, server["name"]): name for name in namespaces for server in lab.servers()}
        self.struck = defaultdict(set)
        """For each fault, the routes that have met it."""
        self._retried, self._late = {}, []

    def until_all_have_arrived(self):
        async def wait():
            for retried in self._retried.values():
                retried.set()
            await asyncio.gather(*self._late)

        self.call(wait())

    async def attend(self, request, body):
        in_path = re.fullmatch(r"/v1/boot/(.+)/temper.iso", request.path)
        token = in_path[1] if in_path else request.headers.get("Authorization", "").removeprefix("Bearer ")
        grant = self._signer.verify(token, Purpose.AGENT) or self._signer.verify(token, Purpose.FIRST_BOOT)
        route = f"{request.method} {request.path.replace(token, '{token}')}"
        if grant is None:  # a worker's call, which names no machine
            return await self.relay(request, body)
        if retried := self._retried.get((grant, route)):
            try:
                return await self.relay(request, body)
            finally:
                retried.set()
        self._retried[grant, route] = retried = asyncio.Event()
        fault = grant.namespace or self._hinted[grant.host]
        self.struck[fault].add(route)
        match fault:
            case "none":
                return await self.relay(request, body)
            case "after":
                await self.send_unheard(request, body)
            case "midway":
                await self.relay(request, body, _first_half)
            case "late":
                self._late.append(asyncio.create_task(self._deliver(request, body, retried)))
        return None

    async def _deliver(self, request, body, retried):
        await retried.wait()
        with contextlib.suppress(aiohttp.ClientError):
            await self.send_unheard(request, body)


class CuttingProxy(Proxy):
    """Cuts a share of all calls, the workers' too."""

    def __init__(self, lab, target, seed):
        super().__init__(lab, target, lab.folder.plan.ports["gateway"])
        self.share, self.counts, self._random = 0.0, Counter(), random.Random(seed)

    async def attend(self, request, body):
        if self._random.random() >= self.share:
            return await self.relay(request, body)
        fault = self._random.choice(("before", "midway", "after"))
        if fault == "after":
            await self.send_unheard(request, body)
        elif fault == "midway" and not (await self.relay(request, body, _first_half)).content_length:
            return None  # an empty answer has arrived whole
        self.counts[fault] += 1
        return None


async def _first_half(answer):
    content = await answer.read()
    yield content[: len(content) // 2]
    await asyncio.sleep(0)  # lets it reach the socket
