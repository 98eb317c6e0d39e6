"""The agent's Linux side, as far as it can be judged without booting. tests/vm does the rest."""

import json
import os
import time
from types import SimpleNamespace

import pytest

from temper.agent.disks import Refused
from temper.agent.linux import boot_entry, clock, storage
from temper.agent.linux.device import BlockDevice
from temper.agent.linux.inventory import Seen, describe
from temper.agent.log import Log
from temper.api.reports import Disk

PCI = "/sys/devices/pci0000:00/0000:00:03.0"
USB = f"{PCI}/usb1/1-1/1-1:1.0/host6/target6:0:0/6:0:0:0"


def row(name="sda", **columns):
    return {"name": name, "type": "disk", "size": 2**30, "rota": False, "log-sec": 512} | columns


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        (Seen(row(tran="sata"), f"{PCI}/ata1/host0"), "Local"),
        (Seen(row(tran="sas"), f"{PCI}/host0/port-0:0/expander-0:0/port-0:0:1/end_device-0:0:1"), "Local"),
        (Seen(row(vendor="DELL", model="Virtual Disk"), f"{PCI}/host0"), "Local"),
        (Seen(row("nvme0n1"), PCI, nvme_transports=["pcie"]), "Local"),
        (Seen(row("nvme0n1"), PCI, nvme_transports=["pcie", "pcie"]), "Multipath"),
        (Seen(row("nvme0n1"), PCI, nvme_transports=["tcp"]), "SAN"),
        (Seen(row("nvme0n1"), PCI, nvme_transports=["fc", "fc"]), "SAN"),
        (Seen(row(), f"{PCI}/host7/rport-7:0-2/target7:0:0"), "SAN"),
        (Seen(row(), "/sys/devices/platform/host3/session1/target3:0:0"), "SAN"),
        (Seen(row(tran="iscsi"), PCI), "SAN"),
        (Seen(row(vendor="SanDisk ", model="Ceramic Kilo"), USB), "USB"),
        (Seen(row(vendor="iDRAC", model="LCDRIVE"), USB), "Virtual"),
        (Seen(row(vendor="HP iLO", model="LUN 00 Media 0"), USB), "Virtual"),
        (Seen(row(vendor="AMI", model="Virtual HDisk0"), USB), "Virtual"),
        (Seen(row(vendor="Linux", model="File-Stor_Gadget"), USB), "Virtual"),
    ],
)
def test_attachment(seen, expected):
    assert [disk["attachment"] for disk in describe([seen])] == [expected]


def test_paths_to_one_disk_are_multipath_but_disks_without_a_wwn_are_not():
    wwns = ["0x5000c500a1", "0x5000c500a1", "0x5000c500a2", None, None, "0x0000000000000000", "0x0000000000000000"]
    found = describe([Seen(row(f"sd{'abcdefg'[n]}", wwn=wwn), PCI) for n, wwn in enumerate(wwns)])
    assert [disk["path"] for disk in found if disk["attachment"] != "Local"] == ["/dev/sda", "/dev/sdb"]


def test_what_is_no_disk_is_left_out():
    rows = [row("sr0", type="rom"), row("loop0", type="loop"), row("zram0"), row("mmcblk0boot0"), row("sdb", size=0)]
    assert describe([Seen(listing, PCI) for listing in rows]) == []


def test_the_report_stays_within_what_the_gateway_takes_and_keeps_the_local_disk():
    local = Seen(row("sdzz", model="m" * 999), PCI, links=["x" * 999, *(f"/dev/disk/by-id/{n}" for n in range(99))])
    found = describe([*(Seen(row(f"sda{n}", tran="fc"), PCI) for n in range(400)), local])
    assert len(found) == 256
    assert Disk.model_validate(found[0] | {"content": {"state": "Blank", "fingerprint": ""}}).path == "/dev/sdzz"


@pytest.mark.parametrize("sign", ["run/udev/queue", "sys/class/nvme/nvme0/state"])
def test_a_disk_is_awaited_for_as_long_as_its_controller_is_starting(tmp_path, monkeypatch, sign):
    monkeypatch.setattr(storage, "QUIET_SECONDS", 0.05)
    (tmp_path / "sys/block/sda").mkdir(parents=True)
    (tmp_path / sign).parent.mkdir(parents=True)
    (tmp_path / sign).write_text("connecting\n")

    def come_up():
        (tmp_path / "sys/block/nvme0n1").mkdir()
        (tmp_path / sign).unlink()

    def lsblk(*_):
        return json.dumps({"blockdevices": [row(device.name) for device in (tmp_path / "sys/block").iterdir()]})

    naps, real_sleep = [], time.sleep

    def oversleep(_):
        """As on a loaded server, where one sleep outlasts the whole quiet time."""
        real_sleep(2 * storage.QUIET_SECONDS)
        naps.append(None)
        if len(naps) == 3:
            come_up()

    monkeypatch.setattr(storage, "time", SimpleNamespace(monotonic=time.monotonic, sleep=oversleep))
    assert [disk["path"] for disk in storage.Storage(lsblk, Log(), tmp_path).disks()] == ["/dev/nvme0n1", "/dev/sda"]


