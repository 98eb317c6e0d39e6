"""What a simulated system with a mirrored root tells the gateway. A disk that is put back is in sync at once."""

import asyncio
import contextlib
import http.client

from temper.agent import mirror_watch
from temper.lab.rack.server import Server


async def keep_reporting(server: Server, call: dict[str, str]) -> None:
    settings, told = call | {"token": call["mirrorToken"]}, None
    while True:
        if (working := [*map(server.serial_of, server.present_disks)]) != told:
            with contextlib.suppress(OSError, http.client.HTTPException):
                await asyncio.to_thread(mirror_watch.tell, settings, "Whole" if working[1:] else "Degraded", working)
                told = working
        await asyncio.sleep(0.5)
