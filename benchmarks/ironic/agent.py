"""Stands in for Ironic's agent on every server of the rack, and does as little as Ironic accepts."""

import asyncio
import contextlib
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
from aiohttp import web

from benchmarks.ironic.database import Nodes
from temper.api.base import Json
from temper.lab.rack.server import Server

POLL_SECONDS = 0.02
HEARTBEAT_SECONDS = 5
"""How long to wait before repeating a heartbeat that Ironic has not acted on."""
STEPS = {"GenericHardwareManager": [{"interface": "deploy", "step": "write_image", "priority": 0}]}


@dataclass
class _Boot:
    server: Server
    commands: list[Json] = field(default_factory=list)
    heard: asyncio.Event = field(default_factory=asyncio.Event)


class Agents:
    def __init__(self, ironic: aiohttp.ClientSession, nodes: Nodes, own_url: str) -> None:
        self._ironic = ironic
        self._nodes = nodes
        self._own_url = own_url
        self._boots: dict[str, _Boot] = {}
        self._waiting: dict[str, asyncio.Event] = {}

    def routes(self) -> list[web.RouteDef]:
        path = "/agents/{node}/v1/commands/"
        return [web.get(path, self._list_commands), web.post(path, self._obey)]

    async def boot(self, server: Server, iso: Path | None) -> None:
        if iso:
            await self._run(server)
        await asyncio.Future()

    async def keep_watch(self) -> None:
        """Lets each agent call once Ironic waits for it. A real one calls blindly, and loses calls to a locked node."""
        while True:
            for node in self._waiting.keys() & self._nodes.resting_in("wait call-back") if self._waiting else ():
                self._waiting.pop(node).set()
            await asyncio.sleep(POLL_SECONDS)

    async def _until_awaited(self, node: str) -> None:
        self._waiting[node] = asyncio.Event()
        await self._waiting[node].wait()

    async def _run(self, server: Server) -> None:
        node, token = server.system_id, None
        boot = self._boots[node] = _Boot(server)
        while token is None:
            await self._until_awaited(node)
            async with self._ironic.get("/v1/lookup", params={"node_uuid": node}) as found:
                token = (await found.json())["config"]["agent_token"] if found.ok else None
        beat = {"callback_url": f"{self._own_url}/agents/{node}", "agent_token": token, "agent_version": "11.0.0"}
        while True:
            await self._until_awaited(node)
            boot.heard.clear()
            async with self._ironic.post(f"/v1/heartbeat/{node}", json=beat) as answer:
                server.note("heartbeat", status=answer.status)
            if answer.ok:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(boot.heard.wait(), HEARTBEAT_SECONDS)

    async def _list_commands(self, request: web.Request) -> web.Response:
        boot = self._boots[request.match_info["node"]]
        boot.heard.set()
        return web.json_response({"commands": boot.commands})

    async def _obey(self, request: web.Request) -> web.Response:
        boot, command = self._boots[request.match_info["node"]], await request.json()
        name = command["name"].partition(".")[2]
        results: dict[str, Json] = {
            "get_deploy_steps": {"deploy_steps": STEPS, "hardware_manager_version": {"generic_hardware_manager": "1"}},
            "execute_deploy_step": {"deploy_step": command["params"].get("step")},
        }
        if name == "power_off":
            await boot.server.power_off("button")
        done = {"command_name": name, "command_status": "SUCCEEDED", "command_error": None}
        boot.commands.append(done | {"command_result": results.get(name, {})})
        return web.json_response(boot.commands[-1])
