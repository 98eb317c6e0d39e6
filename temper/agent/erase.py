"""The ways to erase a disk. Each may be cut short and done again."""

import errno
import json
import re
import subprocess
import time
import zlib
from typing import Literal

from temper.agent.partitions import partitions
from temper.agent.platform import Device, Platform
from temper.agent.stamp import EDGE, MIB, SAMPLE_BYTES, STAMP_BYTES, first_boot_offset, is_zero, samples, stamp_offset

ATA_PASSWORD = "temper"
"""A drive erases itself only under a password, and forgets it afterwards. It guards nothing."""
PIECE = 1024 * MIB

_EXTENDED = ("5", "f", "85")  # an MBR's types, as sfdisk spells them
_FORMAT_SUPPORTED, _FORMAT_CRYPTO = 1 << 1, 1 << 2  # in OACS, and in FNA
_SANITIZE_ACTIONS = {1 << 0: 4, 1 << 1: 2}  # from a bit of SANICAP to its action: crypto erase, block erase
_SANITIZING, _SANITIZED = 2, (1, 4)


Depth = Literal["signatures", "whole", "secure"]


def erase(platform: Platform, device: Device, path: str, depth: Depth, *, spare_stamp: bool = False) -> str:
    """Returns the method. No drive spares the stamp when it erases itself."""
    spared = stamp_offset(device.size) if spare_stamp else device.size
    if depth == "signatures":
        _clear_signatures(platform, device, path, spared)
        return "Signatures"
    before = _data_on(device)
    method = _have_it_erase_itself(platform, path, depth)
    if method and not before & _data_on(device):  # some firmware reports success, and erases nothing
        # After a crypto erase a drive reads as noise, and the kernel may still have old blocks in its cache.
        for offset in [offset for offset, data in samples(device) if not is_zero(data)]:
            _zero(device, offset, offset + SAMPLE_BYTES, spared)  # so that it is found blank
        _clear_ends(device, spared)
        return method
    for start in range(0, device.size, PIECE):
        _zero(device, start, start + PIECE, spared)
    device.sync()
    if left := [offset for offset, _ in _data_on(device) if not offset <= spared < offset + SAMPLE_BYTES]:
        raise OSError(errno.EIO, f"the disk still holds data at byte {min(left)} after it was overwritten")
    return "Overwrite"


def _data_on(device: Device) -> set[tuple[int, int]]:
    """The offset and checksum of each sample that holds something. Erased flash may read as all ones."""
    return {(offset, zlib.crc32(data)) for offset, data in samples(device) if not is_zero(data) and data.strip(b"\xff")}


def _clear_signatures(platform: Platform, device: Device, path: str, spared: int) -> None:
    for partition in partitions(platform, path):
        if partition.type in _EXTENDED:  # it has no file system, and the list of the logical partitions begins there
            continue
        edge = min(EDGE, partition.size)
        _zero(device, partition.offset, partition.offset + edge, spared)
        _zero(device, partition.offset + partition.size - edge, partition.offset + partition.size, spared)
    device.sync()  # once the table is gone, nobody can find the partitions again
    _clear_ends(device, spared)


def _clear_ends(device: Device, spared: int) -> None:
    """What is cleared at the disk's end includes the whole first-boot partition."""
    _zero(device, max(first_boot_offset(device.size), 0), device.size, spared)
    _zero(device, 0, EDGE, spared)
    device.sync()


def _zero(device: Device, start: int, end: int, spared: int) -> None:
    end = min(end, device.size)
    for low, high in ((start, min(end, spared)), (max(start, spared + STAMP_BYTES), end)):
        if low < high:
            device.zero(low, high - low)


def _have_it_erase_itself(platform: Platform, path: str, depth: Depth) -> str | None:
    """Firmware offers more than it does: a frozen drive, or one behind a RAID controller, refuses."""
    if depth == "whole" and not _is_worth_asking(platform, path):
        return None
    methods = (_nvme_sanitize, _nvme_format) if path.startswith("/dev/nvme") else (_ata_secure_erase,)
    for method in methods:
        try:
            if name := method(platform, path):
                return name
        except (subprocess.CalledProcessError, ValueError, LookupError):
            continue
    return None


def _is_worth_asking(platform: Platform, path: str) -> bool:
    """An NVMe drive may erase all of its namespaces, and the others are disks to be kept.

    A spinning drive is no faster by itself, and a power cut in those hours would leave it locked.
    """
    if drive := re.match(r"/dev/nvme\d+n", path):
        return [disk["path"] for disk in platform.disks() if disk["path"].startswith(drive[0])] == [path]
    return not any(disk["path"] == path and disk.get("rotational") for disk in platform.disks())


def _nvme(platform: Platform, command: str, path: str) -> dict[str, object]:
    return dict(json.loads(platform.run("nvme", command, path, "--output-format=json")))


def _bits(answer: dict[str, object], field: str) -> int:
    return int(str(answer.get(field, 0)))


def _nvme_sanitize(platform: Platform, path: str) -> str | None:
    offered = _bits(_nvme(platform, "id-ctrl", path), "sanicap")
    action = next((action for bit, action in _SANITIZE_ACTIONS.items() if offered & bit), None)
    if action is None:
        return None
    if _sanitize_state(platform, path) != _SANITIZING:  # a drive goes on with one after a power cut
        platform.run("nvme", "sanitize", path, f"--sanact={action}", "--ause")
    while (state := _sanitize_state(platform, path)) == _SANITIZING:
        time.sleep(1)
    return "NVMeSanitize" if state in _SANITIZED else None


def _sanitize_state(platform: Platform, path: str) -> int:
    """From the text, because nvme-cli's JSON has prose in place of this number."""
    log = platform.run("nvme", "sanitize-log", path, "--output-format=normal")
    (status,) = re.findall(r"\(SSTAT\)\s*:\s*(\w+)", log)
    return int(status, 0) & 0b111


def _nvme_format(platform: Platform, path: str) -> str | None:
    controller = _nvme(platform, "id-ctrl", path)
    if not _bits(controller, "oacs") & _FORMAT_SUPPORTED:
        return None
    setting = 2 if _bits(controller, "fna") & _FORMAT_CRYPTO else 1
    platform.run("nvme", "format", path, f"--ses={setting}", "--force")
    return "NVMeFormat"


def _ata_secure_erase(platform: Platform, path: str) -> str | None:
    security = _ata_security(platform, path)
    if "supported" not in security or "frozen" in security:
        return None
    as_user = ("hdparm", "--user-master", "u")
    if "enabled" not in security:  # a power cut in an earlier erase may have left the password set
        platform.run(*as_user, "--security-set-pass", ATA_PASSWORD, path)
    command = "--security-erase-enhanced" if "supported: enhanced erase" in security else "--security-erase"
    try:
        platform.run(*as_user, command, ATA_PASSWORD, path)
    except subprocess.CalledProcessError:
        platform.run(*as_user, "--security-disable", ATA_PASSWORD, path)  # or it would come up locked
        raise
    return None if "enabled" in _ata_security(platform, path) else "ATASecureErase"


def _ata_security(platform: Platform, path: str) -> list[str]:
    """The lines of hdparm's section on security. A state that does not hold begins with "not"."""
    section = re.search(r"^Security:.*\n((?:\t.*\n?)*)", platform.run("hdparm", "-I", path), re.MULTILINE)
    return [" ".join(line.split()) for line in section[1].splitlines()] if section else []
