"""An ordinary image on 4096-byte sectors and on a mirror, as sfdisk, blkid and mtools then see the disks."""

import contextlib
import io
import json
import os
import subprocess
import uuid
from pathlib import Path

import pytest

from temper.agent import efi_partition, md, stream
from temper.agent.disks import BIOS_BOOT, EFI_SYSTEM, Refused
from temper.agent.fat import Fat
from temper.agent.layouts import open_root
from temper.agent.linux.device import BlockDevice
from temper.agent.partitions import partitions
from temper.agent.stamp import MIB, examine, first_boot_offset
from temper.drivers.firstboot.cloud_init import CloudInit
from temper.lab import mirrorable, tools
from tests.disk_images import ON_A_FILE, is_all_zero, partitioned, with_boot_code, with_efi_files, with_mbr
from tests.unit.agent.test_agent import INSTALL

ROOT_BYTES = 2 * MIB
LOADERS = ["EFI/BOOT/BOOTX64.EFI", "EFI/debian/a long name.cfg"]
# Numbered as in Debian's images. The root ends where sfdisk's last usable sector often does: amid 4096 bytes.
TABLE = f"""label: gpt
first-lba: 34
disk14: start=34,size=2014,type={BIOS_BOOT}
disk15: start=1MiB,size=1MiB,type={EFI_SYSTEM}
disk1: start=2MiB,size={ROOT_BYTES // 512 + 3},name=root
"""


class Server:
    """A platform with files for disks."""

    def __init__(self, folder, sector, *mebibytes, boot_mode="UEFI"):
        self.sector, self.boot_mode, self.entries = sector, boot_mode, None
        self.after_each_write = lambda: None
        self.paths = [str(folder / name) for name in "ab"[: len(mebibytes)]]
        for path, size in zip(self.paths, mebibytes, strict=True):
            Path(path).write_bytes(b"old data" * MIB)
            os.truncate(path, size * MIB)

    @contextlib.contextmanager
    def open(server, path):
        class Disk(BlockDevice):
            def write(self, offset, data):
                super().write(offset, data)
                server.after_each_write()

            def zero(self, offset, length):
                if not is_all_zero(self.read(offset, length)):
                    self.write(offset, bytes(length))

            def sync(self):
                pass

        with Path(path).open("r+b", buffering=0) as file:
            yield Disk(file.fileno())

    def disks(self):
        return [{"path": path, "sectorSize": self.sector, "rotational": True} for path in self.paths]

    def run(self, program, *arguments, stdin=""):
        start = (
            [tools.program(program), ON_A_FILE, f"--sector-size={self.sector}"] if program == "sfdisk" else [program]
        )
        return subprocess.run([*start, *arguments], input=stdin, capture_output=True, text=True, check=True).stdout

    def set_boot_entries(self, partitions):
        self.entries = partitions

    def carry_out(self, act, **order):
        disk, *halves = self.paths
        order |= {"disk": disk, "halves": halves, "others": dict.fromkeys(halves, ""), "install": INSTALL}
        with open_root(self, order) as root:
            return act(root)

    def write(self, image, seed=b"seed"):
        digest = stream.Digest()
        sent = b"".join(stream.frames(((at, image[at : at + MIB]) for at in range(0, len(image), MIB)), digest))
        described = {"size": len(image), "content": str(digest)}
        self.carry_out(lambda root: root.write(seed, io.BytesIO(sent).read), image=described)

    def contents(self):
        with contextlib.ExitStack() as stack:
            return [examine(stack.enter_context(self.open(path))) for path in self.paths]

    def table(self, path):
        assert "No errors detected" in self.run("sfdisk", "--verify", path)
        return {found.number: found for found in partitions(self, path)}


