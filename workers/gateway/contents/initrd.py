"""Lists the files of an initrd: cpio archives one after another, of which the last may be compressed."""

import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Iterator

from workers.gateway.bootable import Unsupported

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_UNPACKED_BYTES = 2**31
MAX_FILES = 10**5
_HEADER_BYTES, _SIZE, _NAME_BYTES = 110, slice(54, 62), slice(94, 102)
_MOST_KEPT = 2**20


def files_in(initrd: bytes, wanted: str) -> dict[str, bytes]:
    """By path. Only a file whose path ends with `wanted` has its content."""
    plain = io.BytesIO(initrd)
    try:
        files = dict(_archives(plain, wanted))
        if rest := plain.read():
            with _unpacking(rest) as unpacked:
                files |= _archives(unpacked, wanted)
    except (EOFError, OSError, ValueError, zlib.error, lzma.LZMAError, zstd.ZstdError):
        raise Unsupported("has a damaged initrd") from None
    return files


def _unpacking(packed: bytes) -> io.BufferedIOBase:
    if packed.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=io.BytesIO(packed))
    if packed.startswith(b"\x28\xb5\x2f\xfd"):
        return zstd.ZstdFile(io.BytesIO(packed))
    if packed.startswith(b"\xfd7zXZ\0"):
        return lzma.LZMAFile(io.BytesIO(packed))
    raise Unsupported("has an initrd that Temper cannot read, since it is not compressed with gzip, xz or zstd")


def _archives(stream: io.BufferedIOBase, wanted: str) -> Iterator[tuple[str, bytes]]:
    """Stops where something else begins."""
    for _ in range(MAX_FILES):
        if (start := stream.read(4)) == bytes(4):
            continue  # between two archives
        if start != b"0707":
            stream.seek(-len(start), io.SEEK_CUR)
            return
        header = start + stream.read(_HEADER_BYTES - len(start))
        size, name_bytes = int(header[_SIZE], 16), int(header[_NAME_BYTES], 16)
        if not (0 <= size <= MAX_UNPACKED_BYTES - stream.tell() and 0 < name_bytes <= 4096):
            break
        name = stream.read(name_bytes + -(_HEADER_BYTES + name_bytes) % 4).rstrip(b"\0").decode(errors="replace")
        content = stream.read(min(size, _MOST_KEPT)) if name.endswith(wanted) else b""
        stream.seek(size + -size % 4 - len(content), io.SEEK_CUR)
        yield name.removeprefix("./"), content
    raise ValueError("too large")
