"""Reads files of an ext4 file system, or of an ext2 or ext3. It may hold anything, so every walk has a limit."""

import io
import itertools
import stat
import struct
from collections.abc import Iterator

from workers.gateway.bootable import Read, Unsupported

MAX_FILE_BYTES = 2**28
MAX_FOLDER_BYTES = 2**22
MAX_NODES = 2**12
"""Of the tree that says where one file lies."""

_SUPERBLOCK = struct.Struct("<20xII12xI44xH6xI154xH")
_INODE = struct.Struct("<H2xI24xI4x60s")  # mode, size, flags, and where its blocks are
_NODE, _EXTENT, _INDEX = struct.Struct("<2xH2xH4x"), struct.Struct("<IHHI"), struct.Struct("<4xIH2x")
_ENTRY = struct.Struct("<IHBx")  # inode, its own length, and that of the name
_AT_ONCE = 256  # blocks
_ROOT, _WIDE, _HAS_EXTENTS, _MOST_WRITTEN = 2, 0x80, 0x80000, 2**15


class Ext4:
    def __init__(self, read: Read, start: int) -> None:
        first, shift, per_group, inode_size, features, wide = _SUPERBLOCK.unpack(read(start + 1024, _SUPERBLOCK.size))
        if shift > 6:
            raise ValueError("no such block size")
        self.block_size: int = 1024 << shift
        self._read, self._start = read, start
        self._groups_at = start + (first + 1) * self.block_size
        self._group_bytes = min(wide, 1024) if features & _WIDE else 32
        self._per_group, self._inode_size = per_group, inode_size or 128

    def names_in(self, folder: str) -> list[str]:
        return sorted(self._entries(self._find(folder)))

    def content(self, path: str, most: int = MAX_FILE_BYTES) -> bytes | None:
        """None if it is no plain file. Links are not followed."""
        return self._content(self._find(path), stat.S_IFREG, most)

    def _find(self, path: str) -> int:
        number = _ROOT
        for name in filter(None, path.split("/")):
            number = self._entries(number).get(name, 0)
        return number

    def _entries(self, number: int) -> dict[str, int]:
        """A folder's index hides in entries that name no inode."""
        listing, at, found = self._content(number, stat.S_IFDIR, MAX_FOLDER_BYTES) or b"", 0, {}
        while at + _ENTRY.size <= len(listing):
            inode, length, name_length = _ENTRY.unpack_from(listing, at)
            if inode:
                found[listing[at + _ENTRY.size : at + _ENTRY.size + name_length].decode(errors="replace")] = inode
            at += max(length, _ENTRY.size)
        return found

    def _content(self, number: int, kind: int, most: int) -> bytes | None:
        if not number:
            return None
        group, index = divmod(number - 1, self._per_group)
        described = self._read(self._groups_at + group * self._group_bytes, self._group_bytes)
        table = int.from_bytes(described[8:12] + described[40:44], "little")
        at = self._start + table * self.block_size + index * self._inode_size
        mode, size, flags, places = _INODE.unpack(self._read(at, _INODE.size))
        if stat.S_IFMT(mode) != kind:
            return None
        if size > most:
            raise Unsupported(f"has a file of over {most // 2**20} MiB where Temper must read one")
        content, blocks, reached = io.BytesIO(), -(-size // self.block_size), 0
        singles = ((at, place, 1) for at, place in enumerate(itertools.islice(self._listed(places), blocks)) if place)
        for first, place, count in self._extents(places) if flags & _HAS_EXTENTS else singles:
            if reached <= first < blocks:
                reached = min(first + count, blocks)
                content.seek(first * self.block_size)
                for done in range(0, reached - first, _AT_ONCE):
                    content.write(self._blocks(place + done, min(reached - first - done, _AT_ONCE)))
        content.truncate(size)
        return content.getvalue().ljust(size, b"\0")

    def _blocks(self, first: int, count: int = 1) -> bytes:
        return self._read(self._start + first * self.block_size, count * self.block_size)

    def _extents(self, top: bytes) -> Iterator[tuple[int, int, int]]:
        """Each run's first block in the file and in the file system, and its length."""
        nodes, left = [top], MAX_NODES
        while nodes:
            count, depth = _NODE.unpack_from(node := nodes.pop())
            rows = node[_NODE.size :][: count * _EXTENT.size]
            if depth == 0:
                extents = _EXTENT.iter_unpack(rows)
                yield from ((at, high << 32 | low, n) for at, n, high, low in extents if n <= _MOST_WRITTEN)
            elif (left := left - count) < 0:
                raise ValueError("a tree of extents without end")
            else:
                nodes += reversed([self._blocks(high << 32 | low) for low, high in _INDEX.iter_unpack(rows)])

    def _listed(self, places: bytes, depth: int | None = None) -> Iterator[int]:
        """As ext2 lists a file's blocks: twelve by number, and the rest in lists one, two and three deep."""
        for index, (block,) in enumerate(struct.iter_unpack("<I", places)):
            if below := max(index - 11, 0) if depth is None else depth:
                yield from self._listed(self._blocks(block) if block else bytes(self.block_size), below - 1)
            else:
                yield block
