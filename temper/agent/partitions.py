"""A disk's partitions as sfdisk lists them, whatever kind of table the disk has."""

import json
import subprocess
from dataclasses import dataclass

from temper.agent.platform import Platform


@dataclass(frozen=True)
class Partition:
    number: int
    offset: int
    size: int
    type: str
    name: str


def partitions(platform: Platform, path: str) -> list[Partition]:
    try:
        listing = platform.run("sfdisk", "--json", path)
    except subprocess.CalledProcessError:
        return []  # it has no table
    table = json.loads(listing[listing.index("{") :])["partitiontable"]  # remarks on logical partitions come first
    sector = table["sectorsize"]
    return [
        Partition(
            number=int(entry["node"].removeprefix(path).lstrip("-part")),
            offset=entry["start"] * sector,
            size=entry["size"] * sector,
            type=entry["type"],
            name=entry.get("name", ""),
        )
        for entry in table.get("partitions", [])
    ]
