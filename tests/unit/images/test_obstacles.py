"""What the gateway finds that keeps an image from a disk with 4096-byte sectors, or from a mirror."""

import gzip
import lzma
import random

import pytest

from temper.agent import stream
from temper.agent.disks import EFI_SYSTEM
from temper.lab.mirrorable import FILES, IN_INITRD, cpio, file_system
from tests.disk_images import MIB, partitioned, with_efi_files, with_mbr
from workers.gateway.contents import obstacles_of
from workers.gateway.contents.ext4 import Ext4
from workers.gateway.contents.initrd import zstd

INITRD = "boot/initrd.img-6.1.0"
XFS = b"XFSB".ljust(102, b"\0")


@pytest.fixture
def found(tmp_path):
    def examined(image):
        blocks = ((at, image[at : at + MIB]) for at in range(0, len(image), MIB))
        (tmp_path / "stream").write_bytes(b"".join(stream.frames(blocks, stream.Digest())))
        return obstacles_of(tmp_path / "stream")

    return examined


def with_partitions(*contents):
    table = f"label: gpt\nstart=1MiB,size=1MiB,type={EFI_SYSTEM}\n" + "size=2MiB\n" * len(contents)
    return partitioned(bytes(2 * MIB) + b"".join(each.ljust(2 * MIB, b"\0") for each in contents) + bytes(MIB), table)


def with_files(changes):
    return with_partitions(file_system(2 * MIB, {name: text for name, text in (FILES | changes).items() if text}))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress, zstd.compress])
def test_an_image_like_debian_s_with_mdadm_has_none(found, pack):
    microcode = cpio(("kernel/x86/microcode/GenuineIntel.bin",)).ljust(512, b"\0")
    grub = FILES["boot/grub/grub.cfg"] + b"linux /boot/memtest86+x64.efi\n"
    assert found(with_files({INITRD: microcode + pack(cpio(IN_INITRD)), "boot/grub/grub.cfg": grub})).to_json() == {}


def test_boot_may_be_a_partition_of_its_own(found):
    boot = {name.removeprefix("boot/"): text for name, text in FILES.items() if name.startswith("boot/")}
    image = with_partitions(file_system(2 * MIB, boot), file_system(2 * MIB, {"etc/fstab": FILES["etc/fstab"]}))
    assert found(image).mirror is None


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({INITRD: cpio(IN_INITRD[:1])}, "no mdadm in /boot/initrd.img-6.1.0"),
        ({"boot/initrd.img-6.2.0": cpio(IN_INITRD[:3])}, "no kernel module raid1 in /boot/initrd.img-6.2.0"),
        ({INITRD: cpio(IN_INITRD[1:])}, "initramfs-tools did not make"),
        ({INITRD: b""}, "0 files named"),
        ({INITRD: b"\x02\x21\x4c\x18 lz4"}, "not compressed with gzip"),
        ({INITRD: FILES[INITRD][:-20]}, "damaged initrd"),
        ({"etc/fstab": b"# PARTUUID=a\nPARTUUID=b\x1b[2J / ext4\n"}, "PARTUUID=b [2J in /etc/fstab"),
        ({"etc/fstab": b"/dev/vda15 /boot/efi vfat\n"}, "/dev/vda15 in /etc/fstab"),
        ({"boot/grub/grub.cfg": b"linux /a root=UUID=a\n\tlinux\t/a root=PARTUUID=b ro\n"}, "root=PARTUUID=b in"),
        ({"boot/grub/grub.cfg": b"blscfg\n"}, "starts no kernel"),
    ],
)
def test_a_system_that_would_not_start_from_the_arrays_cannot_be_mirrored(found, changes, says):
    obstacles = found(with_files(changes))
    assert says in obstacles.mirror
    assert obstacles.large_sectors is None


@pytest.mark.parametrize(
    ("content", "on_large_sectors", "on_a_mirror"),
    [
        (XFS + b"\x02\0", "partition 2 an XFS with sectors of 512 bytes", "XFS in partition 2"),
        (XFS + b"\x10\0", None, "XFS in partition 2"),
        (bytes(512) + b"LABELONE", "LVM, which Temper cannot check", "LVM in partition 2"),
        (bytes(2**16 + 64) + b"_BHRfS_M", None, "btrfs in partition 2"),
        (b"", None, "no known file system in partition 2"),
    ],
    ids=["xfs", "xfs-4096", "lvm", "btrfs", "empty"],
)
def test_other_file_systems(found, content, on_large_sectors, on_a_mirror):
    obstacles = found(with_partitions(content))
    assert on_large_sectors in obstacles.large_sectors if on_large_sectors else obstacles.large_sectors is None
    assert on_a_mirror in obstacles.mirror


def test_what_else_cannot_lie_on_large_sectors(found, tmp_path):
    small_blocks = found(with_partitions(file_system(2 * MIB, options=("-b", "1024"))))
    assert ("ext4 with blocks of 1024 bytes" in small_blocks.large_sectors, small_blocks.mirror) == (True, None)
    assert found(with_mbr()).to_json() == {"largeSectors": "has no GPT", "mirror": "has no GPT"}
    assert "multiple of 4096" in found(partitioned(bytes(4 * MIB), "label: gpt\nstart=2049,size=9\n")).large_sectors
    crowded = with_efi_files(tmp_path, [f"EFI/BOOT/{number}" for number in range(250)], 1)
    assert "more files than" in found(crowded).large_sectors
    assert "partition 2 a FAT with sectors of 512" in found(with_partitions(crowded[MIB : 2 * MIB])).large_sectors


@pytest.mark.parametrize(
    "options", [("-b", "4096"), ("-b", "1024", "-O", "64bit"), ("-t", "ext2", "-b", "1024", "-O", "^extent,^64bit")]
)
def test_a_file_in_many_pieces_is_read_as_it_was_written(options):
    noise = random.Random(0).randbytes
    content = b"".join(noise(4096) + bytes(4096) for _ in range(100)) + b"end"  # mkfs.ext4 leaves holes for zeros
    files = {f"a/b/{number}": b"x" for number in range(200)} | {"a/b/file": content}
    made = file_system(4 * MIB, files, options)
    system = Ext4(lambda offset, length: made[offset : offset + length], 0)
    assert (system.content("/a/b/file"), system.content("/a/b"), system.content("/a/c/d")) == (content, None, None)
    assert len(system.names_in("/a/b")) == len(files) + len([".", ".."])


def test_damage_to_a_file_system_is_an_obstacle_at_worst(found):
    image, chance = with_files({}), random.Random(0)
    used = [at for at in range(2 * MIB, 4 * MIB) if image[at]]
    answers = set()
    for _ in range(20):
        damaged = bytearray(image)
        for at in chance.sample(used, 60):
            damaged[at] = chance.randrange(256)
        answers.add(found(bytes(damaged)).mirror)
    assert len(answers) > 2
