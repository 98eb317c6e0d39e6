"""The agent's work on a disk, with the real sfdisk, cut short at every point."""

import contextlib
import io
import itertools
import os
import subprocess
import uuid
from pathlib import Path

import pytest
from rich.console import Console

from temper.agent import stream
from temper.agent.disks import Refused
from temper.agent.layouts.one_disk import OneDisk
from temper.agent.link import OutOfStep
from temper.agent.orders import carry_out
from temper.agent.partitions import partitions
from temper.agent.stamp import MIB, examine, stamp_offset
from temper.lab import images, tools
from temper.lab.folder import Folder
from tests.disk_images import ON_A_FILE, is_all_zero

INSTALL = str(uuid.uuid4())


class PowerCut(BaseException):
    pass


class Machine:
    """A platform with one disk, whose power lasts for so many writes and programs."""

    architecture = "amd64"

    def __init__(self, path, lasts=float("inf"), boot_mode="UEFI"):
        self.boot_mode, self.boot_entry = boot_mode, None
        self.path, self.size, self.lasts = str(path), path.stat().st_size, lasts

    def _spend(self):
        self.lasts -= 1
        if self.lasts < 0:
            raise PowerCut

    def open(self, path):
        return contextlib.nullcontext(self)

    def read(self, offset, length):
        with Path(self.path).open("rb") as file:
            return os.pread(file.fileno(), length, offset)

    def write(self, offset, data):
        self._spend()
        with Path(self.path).open("r+b") as file:
            os.pwrite(file.fileno(), data, offset)

    def zero(self, offset, length):
        if length:
            self.write(offset, bytes(length))

    def disks(self):
        return [{"path": self.path}]

    def sync(self):
        pass

    def run(self, *command, stdin=""):
        self._spend()
        if command[0] == "hdparm":
            return ""
        arguments = [tools.program(command[0]), ON_A_FILE, *command[1:]]
        return subprocess.run(arguments, input=stdin, capture_output=True, text=True, check=True).stdout

    def inventory(self):
        return {}

    def set_boot_entries(self, partitions):
        self._spend()
        (self.boot_entry,) = partitions.values()


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    tools.fetch(Console())
    folder = Folder(tmp_path_factory.mktemp("image"))
    (folder / "images").mkdir()
    images.build(folder)
    content = bytearray((folder / "images/lab.raw").read_bytes())
    content[4 * MIB : 14 * MIB] = bytes(10 * MIB)  # a hole, over which the old data must not survive
    return bytes(content)


@pytest.fixture
def disk(tmp_path):
    (tmp_path / "disk").write_bytes(b"old data" * (5 * MIB) + bytes(512))  # not a whole number of MiB
    return tmp_path / "disk"


def write(machine, image, arrives=None):
    def streamed(content):
        digest, offsets = stream.Digest(), range(0, len(content), MIB)
        return b"".join(stream.frames(((at, content[at : at + MIB]) for at in offsets), digest)), str(digest)

    sent, digest = streamed(image)
    order = {"disk": machine.path, "install": INSTALL, "image": {"size": len(image), "content": digest}}
    OneDisk(machine, machine, order).write(b"a secret", io.BytesIO(streamed(arrives)[0] if arrives else sent).read)


def erase(machine):
    OneDisk(machine, machine, {"disk": machine.path, "install": INSTALL, "whole": True}).erase()


def stamp(disk):
    content = examine(Machine(disk))
    return content["state"], content.get("install")


def test_a_write_cut_short_anywhere_is_known_for_this_install_s_own_and_can_be_repeated(disk, image):
    for lasts in itertools.count(1):
        machine = Machine(disk, lasts)
        with contextlib.suppress(PowerCut):
            write(machine, image)
            break
        assert stamp(disk) == ("Writing", INSTALL)
    assert lasts > 10
    assert (stamp(disk), machine.boot_entry) == (("Installed", INSTALL), 1)
    found = partitions(Machine(disk), str(disk))
    assert machine.read(MIB, 14 * MIB) == image[MIB : 15 * MIB]
    assert machine.read(found[2].offset, 8) == b"a secret"


def test_an_erase_cut_short_anywhere_can_be_repeated(disk, image):
    write(Machine(disk), image)
    for lasts in itertools.count(1):
        with contextlib.suppress(PowerCut):
            erase(Machine(disk, lasts))
            break
        assert stamp(disk) == ("Erasing", INSTALL)
    assert lasts > 3
    assert stamp(disk) == ("Blank", None)
    assert is_all_zero(disk.read_bytes())


@pytest.mark.parametrize(
    ("unfit", "says"), [(lambda image: image * 2, "needs 32 MiB"), (lambda image: image[9:], "GPT")]
)
def test_an_unfit_image_is_refused_before_the_old_content_is_touched(disk, image, unfit, says):
    before = disk.read_bytes()
    with pytest.raises(Refused, match=says):
        write(Machine(disk), unfit(image))
    assert disk.read_bytes() == before


def test_an_image_that_arrives_damaged_gets_no_partition_table(disk, image):
    with pytest.raises(stream.Damaged):
        write(Machine(disk), image, arrives=image[:-1] + b"x")
    assert stamp(disk) == ("Writing", INSTALL)
    assert partitions(Machine(disk), str(disk)) == []


def test_a_stamp_that_outlived_its_install_counts_for_nothing(disk, image):
    write(Machine(disk), image)
    Machine(disk).write(0, image)  # as another installer would
    assert stamp(disk) == ("Unknown", None)


def test_a_stamp_of_a_newer_format_is_unknown_content(disk, image):
    write(machine := Machine(disk), image)
    offset = stamp_offset(machine.size)
    machine.write(offset, machine.read(offset, 4096).replace(b'"format": 1', b'"format": 2'))
    assert stamp(disk) == ("Unknown", None)


def test_an_order_is_not_carried_out_on_a_disk_that_changed_since_the_report(disk):
    machine = Machine(disk)
    order = {"action": "Erase", "disk": str(disk), "install": INSTALL, "expect": examine(machine)["fingerprint"]}
    machine.write(0, b"new data")
    before = disk.read_bytes()
    with pytest.raises(OutOfStep):
        carry_out(machine, None, order)
    assert disk.read_bytes() == before
