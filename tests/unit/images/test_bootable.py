"""An image that cannot boot is refused by the gateway, before any server is touched."""

import io
import json
import os
import random

import pycdlib
import pytest

from temper.agent.disks import BIOS_BOOT
from temper.api.problems import Blocked
from temper.api.reports import CachedImage
from tests.disk_images import MIB, WITH_EFI, partitioned, with_boot_code, with_efi_files, with_mbr
from tests.unit.images.test_image_cache import NOISE, image_of, ok, origin, published, with_cache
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
    "has no GPT or MBR. ": lambda: b"",
    "has an MBR where UEFI needs a GPT": lambda: with_mbr("type=ef\n"),
    "has no boot loader for a BIOS": lambda: bytes(440) + with_mbr()[440:],
    "no free entry in its MBR": lambda: with_mbr("start=1MiB,size=1MiB,bootable\n" + "size=1MiB\n" * 3),
    "must start at 1 MiB": lambda: with_mbr("start=63,bootable\n"),
    "uses sector 2047": lambda: flipped(with_mbr(), MIB - 1),
    "cut short: it has 1572864": lambda: with_mbr()[: 3 * MIB // 2],
    "has a protective MBR, and no GPT": lambda: flipped(NOISE, 512),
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
@pytest.mark.parametrize("file", ["EFI/BOOT/BOOTRISCV64.EFI", "BOOTX64.EFI"])
def test_an_image_with_no_loader_for_these_servers_is_refused(tmp_path, fat, file):
    with pytest.raises(Blocked, match=r"no boot loader for UEFI.* BIOS either"):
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


def described(folder, content):
    with origin(lambda _: ok(content)) as url:
        return with_cache(folder, lambda cache: cache.cache(image_of(f"{url}/image", content)))


FOR_BIOS = f"start=2MiB,size=1MiB,type={BIOS_BOOT}\n"
UEFI, BIOS, ARM = "amd64/UEFI", "amd64/Legacy", "arm64/UEFI"
KINDS = {
    "hybrid": (lambda _: with_boot_code(partitioned(NOISE, WITH_EFI + FOR_BIOS), 4096), [UEFI, BIOS]),
    "no EFI partition": (lambda _: with_boot_code(partitioned(NOISE, f"label: gpt\n{FOR_BIOS}"), 4096), [BIOS]),
    "syslinux": (lambda _: with_boot_code(partitioned(NOISE, "label: gpt\nattrs=LegacyBIOSBootable\n")), [BIOS]),
    "a tool's boot code": (lambda _: with_boot_code(NOISE), [UEFI]),
    "no boot code": (lambda _: partitioned(NOISE, WITH_EFI + FOR_BIOS), [UEFI]),
    "GRUB that was never set up": (lambda _: with_boot_code(NOISE, 1), [UEFI]),
    "GRUB that leads outside": (lambda _: with_boot_code(NOISE, 2**64 - 1), [UEFI]),
    "GRUB that leads to zeros": (
        lambda _: with_boot_code(partitioned(NOISE[: 2 * MIB] + bytes(2 * MIB), WITH_EFI + FOR_BIOS), 4096),
        [UEFI],
    ),
    "MBR with an active partition": (lambda _: with_mbr(), [BIOS]),
    "MBR with GRUB": (lambda _: with_boot_code(flipped(with_mbr("type=83\n"), 512), 1), [BIOS]),
    "Arm": (lambda folder: with_efi_files(folder, ["EFI/debian/shimaa64.efi"], 2), [ARM]),
    "both": (lambda folder: with_efi_files(folder, ["EFI/BOOT/BOOTAA64.EFI", "EFI/BOOT/BOOTX64.EFI"], 2), [UEFI, ARM]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_gateway_finds_out_where_an_image_boots(tmp_path, kind):
    make, platforms = KINDS[kind]
    image = described(tmp_path, make(tmp_path))
    assert (image.boots_on, image.table) == (platforms, "MBR" if "MBR" in kind else "GPT")


def test_an_image_with_an_mbr_is_known_by_the_ids_that_linux_gives_its_partitions(tmp_path):
    assert described(tmp_path, with_mbr()).partitions == ["1234abcd-01"]


def test_what_an_earlier_release_cached_boots_where_that_release_checked():
    image = CachedImage.model_validate({"url": "u", "digest": "d", "size": 1, "content": "c"})
    assert (image.boots_on, image.table) == ([UEFI], "GPT")


@pytest.mark.parametrize("kind", ["hybrid", "both", "GRUB that leads to zeros", "GRUB that leads outside"])
def test_an_image_that_an_earlier_release_cached_is_examined_anew_without_its_origin(tmp_path, kind):
    make, platforms = KINDS[kind]
    content = make(tmp_path)
    image = described(tmp_path, content)
    (description,) = tmp_path.glob("cache/*/bootable.json")
    earlier = json.loads(description.read_text())
    del earlier["bootsOn"], earlier["table"]
    description.write_text(json.dumps(earlier))
    again = with_cache(tmp_path, lambda cache: cache.cache(image_of(image.url, content)))
    assert (again, again.boots_on) == (image, platforms)

    os.truncate(description.with_name("stream"), 100)  # the agent will find that out
    assert with_cache(tmp_path, lambda cache: cache.cache(image_of(image.url, content))).boots_on == [UEFI]
