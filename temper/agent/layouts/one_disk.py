"""The `RootLayout` in which one disk holds the image's partitions, each where the image has it."""

from typing import Any

from temper.agent import gpt, mbr
from temper.agent.disks import Refused
from temper.agent.gpt import SECTOR
from temper.agent.layouts.placement import Placement, head_with, places_for
from temper.agent.layouts.root_disks import RootDisks
from temper.agent.platform import Device, Platform
from temper.agent.stamp import FIRST_BOOT_BYTES


class OneDisk(RootDisks):
    def __init__(self, platform: Platform, device: Device, order: dict[str, Any]) -> None:
        super().__init__(platform, {order["disk"]: device}, order)
        self._size = device.size

    def _place(self, head: bytes, sector: int) -> Placement:
        if sector != SECTOR:
            places = places_for(head, sector)
            return Placement([head_with(head, places, sector, self._size)], places[-1].end)
        made_for = gpt.sector_size_of(head)
        if made_for is None and self._platform.boot_mode == "Legacy":
            head = mbr.with_install(head, self._order["install"], self._room, FIRST_BOOT_BYTES)
        elif made_for != SECTOR:
            raise Refused(
                f"the image is for sectors of {made_for} bytes, not {SECTOR}" if made_for else "the image has no GPT"
            )
        return Placement([head], self._order["image"]["size"])
