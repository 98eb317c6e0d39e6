"""Turns an image, as its distribution publishes it, into the agent's stream. The format is told from the content."""

import contextlib
import errno
import gzip
import json
import lzma
import os
import shutil
import struct
import subprocess
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

from isal import isal_zlib

from temper.agent.stream import BLOCK, Block, Digest, frames
from temper.api.machine_class import BootPlatform
from workers.gateway.bootable import Unsupported, check_bootable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_IMAGE_BYTES = 256 * 2**30
QEMU_SECONDS = 3600
MAX_XZ_MEMORY = 2**30

Hold = Callable[[int], None]
"""Called repeatedly with the bytes that the folder is about to hold. It raises to stop the conversion."""

_QCOW2 = b"QFI\xfb"
_QCOW2_HEADER = struct.Struct(">4sIQ8xQI36xQ")  # version, backing file, size, encryption, incompatible features
_EXTERNAL_DATA_FILE = 1 << 2
_CORRUPT = 2  # the status of `qemu-img check`. Leaked clusters, which do no harm, are 3.
_OTHER_FORMATS = {b"BZh9": "bzip2", b"PK\3\4": "zip", b"KDMV": "VMDK", b"vhdxfile": "VHDX", b"conectix": "VHD"}


class Converted(NamedTuple):
    size: int
    """Of the disk."""
    content: str
    """The stream's digest."""
    boots_on: list[BootPlatform]


def check_size(size: int) -> None:
    if size > MAX_IMAGE_BYTES:
        raise Unsupported(f"is larger than {MAX_IMAGE_BYTES // 2**30} GiB")


def convert(source: Path, target: Path, hold: Hold) -> Converted:
    """It works in the folder of `source`, which it uses up."""
    head = _head(source)
    if pieces := _unpacked(source, head):
        _replace(source, lambda plain: _write_sparse(pieces, plain, _beside(source, hold)))
        head = _head(source)
    if kind := next((kind for magic, kind in _OTHER_FORMATS.items() if head.startswith(magic)), None):
        raise Unsupported(f"is a {kind} file")
    if head[257:262] == b"ustar":
        raise Unsupported("is a tar archive")
    if head.startswith(_QCOW2):
        _check_qcow2(head)
        _replace(source, lambda raw: _qcow2_to_raw(source, raw, _beside(source, hold)))
    size, digest = source.stat().st_size, Digest()
    boots_on = check_bootable(source, size)
    hold = _beside(source, hold)
    with target.open("wb") as stream:
        for frame in frames(_blocks(source, size), digest, isal_zlib.compress):
            hold(stream.tell() + len(frame))
            stream.write(frame)
        stream.flush()
        os.fsync(stream.fileno())
    source.unlink()
    return Converted(size, str(digest), boots_on)


def _beside(source: Path, hold: Hold) -> Hold:
    """For a step that writes one file while it reads `source`, whose holes take no room."""
    taken = source.stat().st_blocks * 512
    return lambda size: hold(taken + size)


