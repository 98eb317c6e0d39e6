"""The agent's work on a disk that a BIOS is to boot."""

import contextlib
import itertools
import os
import uuid

import pytest

from temper.agent import mbr
from temper.agent.disks import BIOS_BOOT, Refused
from temper.agent.erase import erase as erase_disk
from temper.agent.partitions import partitions
from temper.agent.stamp import FIRST_BOOT_BYTES, MIB, examine, first_boot_offset
from tests.disk_images import WITH_EFI, is_all_zero, partitioned, with_mbr
from tests.unit.agent.test_agent import INSTALL, Machine, PowerCut, disk, erase, stamp, write  # noqa: F401  (a fixture)
from tests.unit.images.test_image_cache import NOISE

# ruff: noqa: F811

CODE = bytes(range(1, 221)) * 2
FOR_BIOS = f"start=34,size=2014,type={BIOS_BOOT}\n"


def with_gpt(table):
    """Some BIOSes boot only a disk whose protective MBR is marked active."""
    image = partitioned(NOISE, table.replace("\n", "\nfirst-lba: 34\n", 1))
    return CODE + image[440:446] + b"\x80" + image[447:]


IMAGES = {
    "hybrid": lambda: with_gpt(WITH_EFI + FOR_BIOS),
    "no EFI partition": lambda: with_gpt(f"label: gpt\nstart=1MiB,size=1MiB,attrs=LegacyBIOSBootable\n{FOR_BIOS}"),
    "MBR": lambda: CODE + with_mbr()[440:512] + b"core" * 128 * 100 + with_mbr()[101 * 512 :],
    "MBR with logical partitions": lambda: CODE + with_mbr("start=1MiB,size=1MiB\nstart=2MiB,type=5\n")[440:],
}


def by_bios(disk, lasts=float("inf")):
    return Machine(disk, lasts, boot_mode="Legacy")


@pytest.mark.parametrize("kind", IMAGES)
def test_a_write_may_be_cut_short_anywhere_and_keeps_all_that_a_bios_needs(disk, kind):
    image = IMAGES[kind]()
    for lasts in itertools.count(1):
        with contextlib.suppress(PowerCut):
            write(machine := by_bios(disk, lasts), image)
            break
        assert stamp(disk) == ("Writing", INSTALL)
    assert (stamp(disk), machine.boot_entry) == (("Installed", INSTALL), None)
    written = disk.read_bytes()
    assert written[:447] == image[:447]  # the code, the signature, and the first entry's flag
    assert written[34 * 512 : MIB - 512] == image[34 * 512 : MIB - 512]
    assert written[MIB : len(image)] == image[MIB:]
    (before := disk.with_name("image")).write_bytes(image)
    own, found = partitions(Machine(before), str(before)), partitions(Machine(disk), str(disk))
    (seed,) = [partition for partition in found if partition not in own]
    assert len(found) == len(own) + 1
    assert (seed.size, written[seed.offset : seed.offset + 8]) == (FIRST_BOOT_BYTES, b"a secret")
    erase(by_bios(disk))
    assert is_all_zero(disk.read_bytes())


def test_the_stamp_under_an_mbr_outlasts_a_root_that_grows(disk):
    write(machine := by_bios(disk), with_mbr())
    machine.run("sfdisk", "--no-reread", "--no-tell-kernel", "-N", "1", str(disk), stdin=",+\n")
    dump = machine.run("sfdisk", "--dump", str(disk))
    machine.run("sfdisk", "--no-reread", "--no-tell-kernel", "--force", str(disk), stdin=dump)  # as growpart does
    root, seed = partitions(machine, str(disk))
    assert root.offset + root.size == seed.offset
    assert (stamp(disk), examine(machine)["partitions"]) == (("Installed", INSTALL), ["1234abcd-01", "1234abcd-02"])


OTHER_INSTALLERS = {
    "writes the same image": lambda machine: machine.write(0, with_mbr()),
    "makes a new MBR": lambda machine: machine.run("sfdisk", "--no-tell-kernel", machine.path, stdin="label: dos\n,\n"),
    "makes a GPT": lambda machine: machine.run("sfdisk", "--no-tell-kernel", machine.path, stdin="label: gpt\n,\n"),
    "copies another install's start": lambda machine: machine.write(
        0, mbr.with_install(with_mbr(), str(uuid.uuid4()), first_boot_offset(machine.size), FIRST_BOOT_BYTES)
    ),
}


@pytest.mark.parametrize("what", OTHER_INSTALLERS)
def test_a_stamp_under_an_mbr_that_outlived_its_install_counts_for_nothing(disk, what):
    write(machine := by_bios(disk), with_mbr())
    OTHER_INSTALLERS[what](machine)
    assert stamp(disk) == ("Unknown", None)


@pytest.mark.parametrize(
    ("mode", "size", "table", "says"),
    [
        ("UEFI", 64 * MIB, ",,,*\n", "no GPT"),
        ("Legacy", 2**41 + 2 * MIB, ",,,*\n", "over 2 TiB"),
        ("Legacy", 64 * MIB, "size=1MiB\n" * 4, "no free entry"),
    ],
)
def test_an_mbr_that_cannot_be_made_safe_is_refused_before_any_write(disk, mode, size, table, says):
    os.truncate(disk, size)
    with pytest.raises(Refused, match=says):
        write(Machine(disk, lasts=0, boot_mode=mode), with_mbr(table))


def test_an_erase_of_signatures_that_is_cut_short_still_finds_the_logical_partitions(disk):
    table = "label: dos\nstart=5MiB,size=24MiB,type=5\nstart=6MiB,size=9MiB\nstart=16MiB,size=9MiB\n"
    for lasts in itertools.count(1):
        disk.write_bytes(b"old data" * (5 * MIB))
        (machine := by_bios(disk)).run("sfdisk", "--no-reread", "--no-tell-kernel", str(disk), stdin=table)
        with contextlib.suppress(PowerCut):
            erase_disk(cut_short := by_bios(disk, lasts), cut_short, str(disk), "signatures")
            break
        erase_disk(machine, machine, str(disk), "signatures")
        assert [any(machine.read(at * MIB, 512)) for at in (6, 14, 16, 24)] == [False] * 4
    assert lasts > 6
