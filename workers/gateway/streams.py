"""Sends an image's stream to an agent, which may have begun it at another gateway."""

import asyncio
from pathlib import Path

from aiohttp import web

from temper.agent.stream import can_resume
from workers.gateway import ranges


async def send_stream(request: web.Request, stream: Path) -> web.StreamResponse:
    """Another release, or another CPU, may pack the same blocks into other bytes, which the agent cannot go on with.

    An agent of any release takes 409 as a call to report afresh, and is then ordered to write from the start.
    """

    def fits(header: str) -> bool:
        with stream.open("rb") as file:
            part = ranges.wanted_range(header, stream.stat().st_size)
            return part is None or (bool(part) and can_resume(file, part.start))

    if (header := request.headers.get("Range")) and not await asyncio.to_thread(fits, header):
        raise web.HTTPConflict(text="this gateway has packed the image differently")
    return await ranges.send_file(request, stream)