def test_a_controller_that_never_starts_or_has_no_driver_is_named_in_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "QUIET_SECONDS", 0.05)
    monkeypatch.setattr(storage, "PATIENCE_SECONDS", 0)
    for name, text in {"class/nvme/nvme3/state": "resetting", "bus/pci/devices/0000:3b:00.0/class": "0x010400"}.items():
        (tmp_path / "sys" / name).parent.mkdir(parents=True)
        (tmp_path / "sys" / name).write_text(text)
    log = Log()
    storage.Storage(lambda *_: '{"blockdevices": []}', log, tmp_path).disks()
    assert ["nvme3" in log.tail()[0], "0000:3b:00.0" in log.tail()[1]] == [True, True]


@pytest.mark.parametrize(("offset", "length"), [(0, 0), (5, 7), (1, 2**21), (2**16, 2**16)])
def test_zeroing_touches_just_its_range(tmp_path, offset, length):
    (tmp_path / "disk").write_bytes(b"x" * 2**22)
    with (tmp_path / "disk").open("r+b") as file:
        device = BlockDevice(file.fileno())
        device.zero(offset, length)
        assert device.read(0, 2**23) == b"x" * offset + bytes(length) + b"x" * (2**22 - offset - length)
        os.ftruncate(file.fileno(), 10)
        with pytest.raises(OSError, match="gone"):
            device.read(0, 20)


@pytest.mark.parametrize(
    ("files", "loader"),
    [
        ("/EFI/BOOT/BOOTX64.EFI /EFI/ubuntu/grubx64.efi /EFI/ubuntu/shimx64.efi", r"\EFI\ubuntu\shimx64.efi"),
        ("/efi/boot/bootx64.efi /efi/boot/shimx64.efi /efi/arch/grubx64.efi", r"\efi\boot\bootx64.efi"),
        ("/EFI/systemd/systemd-bootx64.efi", r"\EFI\systemd\systemd-bootx64.efi"),
    ],
)
def test_the_loader_is_the_image_s_own(files, loader):
    assert boot_entry.choose_loader(files.split(), "amd64") == loader
    on_arm = [text.replace("x64", "aa64").replace("X64", "AA64") for text in (files, loader)]
    assert boot_entry.choose_loader([*files.split(), *on_arm[0].split()], "arm64") == on_arm[1]


def test_an_image_for_another_processor_is_refused():
    with pytest.raises(Refused, match="no loader"):
        boot_entry.choose_loader(["/EFI/BOOT/BOOTAA64.EFI"], "amd64")


def test_only_temper_s_own_boot_entries_are_replaced():
    partitions = [{"node": "/dev/nvme0n1p15", "start": 8}, {"node": "/dev/nvme0n1p5", "start": 2048}]
    answers = {
        "sfdisk": json.dumps({"partitiontable": {"sectorsize": 512, "partitions": partitions}}),
        "mdir": "::/EFI/\n::/EFI/BOOT/BOOTX64.EFI\n",
        "efibootmgr": "BootOrder: 0001\nBoot0001* Temperature tool\nBoot000A* Temper\nBoot000B  Temper\tHD(1,GPT)\n",
    }
    ran = []
    boot_entry.add(lambda *command: ran.append(command) or answers[command[0]], {"/dev/nvme0n1": 5}, "amd64")
    assert "/dev/nvme0n1@@1048576" in ran[1]
    assert [command[-1] for command in ran if "--delete-bootnum" in command] == ["000A", "000B"]
    assert "--create" in ran[-1]


def test_only_a_clock_that_would_refuse_the_gateway_is_set():
    now = int(time.time())
    for begins, ends in [(now - 50 * clock.DAY, now + 50 * clock.DAY), (now - 3600, now + 3600)]:
        assert clock.plausible(now, begins, ends) == now
        assert all(begins < clock.plausible(wrong, begins, ends) < ends for wrong in (0, 2 * now))
