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
        table = json.loads(platform.run("sfdisk", "--json", path))["partitiontable"]
    except subprocess.CalledProcessError:
        return []  # it has no table
    sector = table["sectorsize"]
    return [
        Partition(
            number=int(each["node"].removeprefix(path).lstrip("-part")),
            offset=each["start"] * sector,
            size=each["size"] * sector,
            type=each["type"],
            name=each.get("name", ""),
        )
        for each in table.get("partitions", [])
    ]
