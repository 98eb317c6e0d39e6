"""Looks into an image's file systems, to tell before any write what it cannot be used for."""

import struct
from collections.abc import Callable
from pathlib import Path

from temper.agent.stream import reader
from temper.api.problems import one_line
from temper.api.reports import ImageObstacles
from workers.gateway.bootable import Read, Unsupported
from workers.gateway.contents import large_sectors, mirroring


def obstacles_of(file: Path) -> ImageObstacles:
    """`file` is the image's stream."""
    with file.open("rb") as stored:
        read = reader(stored)
        return ImageObstacles(
            large_sectors=_found_by(large_sectors.check, read), mirror=_found_by(mirroring.check, read)
        )


def _found_by(check: Callable[[Read], None], read: Read) -> str | None:
    try:
        check(read)
    except Unsupported as obstacle:
        return one_line(str(obstacle)[:500])  # it may quote the image
    except (struct.error, ValueError, LookupError, ArithmeticError):
        return "has a damaged file system"
    return None
