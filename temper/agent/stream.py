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

from temper.agent.parallel import in_order

BLOCK = 2**20
_HEADER = struct.Struct(">QI")
_LEVEL = 2
_ZEROS = bytes(BLOCK)

DAMAGED = "the image did not arrive as the gateway had verified it"
"""The agent's error, at which the gateway checks its copy."""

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


def frames(
    blocks: Iterable[Block], digest: Digest, compress: Callable[[bytes, int], bytes] = zlib.compress
) -> Iterator[bytes]:
    def pack(block: Block) -> tuple[int, bytes, bytes]:
        offset, data = block
        packed = compress(data, _LEVEL)
        # Every server would have to unpack it, which is not worth a saving of under 3%.
        return offset, data, packed if len(packed) < 0.97 * len(data) else zlib.compress(data, 0)

    sent = ((offset, data) for offset, data in blocks if offset == 0 or not _ZEROS.startswith(data))
    for offset, data, packed in in_order(pack, sent):
        digest.add(offset, data)
        yield _HEADER.pack(offset, len(packed)) + packed
    yield _HEADER.pack(0, 0)


def blocks(read: Callable[[int], bytes], size: int, digest: str) -> Iterator[Block]:
    """In order, and within `size`. They are known to be the right ones only once the last has been taken."""
    found, reached = Digest(), 0
    for offset, data in in_order(_unpack, ((offset, read(length)) for offset, length in _headers(read))):
        if offset < reached or offset + len(data) > size:
            raise Damaged
        found.add(offset, data)
        reached = offset + len(data)
        yield offset, data
    if str(found) != digest:
        raise Damaged


def _headers(read: Callable[[int], bytes]) -> Iterator[tuple[int, int]]:
    """Each block's offset, and the length of its zlib data, which the caller must read or pass over."""
    while True:
        if len(header := read(_HEADER.size)) < _HEADER.size:
            raise Damaged
        offset, length = _HEADER.unpack(header)
        if length == 0:
            return
        if length > 2 * BLOCK:
            raise Damaged
        yield offset, length


def _unpack(frame: Block) -> Block:
    offset, packed = frame
    unpacker = zlib.decompressobj()
    try:
        data = unpacker.decompress(packed, BLOCK + 1)
    except zlib.error:
        raise Damaged from None
    if not unpacker.eof or len(data) > BLOCK:  # zlib compares its checksum only at the end of the data
        raise Damaged
    return offset, data


def _places(file: BinaryIO) -> Iterator[tuple[int, int, int]]:
    """Each block's offset, and the length and the position in the file of its zlib data."""
    for offset, length in _headers(file.read):
        yield offset, length, file.tell()
        file.seek(length, os.SEEK_CUR)


def can_resume(file: BinaryIO, position: int) -> bool:
    """Whether an agent that was reading this stored stream can have stopped there: before or after a header.

    Not after the first header, which ends at the same place in every stream.
    """
    for number, (_, length, start) in enumerate(_places(file)):
        if position < start + length:
            return position == start - _HEADER.size or (position == start and number > 0)
    return position == file.tell() - _HEADER.size


def reader(file: BinaryIO) -> Callable[[int, int], bytes]:
    """Reads the image in a stored stream by offset and length, and unpacks only the blocks that this takes."""
    places = {offset: (length, start) for offset, length, start in _places(file)}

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
