"""An image that cannot boot is refused by the gateway, before any server is touched."""

import io
import os
import random

import pycdlib
import pytest

from temper.api.problems import Blocked
from tests.disk_images import MIB, WITH_EFI, partitioned, with_efi_files
from tests.unit.images.test_image_cache import NOISE, published
from workers.gateway.bootable import Unsupported, check_bootable


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def iso():
    disc, saved = pycdlib.PyCdlib(), io.BytesIO()
    disc.new()
    disc.write_fp(saved)
    return partitioned(saved.getvalue() + NOISE[: 4 * MIB])


UNBOOTABLE = {
    "is an HTML or XML page": lambda: b"\n<!DOCTYPE html><html>Sign in</html>",
    "has no GPT. ": lambda: b"",
    "has no GPT, but at most an MBR": lambda: partitioned(NOISE, "label: dos\ntype=ef\n"),
    "has no EFI system partition": lambda: partitioned(NOISE, "label: gpt\ntype=linux\n"),
    "is for sectors of 4096 bytes": lambda: NOISE[:512].ljust(4096, b"\0") + NOISE[512:],
    "has a damaged GPT": lambda: flipped(NOISE, 512 + 60),
    "damaged GPT": lambda: flipped(NOISE, 1024 + 60),
    "no protective MBR": lambda: bytes(512) + NOISE[512:],
    "no free entry": lambda: partitioned(NOISE, WITH_EFI.replace("\n", "\ntable-length: 1\n", 1)),
    "with no file system": lambda: partitioned(bytes(4 * MIB)),
    "is cut short": lambda: NOISE[: 2 * MIB - 512],
    "is an ISO": iso,
}


@pytest.mark.parametrize("says", UNBOOTABLE)
def test_an_image_that_cannot_boot_is_refused_with_the_cause(tmp_path, says):
    with pytest.raises(Blocked, match=says) as raised:
        published(tmp_path, UNBOOTABLE[says]())
    assert raised.value.problem.reason == "ImageUnsupported"


FATS = pytest.mark.parametrize("fat", [(2,), (20, "-c", "1"), (40, "-F", "-c", "1")], ids=["12", "16", "32"])


@FATS
@pytest.mark.parametrize(
    "loader", ["EFI/BOOT/BOOTX64.EFI", "efi/systemd/systemd-bootx64.efi", "EFI/a vendor/grubx64.efi"]
)
def test_a_loader_is_found_in_each_kind_of_fat(tmp_path, fat, loader):
    crowd = [f"{loader.rpartition('/')[0]}/{number} with a long name" for number in range(40)]  # several clusters
    disk = with_efi_files(tmp_path, [*crowd[:20], loader, *crowd[20:]], *fat)
    assert published(tmp_path, disk)[0] == disk


@FATS
@pytest.mark.parametrize("file", ["EFI/BOOT/BOOTAA64.EFI", "BOOTX64.EFI"])
def test_an_image_with_no_loader_for_these_servers_is_refused(tmp_path, fat, file):
    with pytest.raises(Blocked, match="no boot loader for x86-64"):
        published(tmp_path, with_efi_files(tmp_path, [file], *fat))


def test_a_damaged_fat_is_taken_or_refused_and_never_a_crash(tmp_path):
    disk, luck = with_efi_files(tmp_path, ["EFI/BOOT/BOOTX64.EFI"], 2), random.Random(0)
    (file := tmp_path / "disk").write_bytes(disk)
    refusals = 0
    with file.open("r+b", buffering=0) as opened:
        for _ in range(300):
            os.pwrite(opened.fileno(), disk[MIB : MIB + 512], MIB)
            os.pwrite(opened.fileno(), luck.randbytes(4), MIB + luck.randrange(11, 48))
            try:
                check_bootable(file, len(disk))
            except Unsupported:
                refusals += 1
    assert 0 < refusals < 300
