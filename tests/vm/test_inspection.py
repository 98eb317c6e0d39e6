"""The real agent inspects and burns in a QEMU server, whose switch is a real lldpd."""

import contextlib
import hashlib
import subprocess
import tempfile
from pathlib import Path

import pytest

from temper.agent.stamp import MIB
from temper.lab.vm import qemu
from tests.lab.world import condition
from tests.vm import site
from tests.vm.test_network_boot import at_length, lab, registered, start_gateway, world  # noqa: F401

pytestmark = pytest.mark.timeout(3600)

CABLED, UNHEARD = "02:00:00:00:02:01", "02:00:00:00:02:02"


@contextlib.contextmanager
def lldpd(name, ports):
    """With its defaults: it sends every 30 seconds, and gives a port's MAC as its id."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)  # lldpcli, which reads the settings, runs as a user of its own
        Path(folder, "lldpd.conf").write_text(f"configure system hostname {name}\n")
        files = ("-O", f"{folder}/lldpd.conf", "-u", f"{folder}/lldpd.socket")
        with subprocess.Popen(["lldpd", "-d", "-I", ",".join(ports), *files]) as switch:
            try:
                yield
            finally:
                switch.terminate()


def test_an_inspection_gives_the_true_disks_nics_and_switch_ports_and_a_burn_in_passes(world, tmp_path):  # noqa: F811
    disks = [tmp_path / "nvme", tmp_path / "sata"]
    for disk, mebibytes in zip(disks, (32, 48), strict=True):
        disk.write_bytes(b"old data" * (mebibytes * MIB // 8))
    site.ip("tuntap add swp7 mode tap", "link set swp7 up")
    hardware = [
        *qemu.drive("nvme", disks[0], "nvme,serial=NVME"),
        *qemu.drive("sata", disks[1], "ide-hd,bus=ide.0,serial=SATA,model=Platters,rotation_rate=7200"),
        *("-netdev", "tap,id=second,ifname=swp7,script=no,downscript=no"),
        *("-device", f"virtio-net-pci,netdev=second,mac={CABLED},romfile=,speed=25000,duplex=full"),
        *("-device", f"e1000e,mac={UNHEARD},romfile="),
        *("-device", "ati-vga,romfile=", "-smbios", "type=0,version=2.4.1"),
    ]

    def carry_out(*command):
        before = world.get("Record", "host.server")["spec"].get("last")
        world.decide(*command)
        at_length(lambda: world.get("Record", "host.server")["spec"].get("last") != before)
        return world.until("Host", "server", state="Available", power="Off")

    def digests():
        return [hashlib.sha256(disk.read_bytes()).digest() for disk in (*disks, server.disk)]

    start_gateway(world.lab, "proxy")
    with (
        site.dnsmasq(tmp_path),
        registered(world, tmp_path, qemu.SEABIOS, 64, hardware, boot={"mode": "Legacy"}) as server,
        lldpd("leaf-1", [server.tap, "swp7"]),
    ):
        before = digests()
        found = carry_out("inspect", "server")["status"]["hardware"]
        print(found)
        assert {disk["serial"]: (disk["size"] // MIB, disk["rotational"]) for disk in found["disks"]} == {
            "NVME": (32, False),
            "SATA": (48, True),
            "ROOT": (64, True),
        }
        assert {nic.pop("mac"): nic for nic in found["nics"]} == {
            server.mac: {"switch": "leaf-1", "port": server.tap},  # virtio has a speed only if it is given one
            CABLED: {"speed": "25G", "switch": "leaf-1", "port": "swp7"},
            UNHEARD: {"speed": "1G"},
        }
        assert (found["cpus"], found["memory"], found["firmware"]) == (1, "2Gi", {"BIOS": "2.4.1"})
        assert found["processor"].startswith("QEMU Virtual CPU")
        assert [("AMD" in gpu["vendor"], "Rage" in gpu["model"]) for gpu in found["gpus"]] == [(True, True)]

        passed = condition(carry_out("burn-in", "server", "--duration", "20s"))["message"]
        assert "It passed a burn-in of 20s" in passed
        assert passed.endswith("no self-test: NVME, ROOT.")  # of QEMU's drives, only the ATA one has any
        assert server.bmc.commands == ["boot pxe", "power 1", "power 0"] * 2
        assert digests() == before
