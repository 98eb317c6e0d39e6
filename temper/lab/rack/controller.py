"""A simulated server's RAID controller. The server's disks follow its volumes."""

import os
import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from temper.agent.stamp import MIB
from temper.api.base import Json
from temper.lab.rack.board import Task

RAID_FAULTS = ("raid-controller", "raid-at-post", "raid-hides-drives", "raid-fails")
DRIVES = (("SSD", 160), ("SSD", 160), ("HDD", 32), ("HDD", 32), ("HDD", 32))
"""Each one's kind, and its size in MiB."""
LEVELS = {"RAID0": (1, 0), "RAID1": (2, 1), "RAID5": (3, 1)}
"""The least number of drives, and how many drives' worth of room goes to redundancy."""


class Refused(Exception):
    pass


@dataclass(frozen=True)
class Drive:
    file: Path
    serial: str
    media: str
    size: int


@dataclass(frozen=True)
class Volume:
    """It lives in the file of its first drive. So, as on a real controller, data outlasts its making and deleting."""

    level: str
    drives: tuple[int, ...]
    size: int
    wwn: str


class Controller:
    def __init__(self, disks: list[Path], faults: Callable[[], Collection[str]], note: Callable[..., None]) -> None:
        """`disks`: the server's own list, to whose end this adds what it shows."""
        self._disks, self._own, self._faults, self._note = disks, list(disks), faults, note
        self.drives: list[Drive] = []
        self.volumes: dict[int, Volume] = {}
        self._staged: tuple[Task, Callable[[], None]] | None = None

    def follow_faults(self, prefix: str) -> None:
        """`prefix` begins each drive's serial. Once it is there, the controller stays."""
        if "raid-controller" in self._faults() and not self.drives:
            for number, (media, mebibytes) in enumerate(DRIVES):
                (file := self._own[0].with_suffix(f".raid{number}")).write_bytes(b"")
                self.drives.append(Drive(file, f"{prefix}R{number}", media, mebibytes * MIB))
        if self.drives:
            self._show()

    def describe(self, disk: Path) -> Json:
        """What the agent learns of one of the disks that it shows."""
        for number, drive in enumerate(self.drives):
            if drive.file == disk:
                wwn = next((volume.wwn for volume in self.volumes.values() if number in volume.drives), None)
                names = {"serial": wwn[-16:], "wwn": f"0x{wwn.lower()}"} if wwn else {"serial": drive.serial}
                return names | {"rotational": drive.media == "HDD"}
        return {}

    def create(self, level: str, drives: list[int], task: Task) -> None:
        if level not in LEVELS or len(drives) < LEVELS[level][0] or (level == "RAID1" and len(drives) > 2):
            raise Refused(f"No {level} volume can be made of {len(drives)} drives.")
        if len(set(drives)) < len(drives) or self._in_use() & set(drives):
            raise Refused("A drive is in a volume already.")
        if len({self.drives[number].media for number in drives}) > 1:
            raise Refused("The drives are not of one kind.")
        size = min(self.drives[number].size for number in drives) * (len(drives) - LEVELS[level][1]) - MIB
        volume = Volume(level, tuple(sorted(drives)), size, f"6{uuid.uuid4().hex[1:].upper()}")
        id_ = min(set(range(len(self.volumes) + 1)) - set(self.volumes))  # a deleted volume's id is used again
        self._carry_out("volume-made", volume, task, lambda: self.volumes.update({id_: volume}))

    def delete(self, id_: int, task: Task) -> None:
        self._carry_out("volume-deleted", self.volumes[id_], task, lambda: self.volumes.__delitem__(id_))

    def post(self) -> None:
        if staged := self._staged:
            self._staged = None
            self._apply(*staged)

    def _carry_out(self, what: str, volume: Volume, task: Task, change: Callable[[], None]) -> None:
        if self._staged:
            raise Refused("The controller has a job that awaits a reset.")
        shown = [self.drives[number].file for number in volume.drives if self.drives[number].file in self._disks]
        has_data = any(file.read_bytes().count(0) < file.stat().st_size for file in shown)
        self._note(what, name=f"{volume.level} of {volume.drives}", foreign=has_data, unseen=not shown)
        if "raid-at-post" in self._faults():
            task.state, task.message, self._staged = "Pending", "The job awaits a reset.", (task, change)
        else:
            self._apply(task, change)

    def _apply(self, task: Task, change: Callable[[], None]) -> None:
        if "raid-fails" in self._faults():
            task.fail("The controller could not complete the job.")
            self._note("volume-failed")
            return
        change()
        self._show()
        task.state, task.message = "Completed", "The job is complete."

    def _in_use(self) -> set[int]:
        return {number for volume in self.volumes.values() for number in volume.drives}

    def _show(self) -> None:
        sizes = {volume.drives[0]: volume.size for volume in self.volumes.values()}
        for number, drive in enumerate(self.drives):
            os.truncate(drive.file, sizes.get(number, drive.size))
        free = set() if "raid-hides-drives" in self._faults() else set(range(len(self.drives))) - self._in_use()
        self._disks[:] = [*self._own, *(self.drives[number].file for number in sorted({*sizes, *free}))]
