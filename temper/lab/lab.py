"""Starts, stops and drives one lab."""

import contextlib
import http.client
import json
import shutil
from typing import Any
from urllib.parse import quote

from filelock import FileLock, Timeout
from rich.console import Console

from temper.api.base import Json
from temper.api.problems import UserError
from temper.lab import credentials, images, tools
from temper.lab.folder import BmcProtocol, Delays, Folder
from temper.lab.parts import page_of, parts_of
from temper.lab.vm import artifacts


class Lab:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    @property
    def is_up(self) -> bool:
        parts = parts_of(self.folder).values() if self.folder.exists else ()
        return any(process.find() for part in parts for process in part.processes)

    @property
    def ui_url(self) -> str:
        return f"http://{self.folder.address('temporal-ui')}"

    def up(
        self,
        console: Console,
        servers: int,
        workers: int = 1,
        *,
        vm: bool = False,
        instant: bool = False,
        delays: Delays | None = None,
        kubernetes: str = tools.NEWEST_KUBERNETES,
        bmc: BmcProtocol = "redfish",
    ) -> None:
        if vm and bmc == "ipmi":
            raise UserError("Virtual servers cannot boot from the lab's network. Leave out --vm or --bmc ipmi.")
        self.folder.root.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.folder / "lab.lock", blocking=False):
                if self.is_up:
                    raise UserError(f"A lab is up in {self.folder.root}. Run `temper lab down`, or set TEMPER_LAB_DIR.")
                tools.fetch(console)
                tools.fetch_kubernetes(kubernetes, console)
                built = artifacts.fetch(console) if vm else None
                self.folder.start_afresh(
                    servers, workers, vm=vm, instant=instant, delays=delays, kubernetes=kubernetes, bmc=bmc
                )
                if built:
                    artifacts.publish(self.folder, *built)
                else:
                    images.build(self.folder, tiny=instant)
                with contextlib.ExitStack() as on_failure:
                    on_failure.callback(self.down)
                    self._start_all()
                    on_failure.pop_all()
        except Timeout:
            raise UserError(f"Another command is starting a lab in {self.folder.root}. Wait for it.") from None

    def _start_all(self) -> None:
        credentials.create(self.folder)
        for name in ("kubectl", "temporal"):
            (self.folder / f"bin/{name}").symlink_to(tools.program(name))
        parts = list(parts_of(self.folder).values())
        for wave in (parts[:4], parts[4:]):
            for part in wave:
                part.launch()
            for part in wave:
                part.wait()

    def down(self) -> None:
        """Logs and disks stay, until the next `up`."""
        page_of(self.folder).stop(kill=True)
        for part in reversed(parts_of(self.folder).values()):
            part.stop(kill=True)

    def stop(self, name: str, *, kill: bool = False, wipe: bool = False) -> None:
        part = parts_of(self.folder)[name]
        part.stop(kill=kill)
        if wipe and part.data.exists():
            shutil.rmtree(part.data)

    def start(self, name: str) -> None:
        parts = parts_of(self.folder)
        if not parts["rack"].running:
            raise self._not_up()
        if not parts[name].running:
            parts[name].launch()
            parts[name].wait()

    def start_page(self) -> str:
        """Starts `temper ui`, and returns the address that it has printed."""
        page = page_of(self.folder, self.environment())
        page.start()
        page.wait_until(lambda: page.has_logged("Ctrl-C"))
        return next(word for word in page.logged().split() if word.startswith("http://"))

    def environment(self) -> dict[str, str]:
        return {
            "KUBECONFIG": str(self.folder / "kubeconfig"),
            "TEMPORAL_ADDRESS": self.folder.address("temporal"),
            "TEMPER_TEMPORAL_UI": self.ui_url,
        }

    def servers(self) -> list[Json]:
        return list(self._ask_rack("GET", "/servers"))

    def server(self, name: str) -> Json:
        accounts = self._ask_rack("GET", f"/servers?name={quote(name, safe='')}")
        return dict(next(account for account in accounts if account["name"] == name))

    def rack_log(self) -> list[Json]:
        """What has been done to the servers, oldest first."""
        return list(self._ask_rack("GET", "/log"))

    def power(self, server: str, state: str) -> None:
        self._ask_rack("PUT", f"/servers/{quote(server, safe='')}/power/{state}")

    def fault(self, server: str, name: str, *, clear: bool = False) -> None:
        self._ask_rack("DELETE" if clear else "PUT", f"/servers/{quote(server, safe='')}/faults/{quote(name, safe='')}")

    def _ask_rack(self, method: str, path: str) -> Any:
        with contextlib.closing(http.client.HTTPConnection(self.folder.address("rack"), timeout=60)) as connection:
            try:
                connection.request(method, path)
                response = connection.getresponse()
                body = response.read().decode()
            except (OSError, http.client.HTTPException):
                raise self._not_up() from None
        if response.status != 200:
            raise UserError(body)
        return json.loads(body)

    def _not_up(self) -> UserError:
        return UserError(f"The lab in {self.folder.root} is not up. Run `temper lab up`.")
