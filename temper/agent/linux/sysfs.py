"""Reads what the kernel says of a device."""

import contextlib
from pathlib import Path


def read(attribute: Path) -> str:
    with contextlib.suppress(OSError):  # the device has just gone, or has no such thing
        return attribute.read_text(errors="replace").strip()
    return ""
