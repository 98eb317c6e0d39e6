"""The boot ISO on hardware that the lab's servers do not have, before a stand-in for the gateway."""

import contextlib
import http.server
import json
import os
import queue
import shutil
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from rich.console import Console

from temper.agent import stream
from temper.agent.disks import BIOS_BOOT, EFI_SYSTEM
from temper.agent.stamp import MIB, examine
from temper.api.reports import AgentReport
from temper.lab.folder import LAB_FROM_GUEST
from temper.lab.rack.system import read_file
from temper.lab.vm import artifacts, qemu
from temper.lab.vm.image import install_bios_grub
from temper.ramdisk import debian, efi
from temper.ramdisk.slot import BootIso, fill
from tests.support import eventually, serving
from tests.unit.agent.test_agent import Machine
from workers.gateway.bootable import check_bootable

pytestmark = pytest.mark.timeout(1800)

PATIENCE = 600
UUID = str(uuid.uuid4())
MACS = ["02:00:00:00:01:01", "02:00:00:00:01:02"]
DAY = 24 * 3600


class Bench:
    def __init__(self, folder, ca):
        self.folder, self.ca = folder, ca
        self.console = folder / "console.log"
        self.received, self.orders, self.stream = {}, queue.Queue(), b""
        self.port = None

    def handler(bench):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                bench.received[self.path.rpartition("/")[2]] = body
                self.answer(b"")

            do_PUT = do_POST

            def do_GET(self):
                if "/order" not in self.path:
                    return self.answer(bench.stream if self.path.endswith("/image") else b"seed")
                try:
                    return self.answer(json.dumps(bench.orders.get(timeout=5)).encode())
                except queue.Empty:
                    return self.answer(b"")

            def answer(self, body):
                self.send_response(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        return Handler

    def await_(self, what):
        return eventually(lambda: self.received[what], patience=PATIENCE)

    def await_console(self, text):
        eventually(lambda: text in self.console.read_text(errors="replace"), patience=PATIENCE)

    def write(self, disk, image):
        blocks, digest = [(at, image[at : at + MIB]) for at in range(0, len(image), MIB)], stream.Digest()
        self.stream = b"".join(stream.frames(blocks, digest))
        self.received.pop("result", None)
        order = {"id": "o", "action": "Write", "disk": disk["path"], "expect": disk["content"]["fingerprint"]}
        self.orders.put(order | {"install": str(uuid.uuid4()), "image": {"size": len(image), "content": str(digest)}})

    def erase_securely(self, root, *others):
        expected = {disk.path: disk.content.fingerprint for disk in others}
        order = {"id": "o", "action": "Erase", "disk": root.path, "expect": root.content.fingerprint}
        self.orders.put(order | {"install": str(uuid.uuid4()), "others": expected, "secure": True})

    def iso(self, network, architecture="amd64"):
        now = int(time.time())
        settings = {"url": f"https://{LAB_FROM_GUEST}:{self.port}", "ca": self.ca, "token": "t", "network": network}
        with contextlib.closing(BootIso(artifacts.boot_iso(Console(), architecture))) as iso:
            slot = fill(settings | {"valid": [now - DAY, now + 300 * DAY]})
            (self.folder / "boot.iso").write_bytes(iso.read(slot, 0, iso.size))
        return self.folder / "boot.iso"

    def disk(self, name, device):
        (self.folder / name).touch()
        os.truncate(self.folder / name, 64 * MIB)
        return qemu.drive(name, self.folder / name, device)

    @contextlib.contextmanager
    def powered(self, *hardware, firmware=qemu.FIRMWARE, variables=qemu.BLANK_VARIABLES):
        if not (self.folder / "nvram").exists():
            shutil.copyfile(variables, self.folder / "nvram")
        self.console.write_text("")
        with subprocess.Popen([*qemu.board(UUID, self.folder / "nvram", self.console, firmware), *hardware]) as guest:
            try:
                yield
            finally:
                guest.kill()
                print(self.console.read_text(errors="replace"))


@pytest.fixture
def bench(tmp_path, certificate):
    ca_file, tls = certificate
    bench = Bench(tmp_path, ca_file.read_text())
    with serving(bench.handler(), tls) as url:
        bench.port = int(url.rpartition(":")[2])
        yield bench


def test_under_secure_boot_and_a_wrong_clock_it_finds_dhcp_tells_its_disks_apart_and_erases_them(bench):
    hardware = [
        *("-machine", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"),
        *("-rtc", "base=2001-01-01"),
        *("-device", "qemu-xhci", "-device", "megasas-gen2,id=raid"),
        *("-device", f"e1000e,mac={MACS[0]},romfile="),  # it has no cable
        *qemu.nic("nic", MACS[1], [bench.port]),
        *("-drive", f"id=cd,if=none,format=raw,media=cdrom,file={bench.iso(None)}"),
        *("-device", "usb-storage,drive=cd,bootindex=0"),
        *bench.disk("nvme", "nvme,serial=NVME,logical_block_size=4096,physical_block_size=4096"),
        *bench.disk("sata", "ide-hd,bus=ide.0,serial=SATA,wwn=0x5000c50000000001,model=Platters,rotation_rate=7200"),
        *bench.disk("raid", "scsi-hd,bus=raid.0,serial=RAID,vendor=DELL,product=Virtual Disk,rotation_rate=1"),
        *bench.disk("stick", "usb-storage,serial=STICK"),
        *("-device", "usb-bot,id=bmc,serial=BMC"),
        *bench.disk("bmc", "scsi-hd,bus=bmc.0,vendor=iDRAC,product=Virtual Floppy"),
        *bench.disk("path-a", "scsi-hd,bus=scsi.0,serial=SHELF,wwn=0x5000c50000000002"),
        *bench.disk("path-b", "scsi-hd,bus=scsi.0,serial=SHELF,wwn=0x5000c50000000002"),
    ]
    secure = {
        "firmware": Path("/usr/share/OVMF/OVMF_CODE_4M.ms.fd"),
        "variables": Path("/usr/share/OVMF/OVMF_VARS_4M.ms.fd"),
    }
    erased = {"SATA": "Overwrite", "NVME": "NVMeFormat", "RAID": "Overwrite"}  # all that QEMU's drives offer
    for serial in erased:
        (bench.folder / serial.lower()).write_bytes(bytes(8 * MIB) + b"old data" * 6 * MIB + bytes(8 * MIB))
    with bench.powered(*hardware, **secure):
        report = AgentReport.model_validate(bench.await_("report"))
        disks = {disk.serial: disk for disk in report.disks}
        bench.erase_securely(*(disks[serial] for serial in erased))
        result = bench.await_("result")
    del result["inventory"]
    assert result == {
        "order": "o",
        "error": None,
        "erased": {disks[serial].path: how for serial, how in erased.items()},
    }
    assert [serial for serial in erased if (bench.folder / serial.lower()).read_bytes().strip(b"\0")] == []
    assert "UEFI Secure Boot is enabled" in bench.console.read_text(errors="replace")
    assert "The clock said Mon Jan  1" in bench.console.read_text(errors="replace")
    assert (report.system_uuid, report.macs) == (UUID, MACS)
    assert sorted((disk.serial, disk.attachment, disk.sector_size) for disk in report.disks) == [
        ("BMC", "Virtual", 512),
        ("NVME", "Local", 4096),
        ("RAID", "Local", 512),
        ("SATA", "Local", 512),
        ("SHELF", "Multipath", 512),
        ("SHELF", "Multipath", 512),
        ("STICK", "USB", 512),
    ]
    sata = disks["SATA"]
    assert (sata.size, sata.wwn, sata.model, sata.vendor) == (64 * MIB, "0x5000c50000000001", "Platters", "ATA")
    assert (sata.rotational, sata.hctl.count(":"), sata.content.state) == (True, 3, "Unknown")
    assert disks["STICK"].content.state == "Blank"
    assert {"/dev/disk/by-id/wwn-0x5000c50000000001", "/dev/disk/by-path/pci-0000:00:1f.2-ata-1"} <= set(sata.links)


def image_with(guid, folder, loaders=None):
    efi.make_partition(folder / guid, 8, loaders or {"BOOT/BOOTX64.EFI": b"what matters is which the firmware picks"})
    (folder / "image").write_bytes(bytes(MIB) + (folder / guid).read_bytes() + bytes(7 * MIB))
    table = f"label: gpt\nstart=1MiB,size=8MiB,type={EFI_SYSTEM},uuid={guid}\n"
    debian.run("sfdisk", "--no-reread", "--no-tell-kernel", folder / "image", stdin=table)
    return (folder / "image").read_bytes()


def test_over_an_lacp_bond_it_installs_on_two_disks_and_the_later_one_boots(bench):
    folder, guids = bench.folder, {serial: str(uuid.uuid4()).upper() for serial in ("EARLIER", "LATER")}
    (folder / "later").write_bytes(b"old data" * 8 * MIB)
    network = {
        "ethernets": {name: {"match": {"macaddress": mac}, "mtu": 9000} for name, mac in zip("ab", MACS, strict=True)},
        "bonds": {
            "up": {
                "interfaces": ["a", "b"],
                "parameters": {"mode": "802.3ad", "mii-monitor-interval": 100},
                "mtu": 9000,
                "addresses": ["10.0.2.77/24"],
                "routes": [{"to": "0.0.0.0/0", "via": "10.0.2.2"}],
            }
        },
        "vlans": {
            "up.7": {
                "id": 7,
                "link": "up",
                "mtu": 1500,
                "addresses": ["2001:db8::7/64"],
                "routes": [{"to": "::/0", "via": "2001:db8::1"}],
            }
        },
    }
    hardware = [*bench.disk("earlier", "nvme,serial=EARLIER"), *bench.disk("later", "nvme,serial=LATER")]
    cables = []
    for name, mac in zip("ab", MACS, strict=True):
        cables += [
            *qemu.nic(name, mac, [bench.port]),
            "-object",
            f"filter-dump,id=tap-{name},netdev={name},file={folder / name}.pcap",
        ]
    cables += ["-global", "virtio-net-device.speed=1000", "-global", "virtio-net-device.duplex=full"]  # LACP needs both

    with bench.powered(*hardware, *cables, *qemu.boot_cd(bench.iso(network))):
        disks = {disk["serial"]: disk for disk in bench.await_("report")["disks"]}
        for serial, guid in guids.items():
            bench.write(disks[serial], image_with(guid, folder))
            assert bench.await_("result")["error"] is None
    said = bench.console.read_text(errors="replace")
    assert "DHCP" not in said
    assert "ip ended with" not in said
    assert said.count("--delete-bootnum") == 1
    assert (folder / "later").read_bytes()[6 * MIB : 15 * MIB] == bytes(9 * MIB)
    frames = [(folder / f"{name}.pcap").read_bytes() for name in "ab"]
    lacp, tagged_ipv6 = bytes.fromhex("8809 0101"), bytes.fromhex("8100 0007 86dd")
    assert all(lacp in capture for capture in frames)
    assert any(tagged_ipv6 in capture for capture in frames)

    with bench.powered(*hardware):
        tried = eventually(
            lambda: [
                line
                for line in bench.console.read_text(errors="replace").splitlines(True)
                if "BdsDxe" in line and line.endswith("\n")
            ],
            patience=PATIENCE,
        )
    assert f'"Temper" from HD(1,GPT,{guids["LATER"]}' in tried[0]


def image_for_bios(folder, table, grub_at, prefix):
    """Its GRUB says where it was started from, which it can only by reading the partition table."""
    config = "serial; terminal_output serial; echo started from $root"
    efi.make_partition(folder / "boot", 4, {"grub.cfg": config.encode()})
    (folder / "image").write_bytes(bytes(MIB) + (folder / "boot").read_bytes() + bytes(11 * MIB))
    (folder / "boot").unlink()
    debian.run("sfdisk", "--no-reread", "--no-tell-kernel", folder / "image", stdin=table)
    install_bios_grub(folder / "image", grub_at, prefix, "serial", "terminal", "echo")
    assert check_bootable(folder / "image", 16 * MIB) == ["amd64/Legacy"]
    return (folder / "image").read_bytes()


def test_under_a_bios_it_writes_an_image_with_a_gpt_and_one_with_an_mbr_and_both_boot(bench):
    tables = {
        "gpt": (f"label: gpt\nstart=1MiB,size=4MiB\nstart=5MiB,size=1MiB,type={BIOS_BOOT}\n", 5 * 2048),
        "msdos": ("label: dos\nstart=1MiB,size=4MiB\n", 1),
    }
    drives = {kind: bench.disk(kind, f"virtio-blk-pci,serial={kind}") for kind in tables}
    hardware = [*drives["gpt"], *drives["msdos"], *qemu.nic("nic", MACS[0], [bench.port])]
    with bench.powered(*hardware, *qemu.boot_cd(bench.iso(None)), firmware=qemu.SEABIOS):
        report = bench.await_("report")
        assert (report["architecture"], report["bootMode"], report["systemUuid"]) == ("amd64", "Legacy", UUID)
        for disk in report["disks"]:
            bench.write(disk, image_for_bios(bench.folder, *tables[disk["serial"]], f"(,{disk['serial']}1)/EFI"))
            assert bench.await_("result")["error"] is None
    assert "efibootmgr" not in bench.console.read_text(errors="replace")
    for kind, drive in drives.items():
        assert examine(Machine(bench.folder / kind))["state"] == "Installed"
        with bench.powered(*drive, firmware=qemu.SEABIOS):
            bench.await_console(f"started from hd0,{kind}1")


def test_on_arm_under_secure_boot_it_writes_its_disk_and_the_firmware_starts_the_image_s_loader(bench):
    arm = {
        "firmware": qemu.ARM_FIRMWARE.with_suffix(".ms.fd"),
        "variables": qemu.ARM_BLANK_VARIABLES.with_suffix(".ms.fd"),
    }
    guid, iso = str(uuid.uuid4()).upper(), bench.iso(None, "arm64")
    loaders = {
        f"debian/{name}": read_file(iso.read_bytes(), rr_path=f"/netboot/{name}")
        for name in ("shimaa64.efi", "grubaa64.efi")
    }
    image = image_with(guid, bench.folder, loaders)
    assert check_bootable(bench.folder / "image", len(image)) == ["arm64/UEFI"]
    drive = bench.disk("root", "nvme,serial=ROOT")
    with bench.powered(*drive, *qemu.nic("nic", MACS[0], [bench.port]), *qemu.boot_cd(iso), **arm):
        report = bench.await_("report")
        assert (report["architecture"], report["bootMode"], report["systemUuid"]) == ("arm64", "UEFI", UUID)
        bench.write(*report["disks"], image)
        assert bench.await_("result")["error"] is None
        bench.await_console("temper: Done")  # the serial port is the console
    assert "UEFI Secure Boot is enabled" in bench.console.read_text(errors="replace")
    assert (bench.folder / "root").read_bytes()[MIB : 15 * MIB] == image[MIB : 15 * MIB]
    assert examine(Machine(bench.folder / "root"))["state"] == "Installed"
    with bench.powered(*drive, **arm):
        bench.await_console("GNU GRUB")
    assert f'"Temper" from HD(1,GPT,{guid}' in bench.console.read_text(errors="replace")
