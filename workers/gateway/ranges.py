"""Sends a file, or the part of it that was asked for. BMCs read an ISO in ranges, and the agent resumes by them."""

import asyncio
import functools
import os
import re
from collections.abc import Callable
from pathlib import Path

from aiohttp import web

Read = Callable[[int, int], bytes]

CHUNK = 2**18
"""What a thread reads at a time."""
PIECE = 2**15
"""What is written at a time. A stream whose reader is slow holds a few of these."""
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
    request: web.Request,
    size: int,
    read: Read,
    content_type: str = "application/octet-stream",
    read_at_once: Read = lambda *_: b"",
) -> web.StreamResponse:
    """Unlike aiohttp's FileResponse, this has sent everything when it returns.

    Both readers take an offset and a length. `read` runs in a thread, if `read_at_once` has nothing to give.
    """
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
    if request.transport:
        request.transport.set_write_buffer_limits(PIECE)  # with TLS it is half a MiB
    while part and request.method != "HEAD":
        if chunk := read_at_once(part.start, min(PIECE, len(part))):
            await asyncio.sleep(0)  # or a fast reader would have the loop to itself
        elif not (chunk := await asyncio.to_thread(read, part.start, min(CHUNK, len(part)))):
            raise ConnectionResetError("the file has shrunk")
        await _write(request, response, chunk)
        part = part[len(chunk) :]
    return response


async def _write(request: web.Request, response: web.StreamResponse, chunk: bytes) -> None:
    try:
        async with asyncio.timeout(STALL_SECONDS):
            for start in range(0, len(chunk), PIECE):
                await response.write(chunk[start : start + PIECE])
    except TimeoutError:
        if request.transport:
            request.transport.abort()  # closing would wait for it to take the rest
        raise ConnectionResetError("the client has stopped reading") from None


async def send_file(request: web.Request, path: Path) -> web.StreamResponse:
    with await asyncio.to_thread(path.open, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        return await send(
            request,
            size,
            lambda offset, length: os.pread(file.fileno(), length, offset),
            read_at_once=functools.partial(_from_page_cache, file.fileno()),
        )


def _from_page_cache(descriptor: int, offset: int, length: int) -> bytes:
    """Nothing if it would have to wait for the disk, or if the system cannot tell."""
    buffer = bytearray(length)
    try:
        return bytes(buffer[: os.preadv(descriptor, [buffer], offset, os.RWF_NOWAIT)])
    except (OSError, AttributeError):  # only Linux has the flag, and not on every file system
        return b""
