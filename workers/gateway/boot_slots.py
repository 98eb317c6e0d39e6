"""What is particular to each boot's ISO, kept between the many ranges in which a BMC reads it."""

import asyncio

from temper.clients.watches import Watch

KEEP_SECONDS = 20


class BootSlots:
    def __init__(self) -> None:
        self._kept: dict[str, tuple[bytes, asyncio.Task[None]]] = {}

    def get(self, token: str) -> bytes | None:
        return self._kept[token][0] if token in self._kept else None

    def keep(self, token: str, slot: bytes, host_record: Watch) -> None:
        """Keeps it until the Host's Record changes, as it does when a boot begins and when the operation ends."""
        if token not in self._kept:
            change = asyncio.create_task(host_record.until_change(KEEP_SECONDS))
            change.add_done_callback(lambda _: self._kept.pop(token))
            self._kept[token] = slot, change
