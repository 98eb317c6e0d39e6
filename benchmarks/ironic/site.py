"""Ironic and a rack, started in a folder and driven from there."""

import contextlib
import http.client
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rich.console import Console

from benchmarks.ironic import api, database, environment, settings
from benchmarks.meter import Meter
from temper.api.base import Json
from temper.api.problems import UserError
from temper.lab import credentials, images, tools
from temper.lab.folder import Folder
from temper.lab.lab import Lab
from temper.lab.processes import Process

HERE = Path(__file__).parent
CLIENTS = 8
POLL_SECONDS = 0.05
PATIENCE = 3600
STOCK_POWER_SYNC_SECONDS = 120


class Site:
    def __init__(self, folder: Folder, processes: list[Process]) -> None:
        self._folder = folder
        self._processes = processes
        self._nodes: list[Json] = json.loads((folder / api.NODES).read_text())

    def meter(self) -> Meter:
        return Meter({process.name: [found.pid] for process in self._processes if (found := process.find())})

    def rack_count(self, what: str) -> int:
        return sum(server[what] for server in Lab(self._folder).servers())

    def enrol(self) -> None:
        def create(node: Json) -> None:
            api.call(self._folder, "POST", "nodes", {key: value for key, value in node.items() if key != "address"})
            api.call(self._folder, "POST", "ports", {"node_uuid": node["uuid"], "address": node["address"]})
            self._send(node, "manage")

        self._take_all("manageable", create)
        self._take_all("available", lambda node: self._send(node, "provide"))

    def deploy(self) -> None:
        patch = [{"op": "add", "path": "/instance_info", "value": api.instance_info(self._folder)}]

        def start(node: Json) -> None:
            api.call(self._folder, "PATCH", f"nodes/{node['uuid']}", patch)
            self._send(node, "active")

        self._take_all("active", start)

    def _send(self, node: Json, target: str) -> None:
        api.call(self._folder, "PUT", f"nodes/{node['uuid']}/states/provision", {"target": target})

    def _take_all(self, state: str, start: Callable[[Json], None]) -> None:
        deadline = time.monotonic() + PATIENCE
        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(start, self._nodes))
        with contextlib.closing(database.Nodes(self._folder)) as nodes:
            while len(nodes.resting_in(state)) < len(self._nodes):
                faults = nodes.errors() + [
                    f"{process.name} has ended" for process in self._processes if not process.find()
                ]
                if faults or time.monotonic() > deadline:
                    cause = faults[0] if faults else "it takes too long"
                    raise UserError(f"Ironic's nodes did not become {state}: {cause} (see {self._folder / 'logs'}).")
                time.sleep(POLL_SECONDS)


@contextlib.contextmanager
def site(root: Path, servers: int, power_sync_seconds: int = STOCK_POWER_SYNC_SECONDS) -> Iterator[Site]:
    folder = Folder(root.absolute())
    launcher = [str(environment.python()), "-I", str(HERE / "launcher.py")]
    tools.fetch(Console())
    folder.start_afresh(servers, 1, instant=True)
    credentials.create(folder)
    images.build(folder, tiny=True)
    configuration = f"--config-file={settings.write(folder, power_sync_seconds)}"
    schema = subprocess.run([*launcher, "dbsync", configuration, "create_schema"], capture_output=True, text=True)
    if schema.returncode:
        raise UserError(f"Ironic could not create its database: {schema.stderr}")
    database.turn_on_wal(folder)

    control = Process(folder, "control", [*launcher, "singleprocess", configuration])
    (folder / "data/rack").mkdir()
    variables = {"PYTHONPATH": str(HERE.parents[1]), "TMPDIR": str(folder / "data/rack"), "PYTHONWARNINGS": "ignore"}
    rack = Process(folder, "rack", [sys.executable, "-m", "benchmarks.ironic.rack", str(folder.root)], variables)
    with contextlib.ExitStack() as running:
        for process in (rack, control):
            running.callback(process.stop, kill=True)
            process.start()
        rack.wait_until(lambda: _has_any(Lab(folder).servers))
        control.wait_until(lambda: _has_any(lambda: api.call(folder, "GET", "drivers")["drivers"]))
        yield Site(folder, [rack, control])
        if control.has_logged("Got server side error"):
            raise UserError(f"A BMC's error has held Ironic up, so this run is unfair to it (see {folder / 'logs'}).")


def _has_any(ask: Callable[[], list[Json]]) -> bool:
    try:
        return bool(ask())
    except (OSError, http.client.HTTPException, UserError):
        return False
