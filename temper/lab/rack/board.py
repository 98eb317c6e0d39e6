"""A simulated server's BIOS settings and firmware, and what a POST or a flash does to them."""

import asyncio
import re
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

import aiohttp

from temper.api.base import Json

MODEL = "Temper lab server"
POST_SECONDS = 0.5
FLASH_SECONDS = 3.0
BMC_AWAY_SECONDS = 5.0
HEAD_BYTES = 2**16
BOARD_FAULTS = ("flash-fails", "flash-hangs", "flash-at-once", "ignores-settings")
_SWITCH: Json = {"Type": "Enumeration", "Value": [{"ValueName": "Enabled"}, {"ValueName": "Disabled"}]}
REGISTRY: dict[str, Json] = {
    "ProcVirtualization": _SWITCH | {"DefaultValue": "Disabled"},
    "LogicalProc": _SWITCH | {"DefaultValue": "Enabled"},
    "SriovGlobalEnable": _SWITCH | {"DefaultValue": "Disabled"},
    "AcPwrRcvryUserDelay": {"Type": "Integer", "LowerBound": 60, "UpperBound": 600, "DefaultValue": 60},
    "AssetTag": {"Type": "String", "MinLength": 0, "MaxLength": 63, "DefaultValue": ""},
    "SystemModelName": {"Type": "String", "ReadOnly": True, "Immutable": True, "DefaultValue": MODEL},
}
COMPONENTS = ("BIOS", "BMC", "NIC")


class BadFile(Exception):
    pass


def read_firmware(head: bytes, name: str, target: str | None = None) -> tuple[str, str]:
    """The component and the version that a file is for. docs/lab.md has the rules."""
    text = head.decode(errors="replace")

    def given(key: str) -> str | None:
        found = re.search(rf"""\b{key}["']?[ \t]*[:=][ \t]*["']?([^"',;}}\r\n]+)""", text, re.IGNORECASE)
        return found[1].strip() if found else None

    def first(pattern: str) -> str | None:
        places = (name,) if "\ufffd" in text else (text, name)  # random bytes may spell anything
        return next((found[0] for place in places if (found := re.search(pattern, place, re.IGNORECASE))), None)

    if (model := given("model")) and model.lower() not in MODEL.lower():
        raise BadFile(f"The file is for the model {model}, and this is a {MODEL}.")
    component = (
        given("component") or target or first(rf"(?<![a-z])({'|'.join(COMPONENTS)})(?![a-z])") or "BIOS"
    ).split()
    if component[0].upper() not in COMPONENTS:
        raise BadFile(f"This server has no component {component[0]}.")
    if not (version := given("version") or first(r"\d+(\.\d+)+")):
        raise BadFile("The file names no version.")
    return component[0].upper(), version.split()[0]


@dataclass
class Task:
    state: str = "Running"
    message: str = "The file is being fetched."
    component: str = ""
    version: str = ""
    request: Json | None = None
    """The Payload of one that is no update."""

    def fail(self, message: str) -> None:
        self.state, self.message = "Exception", message


class Board:
    def __init__(self, faults: Callable[[], Collection[str]], note: Callable[..., None]) -> None:
        self._faults = faults
        self._note = note
        self.bios: Json = {name: entry["DefaultValue"] for name, entry in REGISTRY.items()}
        self.pending: Json = {}
        self.secure_boot = self.secure_boot_next = False
        self.firmware = dict.fromkeys(COMPONENTS, "1.0.0")
        self.tasks: dict[str, Task] = {}
        self.has_posted = False
        self._written: dict[str, str] = {}
        self._updates: set[asyncio.Task[None]] = set()
        self._numbered = 0
        self._bmc_back_at = 0.0

    @property
    def bmc_is_away(self) -> bool:
        return time.monotonic() < self._bmc_back_at

    async def post(self) -> None:
        staged = [task for task in self.tasks.values() if task.state == "Pending" and task.component]
        if staged or self._written or self.pending or self.secure_boot != self.secure_boot_next:
            await asyncio.sleep(POST_SECONDS)
            for task in staged:
                await self._flash(task)
            self.firmware |= self._written
            if "ignores-settings" not in self._faults():
                self.bios, self.secure_boot = self.bios | self.pending, self.secure_boot_next
            self._written, self.pending, self.secure_boot_next = {}, {}, self.secure_boot
        self.has_posted = True

    def lose_power(self) -> None:
        self.has_posted = False
        for task in self.tasks.values():
            if task.state == "Running" and task.component:
                task.fail("The power was cut during the flash.")
                self._note("flash-failed", component=task.component)

    def update(self, url: str, target: str | None, *, at_post: bool) -> str:
        """Returns the id of its task."""
        task = Task()
        self._updates.add(running := asyncio.ensure_future(self._update(task, url, target, at_post)))
        running.add_done_callback(self._updates.discard)
        return self.add(task)

    def add(self, task: Task) -> str:
        self._numbered += 1
        self.tasks[str(self._numbered)] = task
        return str(self._numbered)

    async def _update(self, task: Task, url: str, target: str | None, at_post: bool) -> None:
        try:
            name = unquote(urlsplit(url).path.rpartition("/")[2])
            task.component, task.version = read_firmware(await _head_of(url), name, target)
        except (aiohttp.ClientError, TimeoutError):
            return task.fail(f"The file {url} could not be fetched.")
        except BadFile as error:
            return task.fail(str(error))
        self._note("fetched", component=task.component, version=task.version)
        if at_post and task.component != "BMC":
            task.state, task.message = "Pending", "The update awaits a reset."
            return None
        return await self._flash(task)

    async def _flash(self, task: Task) -> None:
        task.state, task.message = "Running", f"{task.component} is being written."
        self._note("flash", component=task.component, version=task.version)
        await asyncio.sleep(FLASH_SECONDS)
        while "flash-hangs" in self._faults() and task.state == "Running":  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        if task.state != "Running":
            return
        if "flash-fails" in self._faults():
            task.fail(f"{task.component} could not be verified after it was written.")
            self._note("flash-failed", component=task.component)
            return
        task.state, task.message = "Completed", "The update is complete."
        self._note("flashed", component=task.component, version=task.version)
        if task.component == "BMC":  # it restarts, and forgets the tasks that have ended
            self.firmware["BMC"], self._bmc_back_at = task.version, time.monotonic() + BMC_AWAY_SECONDS
            self.tasks = {id_: other for id_, other in self.tasks.items() if other.state in ("Pending", "Running")}
        else:
            self._written[task.component] = task.version


async def _head_of(url: str) -> bytes:
    """Like most BMCs, it checks no certificate."""
    head = b""
    async with aiohttp.ClientSession(raise_for_status=True) as session, session.get(url, ssl=False) as response:
        async for chunk in response.content.iter_any():
            head += chunk[: HEAD_BYTES - len(head)]
    return head
