"""The sushy-tools Redfish emulator, with a driver for the rack's servers."""

import asyncio
import contextlib
import copy
import logging
from collections import UserDict
from pathlib import Path
from typing import Any

import flask
import requests
from sushy_tools import error
from sushy_tools.emulator import main as sushy_emulator
from sushy_tools.emulator import memoize
from sushy_tools.emulator.resources.systems import fakedriver
from sushy_tools.emulator.resources.systems.base import AbstractSystemsDriver

from temper.lab.rack.server import CPUS, Server

SERVER = "temper.lab.server"
LOOP = "temper.lab.loop"
"""Keys in a request's WSGI environment. Each BMC sees only the server that it belongs to."""


class Memory(UserDict[Any, Any]):
    """In place of the emulator's database, which it opens anew for each value. Like that, it gives out copies."""

    def __getitem__(self, key: Any) -> Any:
        return copy.deepcopy(super().__getitem__(key))

    def make_permanent(self, *_: Any) -> None:
        """The rack's state ends with its process."""


def create_app(state: Path) -> flask.Flask:
    memoize.PersistentDict = Memory
    fakedriver.FakeDriver = Driver  # it has no other way to take a driver
    app: flask.Flask = sushy_emulator.app
    app.config.update(SUSHY_EMULATOR_FAKE_DRIVER=True, SUSHY_EMULATOR_STATE_DIR=str(state))
    for lazy in ("systems", "managers", "indicators", "vmedia"):  # not safe to set up from two threads
        getattr(app, lazy)
    app.logger.addFilter(_without_needless_traceback)
    return app


def _without_needless_traceback(record: logging.LogRecord) -> bool:
    """A BMC that cannot fetch an ISO says so in its answer. That is no fault of the rack's."""
    if record.exc_info and isinstance(record.exc_info[1], requests.RequestException | error.FishyError):
        record.exc_info = None
    return True


def _server(identity: str | None = None) -> Server:
    server: Server = flask.request.environ[SERVER]
    if identity not in (None, server.system_id):
        raise error.NotFound
    return server


class Driver(AbstractSystemsDriver):  # type: ignore[misc]
    driver = "<temper lab>"

    @classmethod
    def initialize(cls, *_: Any) -> type["Driver"]:
        return cls

    @property
    def systems(self) -> list[str]:
        return [_server().system_id]

    def uuid(self, identity: str) -> str:
        return _server(identity).system_id

    def name(self, identity: str) -> str:
        return _server(identity).name

    def get_total_cpus(self, identity: str) -> int:
        return CPUS

    def get_total_memory(self, identity: str) -> int:
        return _server(identity).memory_gib

    def get_nics(self, identity: str) -> list[dict[str, str]]:
        return [{"id": "1", "mac": _server(identity).mac}]

    def get_power_state(self, identity: str) -> str:
        return _server(identity).power

    def set_power_state(self, identity: str, state: str) -> None:
        server = _server(identity)
        off, on = server.power_off, server.power_on
        presses = {"On": [on], "ForceOn": [on], "ForceOff": [off]}
        presses |= {"GracefulShutdown": [] if "ignores-shutdown" in server.faults else [off]}
        presses |= {"ForceRestart": [off, on], "GracefulRestart": [off, on]}
        if state not in presses:
            raise error.BadRequest(f"Cannot reset by {state}")
        server.counts["shutdowns"] += state == "GracefulShutdown"
        for press in presses[state]:
            asyncio.run_coroutine_threadsafe(press(), flask.request.environ[LOOP]).result()

    def get_boot_mode(self, identity: str) -> str:
        return _server(identity).boot_mode

    def set_boot_mode(self, identity: str, boot_mode: str) -> None:
        _server(identity).boot_mode = boot_mode

    def get_boot_device(self, identity: str) -> str:
        return _server(identity).boot_override

    def set_boot_device(self, identity: str, boot_source: str) -> None:
        server = _server(identity)
        server.boot_override = boot_source
        enabled = flask.request.json["Boot"].get("BootSourceOverrideEnabled")  # the emulator drops it
        if enabled:
            server.boot_once = enabled == "Once"
        if enabled == "Disabled":
            server.boot_override = "None"

    def set_boot_image(self, identity: str, device: str, boot_image: str | None = None, **_: Any) -> None:
        server = _server(identity)
        if device == "Cd":
            if server.media:
                with contextlib.suppress(OSError):
                    server.media.parent.rmdir()  # the emulator removes its download, but not the folder
            server.media = Path(boot_image) if boot_image else None
