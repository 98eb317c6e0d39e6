"""The gateway's own reader of qcow2, against qemu-img's."""

import random
import struct
import subprocess

import pytest

from temper.agent.stream import BLOCK
from tests.support import needs_qemu_img
from workers.gateway import qcow2
from workers.gateway.bootable import Unsupported

pytestmark = needs_qemu_img

_LUCK = random.Random(0)
# Clusters that shrink and that do not, holes of several blocks, and an end amid a cluster.
DISK = _LUCK.randbytes(70_000) + b"text" * 300_000 + bytes(5 * BLOCK) + _LUCK.randbytes(5000).hex().encode()
DISK = DISK.ljust(12 * BLOCK, b"\0") + b"last" * 384
CHANGES = ["write -z 128k 64k", "write -P 7 3000k 3k", "discard 512k 128k", "write -z 4k 4k", "write -P 9 1023k 2k"]


def qemu_img(*arguments):
    subprocess.run(["qemu-img", *arguments], check=True)


def made(folder, *flags):
    (raw := folder / "raw").write_bytes(DISK)
    qemu_img("convert", "-f", "raw", "-O", "qcow2", *flags, raw, folder / "qcow2")
    return folder / "qcow2"


def read(path):
    """The disk, and the numbers of the blocks that were not passed over."""
    with path.open("rb") as file:
        disk = qcow2.Qcow2(file, qcow2.header_of(file.read(512)))
        content = bytearray(disk.size)
        for start in (starts := list(disk.starts())):
            content[start : start + BLOCK] = disk.block(start)
        assert disk.block(13 * BLOCK) == disk.block(2**70) == b""
    return content, [start // BLOCK for start in starts]


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-c",
        "-c -o compat=0.10",
        "-c -o cluster_size=2k",
        "-c -o cluster_size=2M",
        "-c -o compression_type=zstd",
        "-c -o extended_l2=on",
        "-o extended_l2=on,cluster_size=16k",
        "-o extended_l2=on,cluster_size=2M",
        "-o preallocation=metadata,lazy_refcounts=on",
    ],
)
def test_each_kind_of_qcow2_reads_as_qemu_reads_it_when_new_and_after_use(tmp_path, flags):
    path = made(tmp_path, *flags.split())
    assert read(path)[0] == DISK
    for changes in (CHANGES[:3], CHANGES[3:]):
        subprocess.run(["qemu-io", "-f", "qcow2", *(f"-c{change}" for change in changes), path], check=True)
        qemu_img("convert", "-f", "qcow2", "-O", "raw", path, tmp_path / "raw")
        assert DISK != read(path)[0] == (tmp_path / "raw").read_bytes()
        qemu_img("snapshot", "-c", "earlier", path)


def test_holes_are_passed_over(tmp_path):
    assert read(made(tmp_path, "-c"))[1] == [0, 1, 6, 12]


@pytest.mark.parametrize("compression", ["zlib", "zstd"])
@pytest.mark.parametrize("damage", [b"\xff" * 8, b"\x03\x00", b"\x28\xb5\x2f\xfd\x20\x00\x01\x00\x00"])
def test_a_cluster_that_does_not_unpack_to_its_length_is_refused(tmp_path, compression, damage):
    """`qemu-img check` does not look into clusters. The last two are empty streams of deflate and of zstd."""
    content = bytearray((path := made(tmp_path, "-c", "-o", f"compression_type={compression}")).read_bytes())
    (l1,) = struct.unpack_from(">Q", content, 40)
    l2 = struct.unpack_from(">Q", content, l1)[0] % 2**56
    third = struct.unpack_from(">Q", content, l2 + 16)[0] % 2**54
    content[third : third + 16] = damage.ljust(16, b"\xff")
    path.write_bytes(content)
    with pytest.raises(Unsupported, match="cluster"):
        read(path)


@pytest.mark.parametrize("changes", [{79: 1 << 5}, {79: 1 << 3, 104: 2}], ids=["feature", "compression"])
def test_what_a_later_qemu_may_add_is_refused_and_not_misread(tmp_path, changes):
    head = bytearray(made(tmp_path).read_bytes()[:512])
    for place, value in changes.items():
        head[place] = value
    with pytest.raises(Unsupported, match="does not know"):
        qcow2.header_of(head)
