"""Writes an install to a disk, and erases one. Either may be cut short at any byte and done again."""

from collections.abc import Callable
from typing import Any

from temper.agent import stream
from temper.agent.erase import Depth, erase
from temper.agent.partitions import GPT, SECTOR, partitions, sector_size_of
from temper.agent.platform import Device, Platform
from temper.agent.stamp import FIRST_BOOT_BYTES, MIB, STAMP_BYTES, first_boot_offset, stamp_offset, write_stamp

EFI_SYSTEM = "C12A7328-F81F-11D2-BA4B-00A0C93EC93B"
LINUX_DATA = "0FC63DAF-8483-4772-8E79-3D69D8477DE4"
FIRST_BOOT_NAME = "temper-first-boot"


class Refused(Exception):
    """The order cannot be carried out, now or later."""


def write_install(
    platform: Platform, device: Device, order: dict[str, Any], seed: bytes, read: Callable[[int], bytes]
) -> dict[str, str]:
    """Returns how each disk was erased beforehand."""
    path, install, expected = order["disk"], order["install"], order["image"]
    seed_at = first_boot_offset(device.size)
    if expected["size"] > seed_at:
        raise Refused(
            f"the image needs {expected['size'] // MIB} MiB, and the disk has room for {max(seed_at, 0) // MIB}"
        )
    if len(seed) > FIRST_BOOT_BYTES - STAMP_BYTES:
        raise Refused("the first-boot data is too large")
    blocks = stream.blocks(read, expected["size"], expected["content"])
    _, head = next(blocks, (0, b""))
    if (sector := sector_size_of(head)) != SECTOR:
        raise Refused(f"the image is for sectors of {sector} bytes, not {SECTOR}" if sector else "the image has no GPT")

    write_stamp(device, install, "Writing")  # from here on, whatever the disk holds is known to be this install's
    erased = _erase_all(platform, device, order)
    write_stamp(device, install, "Writing")  # a drive that erased itself has lost it
    reached = len(head)
    for offset, data in blocks:
        device.zero(reached, offset - reached)  # a hole is not sent, but the old content must not show through it
        device.write(offset, data)
        reached = offset + len(data)
    device.zero(reached, expected["size"] - reached)
    device.write(0, head)  # its partition table comes last, so that half an image never boots
    device.write(seed_at, seed)
    device.sync()

    platform.run("sfdisk", "--relocate", "gpt-bak-std", path)
    old_backup = int.from_bytes(head[SECTOR + 32 : SECTOR + 40], "little") * SECTOR
    if 2 * SECTOR < old_backup < reached and device.read(old_backup, len(GPT)) == GPT:
        device.write(old_backup, bytes(SECTOR))  # sfdisk leaves it, for recovery tools to find after an erase
    platform.run("sfdisk", "--disk-id", path, install)
    entry = f"start={seed_at // SECTOR},size={FIRST_BOOT_BYTES // SECTOR},type={LINUX_DATA},name={FIRST_BOOT_NAME}\n"
    platform.run(
        "sfdisk", "--append", "--no-reread", "--no-tell-kernel", "--wipe-partitions", "never", path, stdin=entry
    )
    add_boot_entry(platform, path)
    write_stamp(device, install, "Installed")
    return erased


def add_boot_entry(platform: Platform, path: str) -> None:
    efi = next((each for each in partitions(platform, path) if each.type == EFI_SYSTEM), None)
    if efi is None:
        raise Refused("the image has no EFI system partition")
    platform.add_boot_entry(path, efi.number)


def erase_install(platform: Platform, device: Device, order: dict[str, Any]) -> dict[str, str]:
    """Returns how each disk was erased."""
    if first_boot_offset(device.size) <= 0:
        raise Refused("the disk is too small to be a root disk")
    write_stamp(device, order["install"], "Erasing")
    erased = _erase_all(platform, device, order)
    device.write(stamp_offset(device.size), bytes(STAMP_BYTES))
    device.sync()
    return erased


def _erase_all(platform: Platform, root: Device, order: dict[str, Any]) -> dict[str, str]:
    """The root disk comes last, since its stamp is what allows all this to be done again."""
    erased = {}
    depth: Depth = "secure" if order.get("secure") else "whole" if order.get("whole") else "signatures"
    for path in order.get("others", {}):
        try:
            with platform.open(path) as device:
                erased[path] = erase(platform, device, path, depth)
        except OSError as error:
            raise Refused(f"{path} could not be erased: {error.strerror or error}") from None
    return erased | {order["disk"]: erase(platform, root, order["disk"], depth, spare_stamp=True)}
