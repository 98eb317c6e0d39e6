"""The front of each server's BMC: TLS, the counts and the faults. The emulator does the rest."""

import asyncio
import functools
import json
import random
import ssl

import flask
from aiohttp import web

from temper.lab.folder import LOOPBACK
from temper.lab.rack import part_pages
from temper.lab.rack.accounts import ACCOUNTS
from temper.lab.rack.board import MODEL
from temper.lab.rack.board_pages import BoardPages
from temper.lab.rack.controller_pages import ControllerPages
from temper.lab.rack.emulator import LOOP, SERVER
from temper.lab.rack.logins import Logins
from temper.lab.rack.quirks import Quirks
from temper.lab.rack.quirks.base import Answer, Call, refusal
from temper.lab.rack.server import Server

SLOW_SECONDS = 1.5
FLAKY_SHARE = 0.2
CURVE = "prime256v1"
"""Each request is a new handshake, which a larger curve makes several times as costly."""


class Bmc:
    def __init__(self, server: Server, emulator: flask.Flask, delay: float = 0) -> None:
        self._server = server
        self._delay = delay
        self._emulator = emulator
        self._system_path = f"/redfish/v1/Systems/{server.system_id}"
        self._luck = random.Random(server.name)
        self._logins = Logins(server)
        self._board = BoardPages(server, self._system_path)
        self._controller = ControllerPages(server, self._system_path)
        self._quirks = Quirks(self._system_path)

    async def listen(self, tls: ssl.SSLContext) -> asyncio.Server:
        handler = web.Server(self._handle, access_log=None)
        listener = await asyncio.get_running_loop().create_server(handler, LOOPBACK, 0, ssl=tls)
        self._server.bmc_url = f"https://{LOOPBACK}:{listener.sockets[0].getsockname()[1]}{self._system_path}"
        return listener

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        server, content = self._server, await request.read()
        if "bmc-down" in server.faults or server.board.bmc_is_away:
            return _dropped(request)
        server.counts["requests"] += 1
        await server.until_fault("bmc-silent", present=False)
        if delay := SLOW_SECONDS if "bmc-slow" in server.faults else self._delay:
            await asyncio.sleep(delay)
        try:
            call = Call(request.method, request.path.rstrip("/"), request.headers, json.loads(content or "null"))
        except ValueError:
            answer = refusal(400, "Base.1.8.MalformedJSON", "The request is not JSON.")
        else:
            answer = self._logins.answer(call) or await self._serve(call)
            if call.is_reset and answer.ok and "loses-answers" in server.faults:
                return _dropped(request)
            sets_password = call.method == "PATCH" and call.path.startswith(ACCOUNTS)
            if sets_password and answer.ok and "password-answer-lost" in server.faults:
                return _dropped(request)
        if answer.body is None:
            return web.Response(status=answer.status, headers=answer.headers)
        return web.json_response(answer.body, status=answer.status, headers=answer.headers)

    async def _serve(self, call: Call) -> Answer:
        server = self._server
        server.counts["powerCommands"] += call.is_reset
        # A flaky BMC fails half of its failing requests after it has carried them out.
        luck = self._luck.random() if "bmc-flaky" in server.faults else 1
        if luck >= FLAKY_SHARE / 2:
            emulate = functools.partial(self._emulate, asyncio.get_running_loop())
            answer = await asyncio.to_thread(self._quirks.around(emulate, server.faults), call)
            if luck >= FLAKY_SHARE:
                return answer
        server.counts["flakyBefore" if luck < FLAKY_SHARE / 2 else "flakyAfter"] += 1
        return refusal(503, "Base.1.8.GeneralError", "The BMC is busy.")

    def _emulate(self, loop: asyncio.AbstractEventLoop, call: Call) -> Answer:
        server = self._server
        if call.method == "GET" and (page := part_pages.page_at(server, self._system_path, call.path)):
            return Answer(200, page)
        if own := asyncio.run_coroutine_threadsafe(self._answer_for_board(call), loop).result():
            return own
        response = self._emulator.test_client(use_cookies=False).open(
            call.path,
            method=call.method,
            json=call.body,
            environ_base={SERVER: server, LOOP: loop},
            follow_redirects=True,
        )
        answer = Answer(response.status_code, response.get_json(force=True, silent=True))
        # The emulator's templates have no place for these.
        if answer.body and answer.ok and call.path == self._system_path:
            answer.body |= {"UUID": server.uuid, "Model": MODEL, "SerialNumber": f"LAB{server.number:04}"}
            enabled = "Disabled" if server.boot_override == "None" else "Once" if server.boot_once else "Continuous"
            answer.body["Boot"]["BootSourceOverrideEnabled"] = enabled
            if server.ipmi_port:
                answer.body["SerialConsole"] = {"IPMI": {"ServiceEnabled": True, "Port": server.ipmi_port}}
            if "lenovo-recovery-screen" in server.faults:
                answer.body["Manufacturer"] = "Lenovo"
        if answer.body and answer.ok:
            part_pages.complete(server, self._system_path, call.path, answer.body)
        if answer.body and answer.ok and call.path == "/redfish/v1":
            answer.body |= self._logins.links()
        if answer.body and answer.ok:
            self._board.add_to(call.path, answer.body)
        return answer

    async def _answer_for_board(self, call: Call) -> Answer | None:
        """On the loop, where the board's own work runs."""
        return self._board.answer(call) or self._controller.answer(call)


def _dropped(request: web.BaseRequest) -> web.Response:
    if request.transport:
        request.transport.abort()
    return web.Response()
