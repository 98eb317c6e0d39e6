"""Turns an image, as its distribution publishes it, into the agent's stream. The format is told from the content."""

import contextlib
import errno
import gzip
import lzma
import os
import shutil
import subprocess
import time
import zlib
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import BinaryIO, NamedTuple, Protocol

from temper.agent.parallel import in_order
from temper.agent.stream import BLOCK, Digest, across, frames
from temper.api.machine_class import BootPlatform
from workers.gateway import qcow2
from workers.gateway.bootable import Unsupported, platforms
from workers.gateway.compressors import fast_zlib, zstd

MAX_IMAGE_BYTES = 256 * 2**30
QEMU_SECONDS = 3600
MAX_XZ_MEMORY = 2**30

Hold = Callable[[int], None]
"""Called repeatedly with the bytes that the folder is about to hold. It raises to stop the conversion."""

_SOUND, _CORRUPT, _LEAKING = 0, 2, 3  # statuses of `qemu-img check`. Leaked clusters do no harm.
_OTHER_FORMATS = {b"BZh9": "bzip2", b"PK\3\4": "zip", b"KDMV": "VMDK", b"vhdxfile": "VHDX", b"conectix": "VHD"}


class Converted(NamedTuple):
    size: int
    """Of the disk."""
    content: str
    """The stream's digest."""
    boots_on: list[BootPlatform]


class Disk(Protocol):
    size: int

    def starts(self) -> Iterator[int]:
        """Of the first block, and of each other one that is not known to be a hole."""

    def block(self, start: int) -> bytes:
        """Empty beyond the disk's end. Several threads may call it at once."""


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
    hold = _beside(source, hold)
    with source.open("rb", buffering=0) as file, target.open("wb") as stream:
        disk: Disk = _checked_qcow2(source, file, head, hold) if head.startswith(qcow2.MAGIC) else Raw(file)
        boots_on = platforms(across(disk.block), disk.size)
        content = _write_stream(disk, stream, hold)
    source.unlink()
    return Converted(disk.size, content, boots_on)


def _write_stream(disk: Disk, stream: BinaryIO, hold: Hold) -> str:
    """Returns its digest."""

    def starts() -> Iterator[int]:
        for start in disk.starts():
            hold(stream.tell())  # or it could not be stopped amid blocks of zeros, which make no frames
            yield start

    digest = Digest()
    with contextlib.closing(in_order(lambda start: (start, disk.block(start)), starts())) as blocks:
        for frame in frames(blocks, digest, fast_zlib.compress):
            hold(stream.tell() + len(frame))
            stream.write(frame)
    stream.flush()
    os.fsync(stream.fileno())
    return str(digest)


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


def _checked_qcow2(source: Path, file: BinaryIO, head: bytes, hold: Hold) -> Disk:
    header = qcow2.header_of(head)
    check_size(header.size)
    if shutil.which("qemu-img") is None:
        raise Unsupported("is a qcow2 file, and the gateway has no qemu-img to check it with")
    status, complaint = _qemu_img_check(source, lambda: hold(0))
    if status == _CORRUPT:
        raise Unsupported("is damaged or cut short, as `qemu-img check` shows")
    if status not in (_SOUND, _LEAKING):
        raise Unsupported(f"cannot be converted: {complaint}")
    return qcow2.Qcow2(file, header)


def _qemu_img_check(source: Path, go_on: Callable[[], None]) -> tuple[int, str]:
    """`go_on` is called first, and then every second. It raises to stop the program."""
    go_on()
    command, deadline = ["qemu-img", "check", "-f", "qcow2", source.name], time.monotonic() + QEMU_SECONDS
    with subprocess.Popen(command, cwd=source.parent, stdout=DEVNULL, stderr=PIPE, text=True) as process:
        try:
            while time.monotonic() < deadline:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    _, complaint = process.communicate(timeout=1)
                    return process.returncode, complaint
                go_on()
        finally:
            process.kill()
    raise Unsupported("takes too long to check")


class Raw:
    def __init__(self, file: BinaryIO) -> None:
        self._descriptor = file.fileno()
        self.size = os.fstat(self._descriptor).st_size

    def starts(self) -> Iterator[int]:
        start = 0
        while start < self.size:
            yield start
            try:
                start = os.lseek(self._descriptor, start + BLOCK, os.SEEK_DATA) // BLOCK * BLOCK
            except OSError as error:
                if error.errno != errno.ENXIO:  # no more data
                    raise
                return

    def block(self, start: int) -> bytes:
        return os.pread(self._descriptor, BLOCK, min(start, self.size))
