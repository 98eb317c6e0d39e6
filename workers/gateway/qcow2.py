"""Reads the disk in a qcow2 file where it lies. `qemu-img convert` would first write all of it out.

The format is in QEMU's docs/interop/qcow2.txt.
"""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from temper.agent.gpt import SECTOR
from temper.agent.stream import BLOCK
from workers.gateway.bootable import Unsupported
from workers.gateway.compressors import fast_zlib, zstd

MAGIC = b"QFI\xfb"
_HEADER = struct.Struct(">4xIQ4xIQI4xQ24xQ24xB")
_DIRTY, _CORRUPT, _DATA_FILE, _NOT_ZLIB, _SUBCLUSTERS = (1 << bit for bit in range(5))
_ZSTD = 1
# Of an entry in a table.
_OFFSET, _READS_AS_ZEROS, _COMPRESSED = 2**56 - 2**9, 1, 2**62
_PARTS = 32
"""The subclusters of a cluster."""


class Header(NamedTuple):
    version: int
    backing_file: int
    cluster_bits: int
    size: int
    encryption: int
    l1_offset: int
    features: int
    """Those that a reader must know."""
    compression: int


def header_of(head: bytes) -> Header:
    """It refuses a file before qemu-img sees it, which would open a backing or data file on this machine."""
    header = Header._make(_HEADER.unpack_from(head))
    if header.version not in (2, 3):
        raise Unsupported(f"is a qcow file of version {header.version}")
    if header.version == 2:
        header = header._replace(features=0)
    if header.backing_file or header.features & _DATA_FILE:
        raise Unsupported("names a backing or data file")
    if header.encryption:
        raise Unsupported("is encrypted")
    if header.features & ~(_DIRTY | _CORRUPT | _NOT_ZLIB | _SUBCLUSTERS) or (
        header.features & _NOT_ZLIB and header.compression != _ZSTD
    ):
        raise Unsupported("uses a feature of qcow2 that the gateway does not know")
    return header


class Qcow2:
    """The file must have passed `qemu-img check`, which finds tables and clusters that overlap or are missing."""

    def __init__(self, file: BinaryIO, header: Header) -> None:
        self.size = header.size // SECTOR * SECTOR  # as QEMU rounds it
        self._descriptor = file.fileno()
        self._header = header
        self._cluster = 1 << header.cluster_bits
        self._entry = struct.Struct(">QQ" if header.features & _SUBCLUSTERS else ">Q")
        self._span = self._cluster // self._entry.size * self._cluster
        """Of the disk, that one L2 table maps."""

    def starts(self) -> Iterator[int]:
        for start in range(0, self.size, BLOCK):
            if start == 0 or any(entry[0] for entry in self._entries(start)):
                yield start

    def block(self, start: int) -> bytes:
        if start >= self.size:
            return b""
        skipped = start % self._cluster  # a cluster may be larger than a block
        clusters = b"".join([self._content(*entry) for entry in self._entries(start)])
        return clusters[skipped : skipped + min(BLOCK, self.size - start)]

    def _entries(self, start: int) -> Iterator[tuple[int, ...]]:
        """Of the clusters that the block at `start` has a part of. With small clusters they lie in several tables."""
        end, entry_size = min(start + BLOCK, self.size), self._entry.size
        for at in range(start, end, self._span):
            table = int.from_bytes(self._read(self._header.l1_offset + at // self._span * 8, 8)) & _OFFSET
            length = len(range(at, min(at + self._span, end), self._cluster)) * entry_size
            place = table + at % self._span // self._cluster * entry_size
            yield from self._entry.iter_unpack(self._read(place, length) if table else bytes(length))

    def _content(self, entry: int, allocated: int | None = None) -> bytes:
        """`allocated` has a bit for each subcluster."""
        if entry & _COMPRESSED:
            return self._unpacked(entry % _COMPRESSED)
        if not entry & _OFFSET or (allocated is None and entry & _READS_AS_ZEROS):
            return bytes(self._cluster)
        data, part = self._read(entry & _OFFSET, self._cluster), self._cluster // _PARTS
        if allocated is None:
            return data
        return b"".join(data[n * part : (n + 1) * part] if allocated >> n & 1 else bytes(part) for n in range(_PARTS))

    def _unpacked(self, descriptor: int) -> bytes:
        more_sectors, offset = divmod(descriptor, 1 << (70 - self._header.cluster_bits))
        packed = os.pread(self._descriptor, (more_sectors + 1) * SECTOR - offset % SECTOR, offset)
        try:
            if self._header.features & _NOT_ZLIB:
                data = _from_zstd(packed, self._cluster)
            else:
                data = fast_zlib.decompressobj(-fast_zlib.MAX_WBITS).decompress(packed, self._cluster)
        except (fast_zlib.error, zstd.ZstdError) as error:
            raise Unsupported(f"has a cluster that cannot be decompressed: {error}") from None
        if len(data) < self._cluster:
            raise Unsupported("has a compressed cluster that is cut short")
        return data

    def _read(self, offset: int, length: int) -> bytes:
        """QEMU leaves out the end of the file's last cluster, if it has written nothing there."""
        return os.pread(self._descriptor, length, offset).ljust(length, b"\0")


def _from_zstd(packed: bytes, length: int) -> bytes:
    """A cluster may take several frames, and the start of another cluster follows them."""
    data = bytearray()
    while packed and len(data) < length:
        frame = zstd.ZstdDecompressor()
        data += frame.decompress(packed, length - len(data))
        packed = frame.unused_data
    return bytes(data)