def blkid(path, offset, size):
    command = [tools.prefix() / "sbin/blkid", "--probe", f"--offset={offset}", f"--size={size}", "-o", "export", path]
    return dict(line.split("=", 1) for line in subprocess.run(command, capture_output=True, text=True).stdout.split())


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    efi = with_efi_files(tmp_path_factory.mktemp("efi"), LOADERS, 1, "-N", "1234abcd")[MIB : 2 * MIB]
    efi = efi.replace(b"EFI        \x08", b"esp        \x08")  # its label
    content = b"GRUB" * (MIB // 4) + efi + mirrorable.file_system(ROOT_BYTES) + bytes(MIB)
    return with_boot_code(partitioned(content, TABLE))


def test_on_large_sectors_the_partitions_keep_their_numbers_ids_and_files(tmp_path, image):
    server = Server(tmp_path, 4096, 20)
    server.write(image)
    (path,), (content,) = server.paths, server.contents()
    table = server.table(path)
    assert (content["state"], content["install"], server.entries) == ("Installed", INSTALL, {path: 15})
    assert {number: (found.offset, found.size) for number, found in table.items()} == {
        15: (MIB, MIB),
        1: (2 * MIB, ROOT_BYTES + 4096),
        2: (first_boot_offset(20 * MIB), 8 * MIB),
    }
    (tmp_path / "image").write_bytes(image)
    before = json.loads(Server(tmp_path, 512).run("sfdisk", "--json", tmp_path / "image"))["partitiontable"]
    assert {before["partitions"][at]["uuid"].lower() for at in (0, 2)} < set(content["partitions"])
    assert Path(path).read_bytes()[2 * MIB : 4 * MIB] == image[2 * MIB : 4 * MIB]
    efi = blkid(path, MIB, MIB)
    assert (efi["UUID"], efi["LABEL"], efi["BLOCK_SIZE"]) == ("1234-ABCD", "esp", "4096")
    assert [server.run("mtype", "-i", f"{path}@@{MIB}", f"::{name}") for name in LOADERS] == ["MZ", "MZ"]


def seed_labels(server, image):
    """Of the partitions that fill the room for the seed, on each disk."""
    server.write(image, CloudInit().render({"instance-id": "i", "local-hostname": "h", "public-keys": []}, {}, b"", {}))
    assert {content["state"] for content in server.contents()} == {"Installed"}
    for path in server.paths:
        own = [found for found in server.table(path).values() if found.offset >= first_boot_offset(22 * MIB)]
        assert sum(found.size for found in own) == 8 * MIB
        yield [blkid(path, found.offset, found.size)["LABEL"] for found in own]


@pytest.mark.parametrize("sizes", [[22], [22, 22]])
@pytest.mark.parametrize("sector", [512, 4096])
def test_nocloud_and_configdrive_each_get_a_partition(tmp_path, image, sector, sizes):
    assert list(seed_labels(Server(tmp_path, sector, *sizes), image)) == [["cidata", "config-2"]] * len(sizes)


@pytest.mark.parametrize(("used", "labels"), [(2, ["cidata", "config-2"]), (3, ["cidata"])])
def test_the_last_free_entry_of_an_mbr_goes_to_nocloud(tmp_path, used, labels):
    image = with_mbr("".join(f"start={2048 + 512 * number},size=512\n" for number in range(used)))
    assert list(seed_labels(Server(tmp_path, 512, 22, boot_mode="Legacy"), image)) == [labels]


@pytest.mark.parametrize(("sectors", "kind"), [(25_600, "FAT16"), (65_600, "FAT16"), (66_000, "FAT32")])
def test_a_fat32_stays_one_only_with_as_many_clusters_as_firmware_expects(tmp_path, sectors, kind):
    server, old, size = Server(tmp_path, 4096), tmp_path / "old", sectors * 4096
    server.run("mformat", "-i", old, "-C", "-F", "-T", str(size // 512), "-h", "1", "-s", "1", "::")
    with old.open("rb") as before, (tmp_path / "new").open("wb") as new:
        fat = Fat(BlockDevice(before.fileno()).read)
        for offset, data in efi_partition.remade(server, str(old), 0, size, fat):
            os.pwrite(new.fileno(), data, offset)
        new.truncate(size)
    found = blkid(tmp_path / "new", 0, size)
    assert (found["VERSION"], found["UUID"]) == (kind, blkid(old, 0, size)["UUID"])
    free = server.run("mdir", "-i", tmp_path / "new", "::").rpartition("No files")[2]
    assert int("".join(filter(str.isdigit, free))) >= efi_partition.room_in(size)


@pytest.mark.parametrize(("sector", "boot_mode"), [(512, "UEFI"), (512, "Legacy"), (4096, "UEFI")])
def test_each_half_has_all_that_it_needs_to_boot_and_shows_no_bare_file_system(tmp_path, image, sector, boot_mode):
    server = Server(tmp_path, sector, 30, 22, boot_mode=boot_mode)
    server.write(image)
    assert server.entries == (dict.fromkeys(server.paths, 15) if boot_mode == "UEFI" else None)
    first, second = server.contents()
    assert [(half["state"], half["install"]) for half in (first, second)] == [("Installed", INSTALL)] * 2
    assert first["arrays"] == second["arrays"] == [str(md.array_id(INSTALL, number)) for number in (1, 15)]
    assert not set(first["partitions"]) & set(second["partitions"])
    members = []
    for path in server.paths:
        table, held = server.table(path), Path(path).read_bytes()
        root = table[1]
        assert root.offset + root.size == first_boot_offset(22 * MIB), "it has all the room of the smaller disk"
        assert held[root.offset :].startswith(image[2 * MIB : 4 * MIB])
        assert held[table[2].offset :].startswith(b"seed")
        assert server.run("mtype", "-i", f"{path}@@{table[15].offset}", f"::{LOADERS[0]}") == "MZ"
        assert sector == 4096 or (held[:440], held[34 * 512 : MIB]) == (image[:440], image[34 * 512 : MIB])
        for number in (1, 15):
            members.append(found := blkid(path, table[number].offset, table[number].size))
            assert (found["TYPE"], found["VERSION"]) == ("linux_raid_member", "1.0")
            assert uuid.UUID(found["UUID"]) == md.array_id(INSTALL, number)
    assert len({member["UUID_SUB"] for member in members}) == 4


def test_wherever_a_mirror_is_cut_short_it_is_known_for_this_install_s_own_and_hides_no_superblock(tmp_path, image):
    server, states = Server(tmp_path, 4096, 17, 17), []
    untouched = server.contents()[1]

    def look():
        first, second = server.contents()
        assert first["install"] == INSTALL
        assert second.get("install") == INSTALL or second == untouched
        assert "arrays" in first or md.MAGIC not in Path(server.paths[0]).read_bytes(), "an erase goes by the table"
        assert server.entries or first["state"] == "Writing"
        states.append((first["state"], second["state"]))

    server.after_each_write = look
    server.write(image)
    expected = [("Writing", "Unknown"), ("Writing", "Writing"), ("Installed", "Writing"), ("Installed", "Installed")]
    assert list(dict.fromkeys(states)) == expected


@pytest.mark.parametrize("whole", [False, True])
def test_wherever_an_erase_of_a_mirror_is_cut_short_each_half_has_its_stamp_or_is_blank(tmp_path, image, whole):
    server, seen = Server(tmp_path, 512, 17, 24), []
    server.write(image)
    server.after_each_write = lambda: seen.extend(half["state"] for half in server.contents())
    assert set(server.carry_out(lambda root: root.erase(), whole=whole)) == set(server.paths)
    assert (set(seen), seen[-2:]) == ({"Installed", "Erasing", "Blank"}, ["Blank"] * 2)


@pytest.mark.parametrize(
    ("sector", "sizes", "table", "says"),
    [
        (4096, [20], "label: gpt\nstart=2049,size=1MiB\n", "number 1, that does not start at a multiple of 4096"),
        (4096, [20], "label: dos\nstart=1MiB,size=1MiB\n", "has no GPT"),
        (520, [20], TABLE, "520 bytes"),
        (512, [20, 15], TABLE, "room for 6"),
        (512, [20, 20], f"label: gpt\nstart=1MiB,size=1MiB\nstart=2MiB,size=1MiB,type={BIOS_BOOT}\n", "BIOS boot"),
    ],
)
def test_what_cannot_work_is_refused_before_any_write(tmp_path, sector, sizes, table, says):
    server = Server(tmp_path, sector, *sizes)
    server.after_each_write = lambda: pytest.fail("it has written")
    with pytest.raises(Refused, match=says):
        server.write(partitioned(bytes(5 * MIB), table))