def _head(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(512).ljust(512, b"\0")


def _replace(source: Path, make: Callable[[Path], None]) -> None:
    make(successor := source.with_suffix(".next"))
    successor.replace(source)


def _unpacked(source: Path, head: bytes) -> Iterator[bytes] | None:
    if head.startswith(b"\x1f\x8b\x08"):
        return _pieces(gzip.GzipFile(source))
    if head.startswith((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")):  # pzstd begins with a frame to be skipped
        return _pieces(zstd.ZstdFile(source))
    return _xz_pieces(source) if head.startswith(b"\xfd7zXZ\0") else None


def _pieces(packed: BufferedIOBase) -> Iterator[bytes]:
    with packed:
        yield from iter(lambda: packed.read(BLOCK), b"")


def _xz_pieces(source: Path) -> Iterator[bytes]:
    """LZMAFile takes the padding between two streams for the end of the file, and says nothing."""
    with source.open("rb") as packed:
        rest = b""
        while rest := rest or packed.read(BLOCK):
            if rest := rest.lstrip(b"\0"):
                stream = lzma.LZMADecompressor(memlimit=MAX_XZ_MEMORY)
                yield stream.decompress(rest, BLOCK)
                while not stream.eof:
                    more = packed.read(BLOCK) if stream.needs_input else b""
                    if stream.needs_input and not more:
                        raise EOFError("it ends too soon")
                    yield stream.decompress(more, BLOCK)
                rest = stream.unused_data


def _write_sparse(pieces: Iterator[bytes], target: Path, hold: Hold) -> None:
    written = 0
    try:
        with target.open("wb") as plain:
            for data in pieces:
                is_hole = data == bytes(len(data))
                written += 0 if is_hole else len(data)
                hold(written)
                if is_hole:
                    plain.seek(len(data), os.SEEK_CUR)
                else:
                    plain.write(data)
                check_size(plain.tell())
            plain.truncate()
    except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise Unsupported(f"cannot be decompressed: {error}") from None


def _check_qcow2(head: bytes) -> None:
    # Before qemu-img sees it: it would open the named file on this machine, and copy it into the image.
    _, version, backing_file, size, encryption, features = _QCOW2_HEADER.unpack_from(head)
    if version not in (2, 3):
        raise Unsupported(f"is a qcow file of version {version}")
    if backing_file or (version == 3 and features & _EXTERNAL_DATA_FILE):
        raise Unsupported("names a backing or data file")
    if encryption:
        raise Unsupported("is encrypted")
    check_size(size)


def _qcow2_to_raw(source: Path, target: Path, hold: Hold) -> None:
    if shutil.which("qemu-img") is None:
        raise Unsupported("is a qcow2 file, and the gateway has no qemu-img to read it with")
    # On its own, `convert` reads zeros for whatever lies past the end of the file, and says nothing.
    if _qemu_img(source, lambda: hold(0), "check").returncode == _CORRUPT:
        raise Unsupported("is damaged or cut short, as `qemu-img check` shows")
    # For raw it would give the whole disk's size. An uncompressed qcow2 takes about what a sparse raw file does.
    done = _qemu_img(source, lambda: hold(0), "measure", "--output=json", "-O", "qcow2")
    if not done.returncode:
        needed = json.loads(done.stdout)["required"]
        done = _qemu_img(source, lambda: hold(needed), "convert", "-O", "raw", target.name)
    if (no_space := os.strerror(errno.ENOSPC)) in done.stderr:
        raise OSError(errno.ENOSPC, no_space)
    if done.returncode:
        raise Unsupported(f"cannot be converted: {done.stderr}")


def _qemu_img(source: Path, go_on: Callable[[], None], action: str, *more: str) -> subprocess.CompletedProcess[str]:
    """`go_on` is called first, and then every second. It raises to stop the program."""
    go_on()
    command, deadline = ["qemu-img", action, "-f", "qcow2", source.name, *more], time.monotonic() + QEMU_SECONDS
    with subprocess.Popen(command, cwd=source.parent, stdout=PIPE, stderr=PIPE, text=True) as process:
        try:
            while time.monotonic() < deadline:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    said, complained = process.communicate(timeout=1)
                    return subprocess.CompletedProcess(command, process.returncode, said, complained)
                go_on()
        finally:
            process.kill()
    raise Unsupported("takes too long to convert")


def _blocks(file: Path, size: int) -> Iterator[Block]:
    """All but those that the file system knows to be holes."""
    with file.open("rb", buffering=0) as raw:
        offset = 0
        while offset < size:
            yield offset, os.pread(raw.fileno(), BLOCK, offset)
            try:
                offset = os.lseek(raw.fileno(), offset + BLOCK, os.SEEK_DATA) // BLOCK * BLOCK
            except OSError as error:
                if error.errno != errno.ENXIO:  # no more data
                    raise
                return
