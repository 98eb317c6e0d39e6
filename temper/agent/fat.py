"""Looks into a FAT file system, which is what an EFI system partition has."""

import struct
from collections.abc import Callable, Iterator

_BOOT_SECTOR = struct.Struct("<11xHBHBHHxH8xII4xI")
_ENTRY = struct.Struct("<8s3sB8xH4xHI")  # name, extension, attributes, the halves of the first cluster, and size
_LONG_NAME, _LABEL, _FOLDER, _DELETED = 0x0F, 0x08, 0x10, 0xE5
MAX_FOLDER_BYTES = 2**17
MAX_FOLDERS = 100
MAX_FOLDERS_IN_ALL = 1000


def is_fat(first_sector: bytes) -> bool:
    sector, per_cluster, *_ = _BOOT_SECTOR.unpack_from(first_sector)
    return first_sector[510:512] == b"\x55\xaa" and sector in (512, 1024, 2048, 4096) and per_cluster.bit_count() == 1


class Fat:
    def __init__(self, read: Callable[[int, int], bytes], start: int = 0) -> None:
        """`read` takes an offset and a length, and always returns that many bytes. The FAT begins at `start`."""
        fields = _BOOT_SECTOR.unpack_from(first_sector := read(start, 512))
        sector, per_cluster, reserved, tables, root_entries, few, short_table, many, long_table, root = fields
        self._read = read
        self.sector_size: int = sector
        self._cluster_bytes: int = sector * per_cluster
        self._table_at: int = start + sector * reserved
        root_at = self._table_at + tables * (short_table or long_table) * sector
        self._data_at: int = root_at + -(-root_entries * _ENTRY.size // sector) * sector
        clusters = (start + (few or many) * sector - self._data_at) // self._cluster_bytes
        self._bits = 32 if not short_table else 12 if clusters < 4085 else 16
        self._root = self._folder(root) if self._bits == 32 else read(root_at, root_entries * _ENTRY.size)
        self.volume_id: int = struct.unpack_from("<I", first_sector, 67 if self._bits == 32 else 39)[0]

    @property
    def label(self) -> bytes | None:
        """All 11 bytes of the one in the root folder, which is the one that Linux goes by."""
        for stem, extension, attributes, *_ in _ENTRY.iter_unpack(self._root):
            if stem[0] == 0:
                break
            if attributes & _LABEL and attributes != _LONG_NAME and stem[0] != _DELETED:
                return bytes(stem + extension)
        return None

    def sizes(self) -> Iterator[int]:
        """Of its files and folders, in bytes."""
        folders = [self._root]
        for _ in range(MAX_FOLDERS_IN_ALL):
            if not folders:
                return
            yield len(folder := folders.pop())
            for name, start, size in self._entries(folder):
                if not name.endswith("/"):
                    yield size
                elif name not in ("./", "../") and len(folders) < MAX_FOLDERS_IN_ALL:
                    folders.append(self._folder(start))

    def efi_files(self) -> list[str]:
        """Those of the form /efi/VENDOR/NAME."""
        efi = next((start for name, start, _ in self._entries(self._root) if name == "efi/"), None)
        inside = self._entries(self._folder(efi)) if efi else ()
        vendors = [(name, start) for name, start, _ in inside if name.endswith("/") and not name.startswith(".")]
        return [
            f"/efi/{vendor}{name}"
            for vendor, start in vendors[:MAX_FOLDERS]
            for name, *_ in self._entries(self._folder(start))
        ]

    def _folder(self, cluster: int) -> bytes:
        content, mask = b"", 2 ** min(self._bits, 28) - 1
        while 2 <= cluster < mask - 8 and len(content) < MAX_FOLDER_BYTES:  # the highest numbers end a chain
            content += self._read(self._data_at + (cluster - 2) * self._cluster_bytes, self._cluster_bytes)
            byte, bit = divmod(cluster * self._bits, 8)
            cluster = int.from_bytes(self._read(self._table_at + byte, 4), "little") >> bit & mask
        return content

    def _entries(self, folder: bytes) -> Iterator[tuple[str, int, int]]:
        """Each name in lower case, a folder's with a slash, its first cluster, and its size."""
        long_name = b""
        for at in range(0, len(folder), _ENTRY.size):
            entry = folder[at : at + _ENTRY.size]
            stem, extension, attributes, high, low, size = _ENTRY.unpack(entry)
            if entry[0] == 0:
                return
            if attributes == _LONG_NAME and entry[0] != _DELETED:  # its pieces come last first
                long_name = entry[1:11] + entry[14:26] + entry[28:] + long_name
                continue
            if entry[0] != _DELETED and not attributes & _LABEL:
                short_name = b".".join(filter(None, (stem.rstrip(), extension.rstrip()))).decode("cp437")
                name = long_name.decode("utf-16-le", "replace").partition("\0")[0] or short_name
                start = high << 16 | low if self._bits == 32 else low
                yield name.lower() + "/" * bool(attributes & _FOLDER), start, size
            long_name = b""
