"""The form in which an image travels to the agent: its blocks that are not all zero, each compressed on its own.

A frame is a header (the block's offset, and the length of what follows) and zlib data. The first block is
always there, and a frame of length zero ends the stream.
"""

import functools
import hashlib
import os
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

BLOCK = 2**20
_HEADER = struct.Struct(">QI")

Block = tuple[int, bytes]


class Damaged(Exception):
    pass


class Digest:
    """Of the blocks themselves, so it stays the same when the stream is rebuilt with another zlib."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def add(self, offset: int, data: bytes) -> None:
        self._hash.update(_HEADER.pack(offset, len(data)))
        self._hash.update(data)

    def __str__(self) -> str:
        return self._hash.hexdigest()


def frames(blocks: Iterable[Block], digest: Digest) -> Iterator[bytes]:
    for offset, data in blocks:
        if offset == 0 or data != bytes(len(data)):
            digest.add(offset, data)
            packed = zlib.compress(data, 1)
            yield _HEADER.pack(offset, len(packed)) + packed
    yield _HEADER.pack(0, 0)


def blocks(read: Callable[[int], bytes], size: int, digest: str) -> Iterator[Block]:
    """In order, and within `size`. They are known to be the right ones only once the last has been taken."""
    found, reached = Digest(), 0
    while True:
        if len(header := read(_HEADER.size)) < _HEADER.size:
            raise Damaged
        offset, length = _HEADER.unpack(header)
        if length == 0:
            break
        if length > 2 * BLOCK:
            raise Damaged
        try:
            data = zlib.decompressobj().decompress(read(length), BLOCK)
        except zlib.error:
            raise Damaged from None
        if offset < reached or offset + len(data) > size:
            raise Damaged
        found.add(offset, data)
        reached = offset + len(data)
        yield offset, data
    if str(found) != digest:
        raise Damaged


def reader(file: BinaryIO) -> Callable[[int, int], bytes]:
    """Reads the image in a stored stream by offset and length, and unpacks only the blocks that this takes."""
    places = {}
    while True:
        if len(header := file.read(_HEADER.size)) < _HEADER.size:
            raise Damaged
        offset, length = _HEADER.unpack(header)
        if length == 0:
            break
        places[offset] = length, file.tell()
        file.seek(length, os.SEEK_CUR)

    @functools.lru_cache(16)
    def block(offset: int) -> bytes:
        try:
            data = zlib.decompress(os.pread(file.fileno(), *places[offset])) if offset in places else b""
        except zlib.error:
            raise Damaged from None
        return data.ljust(BLOCK, b"\0")

    def read(offset: int, length: int) -> bytes:
        starts = range(offset - offset % BLOCK, offset + length, BLOCK)
        return b"".join(block(start)[max(offset - start, 0) : offset + length - start] for start in starts)

    return read
