"""Sends a file, or the part of it that was asked for. BMCs read an ISO in ranges, and the agent resumes by them."""

import asyncio
import os
import re
from collections.abc import Callable
from pathlib import Path

from aiohttp import web

CHUNK = 2**18
STALL_SECONDS = 300
_ONE_RANGE = re.compile(r"bytes=\s*([0-9]{0,40})-([0-9]{0,40})\s*", re.IGNORECASE)


def wanted_range(header: str, size: int) -> range | None:
    """Empty if the file has none of the range. None for the whole file, which HTTP allows for any other header.

    aiohttp's `http_range` takes `bytes=-0` for the whole file, and cannot read a range with a space before it.
    """
    match = _ONE_RANGE.fullmatch(header)
    first, last = match.groups() if match else ("", "")
    if first:
        return range(int(first), min(int(last) + 1, size) if last else size)
    return range(max(size - int(last), 0), size) if last else None


async def send(
    request: web.Request, size: int, read: Callable[[int, int], bytes], content_type: str = "application/octet-stream"
) -> web.StreamResponse:
    """`read` takes an offset and a length. Unlike aiohttp's FileResponse, this has sent everything when it returns."""
    headers = {"Accept-Ranges": "bytes", "Content-Type": content_type}
    part = wanted_range(request.headers.get("Range", ""), size)
    if part is None:
        part, status = range(size), 200
    elif part:
        headers["Content-Range"], status = f"bytes {part.start}-{part.stop - 1}/{size}", 206
    else:
        raise web.HTTPRequestRangeNotSatisfiable(headers={"Content-Range": f"bytes */{size}"})
    response = web.StreamResponse(status=status, headers=headers)
    response.content_length = len(part)
    await response.prepare(request)
    if request.method != "HEAD":
        for offset in part[::CHUNK]:
            await _write(request, response, await asyncio.to_thread(read, offset, min(CHUNK, part.stop - offset)))
    return response


async def _write(request: web.Request, response: web.StreamResponse, chunk: bytes) -> None:
    try:
        async with asyncio.timeout(STALL_SECONDS):
            await response.write(chunk)
    except TimeoutError:
        if request.transport:
            request.transport.abort()  # closing would wait for it to take the rest
        raise ConnectionResetError("the client has stopped reading") from None


async def send_file(request: web.Request, path: Path) -> web.StreamResponse:
    with await asyncio.to_thread(path.open, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        return await send(request, size, lambda offset, length: os.pread(file.fileno(), length, offset))
