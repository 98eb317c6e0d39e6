"""The server's processors, memory, GPUs and link speeds, from sysfs and SMBIOS. What cannot be read is left out."""

import contextlib
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from temper.agent.linux.inventory import MAX_TEXT
from temper.agent.linux.sysfs import read

MAX_GPUS = 64  # what the gateway accepts
PROCESSOR, MEMORY_ARRAY, MEMORY_DEVICE = 4, 16, 17  # SMBIOS types
SYSTEM_MEMORY = 3
PCI_NAMES = "lib/udev/hwdb.d/20-pci-vendor-model.hwdb"
VGA, ACCELERATORS = "0x0300", ("0x0302", "0x0380", "0x1200")
GPU_MAKERS = ("10DE", "1002", "8086")
"""NVIDIA, AMD and Intel. Anyone else's VGA device is the BMC's console."""


def describe(root: Path = Path("/")) -> dict[str, Any]:
    table = b""
    with contextlib.suppress(OSError):
        table = (root / "sys/firmware/dmi/tables/DMI").read_bytes()
    cpuinfo = read(root / "proc/cpuinfo")
    named = re.search(r"^model name\s*:(.*)", cpuinfo, re.MULTILINE)  # on Arm there is none
    return {
        "processor": (named[1] if named else processor_in(table)).strip()[:MAX_TEXT],
        "cpus": len(re.findall(r"^processor\s*:", cpuinfo, re.MULTILINE)),
        "mebibytes": mebibytes_in(table),
        "gpus": list(_gpus(root))[:MAX_GPUS],
        "bios": read(root / "sys/class/dmi/id/bios_version")[:MAX_TEXT],
    }


def megabits(nic: str, root: Path = Path("/")) -> int:
    """With no link, a driver gives an error, -1, or -1 as an unsigned number."""
    speed = read(root / "sys/class/net" / nic / "speed")
    return int(speed) if re.fullmatch(r"\d{1,7}", speed) and speed != "65535" else 0


def mebibytes_in(table: bytes) -> int:
    """Of the modules. The kernel's own total lacks what the firmware keeps, and so differs between equal servers."""
    others = {
        fields[2:4]
        for fields, _ in _structures(table, MEMORY_ARRAY)
        if fields[5] != SYSTEM_MEMORY  # flash chips are listed too
    }
    total = 0
    for fields, _ in _structures(table, MEMORY_DEVICE):
        size, extended = struct.unpack_from("<H14xI", fields, 0x0C)
        if size != 0xFFFF and fields[4:6] not in others:  # unknown
            total += extended & 0x7FFFFFFF if size == 0x7FFF else (size & 0x7FFF) // 1024 if size & 0x8000 else size
    return total


def processor_in(table: bytes) -> str:
    for fields, strings in _structures(table, PROCESSOR):
        if 0 < fields[0x10] <= len(strings):
            return strings[fields[0x10] - 1].decode(errors="replace")
    return ""


def _structures(table: bytes, kind: int) -> Iterator[tuple[bytes, list[bytes]]]:
    """Each one's fields and strings. Older firmware writes fewer fields, and the rest then read as zero."""
    at = 0
    while at + 4 <= len(table) and table[at + 1] >= 4 and (end := table.find(b"\0\0", at + table[at + 1])) >= 0:
        if table[at] == kind:
            strings = at + table[at + 1]
            yield table[at:strings].ljust(256, b"\0"), table[strings:end].split(b"\0")
        at = end + 2


def _gpus(root: Path) -> Iterator[dict[str, str]]:
    names = None
    for device in sorted(root.glob("sys/bus/pci/devices/*")):
        kind = read(device / "class")[:6]
        vendor, model = (read(device / part).removeprefix("0x").upper() for part in ("vendor", "device"))
        is_built_in = device.name.startswith("0000:00:02.") and vendor == "8086"
        is_gpu = kind in ACCELERATORS or (kind == VGA and vendor in GPU_MAKERS)
        if is_gpu and not is_built_in and not (device / "physfn").exists():  # a virtual function is part of another
            names = names or read(root / PCI_NAMES)
            yield {
                "vendor": _name(names, f"v0000{vendor}") or vendor.lower(),
                "model": _name(names, f"v0000{vendor}d0000{model}") or model.lower(),
            }


def _name(names: str, key: str) -> str:
    found = re.search(rf"^pci:{re.escape(key)}\*\n \w+=(.*)", names, re.MULTILINE)
    return found[1][:MAX_TEXT] if found else ""
