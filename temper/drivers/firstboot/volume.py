"""A file system of the seed: a FAT that mounts on a disk of any sector size."""

import struct

from temper.agent.seed_files import FOLDER, LONG_NAME

SECTOR = 4096
"""Linux mounts a FAT whose sectors are no smaller than the disk's. A cluster is one sector too."""
CONFIG_DRIVE, NOCLOUD = b"config-2", b"cidata"

_RESERVED = 1  # the boot sector
_TABLE_SECTORS = 2  # FAT12 reaches 16 MiB, twice the first-boot partition
_DATA_AT = (_RESERVED + 2 * _TABLE_SECTORS + 1) * SECTOR  # after two tables and the root folder
_LAST_IN_CHAIN = 0xFFF
_VOLUME, _FILE = 0x08, 0x20
_ENTRY = struct.Struct("<11sB12xHHI")  # short name, attributes, date, first cluster, size
_FIRST_DAY = 0x21  # 1 January 1980


def volume_of(files: dict[str, bytes], label: bytes) -> bytes:
    """`files` has the content for each path. Each lies in one piece, so that the agent can change it in place."""
    volume = _Volume()
    root = _entry(label, _VOLUME) + volume.add_entries(files, folder=0)
    boot = _boot_sector((_DATA_AT + len(volume.data)) // SECTOR, label)
    return bytes(boot.ljust(SECTOR, b"\0") + 2 * volume.table() + root.ljust(SECTOR, b"\0") + volume.data)


class _Volume:
    def __init__(self) -> None:
        self.data = bytearray()
        self._next_clusters = [0xFF8, _LAST_IN_CHAIN]  # the first two entries stand for no cluster

    def add_entries(self, files: dict[str, bytes], folder: int) -> bytes:
        """Stores the files, and returns the entries for the folder that begins at the cluster `folder`."""
        entries = b""
        for number, name in enumerate(dict.fromkeys(path.partition("/")[0] for path in files), 1):
            short = f"FILE~{number}".encode()
            entries += _long_name(name, short)
            if name in files:
                entries += _entry(short, _FILE, self._store(files[name]), len(files[name]))
                continue
            at, own = len(self.data), self._store(bytes(SECTOR))
            inside = {path.partition("/")[2]: files[path] for path in files if path.startswith(f"{name}/")}
            listing = _entry(b".", FOLDER, own) + _entry(b"..", FOLDER, folder) + self.add_entries(inside, own)
            self.data[at : at + len(listing)] = listing
            entries += _entry(short, FOLDER, own)
        return entries

    def _store(self, content: bytes) -> int:
        """Returns its first cluster."""
        if not content:
            return 0
        first, count = len(self._next_clusters), -(-len(content) // SECTOR)
        self._next_clusters += [*range(first + 1, first + count), _LAST_IN_CHAIN]
        self.data += content.ljust(count * SECTOR, b"\0")
        return first

    def table(self) -> bytes:
        packed = sum(following << 12 * cluster for cluster, following in enumerate(self._next_clusters))
        return packed.to_bytes(_TABLE_SECTORS * SECTOR, "little")


def _boot_sector(sectors: int, label: bytes) -> bytes:
    tables, root_entries, fixed_disk = 2, SECTOR // _ENTRY.size, 0xF8
    layout = struct.pack("<HBHBHHBH", SECTOR, 1, _RESERVED, tables, root_entries, sectors, fixed_disk, _TABLE_SECTORS)
    geometry = struct.pack("<HH8x", 1, 1)  # of no use, but some readers divide by it
    naming = b"\x80\0\x29" + label[:4] + label.ljust(11) + b"FAT12   "  # 0x29 says that a serial and a label follow
    return (b"\xeb\x3c\x90TEMPER  " + layout + geometry + naming).ljust(510, b"\0") + b"\x55\xaa"


def _entry(short: bytes, attributes: int, cluster: int = 0, size: int = 0) -> bytes:
    return _ENTRY.pack(short.ljust(11), attributes, _FIRST_DAY, cluster, size)


def _long_name(name: str, short: bytes) -> bytes:
    """The entries that come before a file's own. Each has 13 characters of its name, and the last comes first."""
    checksum = 0
    for byte in short.ljust(11):
        checksum = ((checksum >> 1 | checksum << 7) + byte) & 0xFF
    count, entries = -(-len(name) // 13), b""
    text = f"{name}\0".encode("utf-16-le").ljust(26 * count, b"\xff")
    for number in range(count, 0, -1):
        piece, order = text[26 * (number - 1) : 26 * number], number | 0x40 * (number == count)
        entries += struct.pack("<B10sBxB12s2x4s", order, piece[:10], LONG_NAME, checksum, piece[10:22], piece[22:])
    return entries
