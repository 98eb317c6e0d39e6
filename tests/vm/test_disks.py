"""Whole installs on disks with 4096-byte sectors, and on a mirror."""

import contextlib
import hashlib
import os

import asyncssh
import pytest
from rich.console import Console

from temper.agent.stamp import MIB, examine
from temper.lab.vm import artifacts, firmware, image
from tests.lab.world import condition, secret
from tests.unit.agent.test_agent import Machine
from tests.vm.test_machine import at_length, shell

pytestmark = pytest.mark.timeout(7200)

# As RHEL 8 has it: Python under a name of its own, for the system's programs alone.
ONLY_CONFIG_DRIVE_AND_NO_PYTHON = r"""
    echo 'datasource_list: [ ConfigDrive, None ]' >etc/cloud/cloud.cfg.d/90_datasource.cfg
    mv usr/bin/python3.11 usr/libexec/platform-python
    rm usr/bin/python3*
    grep -rlI '^#! */usr/bin/python3' usr/bin usr/sbin usr/share/netplan |
        xargs sed -i '1s,/usr/bin/python3[.0-9]*,/usr/libexec/platform-python,'
"""


def install(world, host_changes=None, **class_changes):
    folder = world.lab.folder
    world.kubectl("apply", f"-f={folder / 'hosts.yaml'}", f"-f={folder / 'class.yaml'}")
    world.apply(secret("lab-join", value="#cloud-config\nssh_genkeytypes: [ed25519]\nruncmd: [touch /var/tmp/ran]\n"))
    world.patch("Host", "lab-0", {"spec": host_changes or {}})
    world.patch("MachineClass", "lab", {"spec": {"health": {"joinTimeout": "45m"}, "kubernetes": None} | class_changes})
    machine = world.add_machine()
    at_length(lambda: world.get("MetalMachine", machine)["status"]["phase"] in ("Running", "Failed"))
    status = world.get("MetalMachine", machine)["status"]
    assert (status["phase"], world.account("lab-0")) == ("Running", ("On", 2, 1, 0)), status
    keys = world.get("Record", "host.lab-0")["spec"]["install"]["firstBoot"]["sshHostKeys"]
    return machine, lambda command: shell(world, keys)(command)


def has_grown(run):
    return int(run("findmnt --bytes --noheadings --output SIZE /")) > 0.9 * firmware.DISK_MIB[0] * MIB


def test_an_image_with_only_config_drive_and_no_python_runs_on_an_nvme_disk_with_large_sectors(world, tmp_path):
    (built := tmp_path / "build/other.qcow2").parent.mkdir()
    image.build(built, artifacts.system(Console()), None, ONLY_CONFIG_DRIVE_AND_NO_PYTHON)
    with built.rename(world.lab.folder / "images/other.qcow2").open("rb") as file:
        checksum = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    world.lab.fault("lab-0", "large-sectors")
    url = f"http://{world.lab.folder.address('rack')}/images/other.qcow2"
    machine, run = install(world, image={"url": url, "checksum": checksum})

    assert run("cat /sys/block/nvme0n1/queue/logical_block_size") == "4096"
    assert run("cloud-id") == "configdrive"
    assert run("command -v python3 python; find /usr/bin -name 'python*'") == ""
    assert (run("hostname"), run("ls /var/tmp/ran")) == (machine, "/var/tmp/ran")
    assert run("findmnt --noheadings --output UUID,LABEL /boot/efi").split() == [image.EFI_ID, "UEFI"]
    assert has_grown(run)
    assert examine(Machine(world.disk("lab-0")))["state"] == "Installed"


def install_mirror(world, **host_changes):
    os.truncate(world.disk("lab-0", 1), (firmware.DISK_MIB[0] + 512) * MIB)
    machine, run = install(world, {"rootDisk": {"serial": None}} | host_changes, rootMirror=True)

    def mdstat():
        with contextlib.suppress(OSError, asyncssh.DisconnectError):  # the report may come before sshd is up
            return run("cat /proc/mdstat")

    def until_mirror(reason, says):
        def shown():
            found = condition(world.get("MetalMachine", machine), "RootMirrored")
            return found["reason"] == reason and says in found["message"]

        at_length(shown)
        print(at_length(mdstat))
        assert run("findmnt --noheadings --output SOURCE --types ext4,vfat | cut -c1-7").split() == ["/dev/md"] * 2

    until_mirror("MirrorWhole", "LAB0000D0 and LAB0000D1")
    return machine, run, until_mirror


def test_a_mirror_runs_boots_from_either_disk_alone_and_tells_of_the_lost_half(world):
    machine, run, until_mirror = install_mirror(world)
    console = world.lab.folder / "logs/console-lab-0.log"
    assert run("cloud-id") == "nocloud"
    assert has_grown(run)
    run("sudo touch /written /boot/efi/written && sync")
    assert [examine(Machine(world.disk("lab-0", index)))["state"] for index in (0, 1)] == ["Installed"] * 2

    for pulled, left in ((0, 1), (1, 0)):
        world.lab.power("lab-0", "off")
        world.lab.fault("lab-0", f"disk-{left}-pulled", clear=True)
        world.lab.fault("lab-0", f"disk-{pulled}-pulled")
        before = console.stat().st_size
        world.lab.power("lab-0", "on")
        until_mirror("MirrorDegraded", f"only on LAB0000D{left}")
        assert b"starting Boot" in (started := console.read_bytes()[before:])
        assert b'"Temper" from HD(1,GPT' in started.partition(b"starting Boot")[2].partition(b"\n")[0]
        assert (run("hostname"), run("ls /written /boot/efi/written | wc -l")) == (machine, "2")
        assert run("systemctl is-system-running --wait || systemctl --failed") == "running"


def test_under_a_bios_a_disk_that_is_replaced_as_the_manual_says_is_a_half_and_is_erased_with_the_other(world):
    machine, run, until_mirror = install_mirror(world, boot={"mode": "Legacy"})
    run("sync")
    world.lab.power("lab-0", "off")
    world.lab.fault("lab-0", "disk-0-pulled")
    world.lab.power("lab-0", "on")
    until_mirror("MirrorDegraded", "only on LAB0000D1")

    # A BIOS tries only its first disk, so it is the second that is replaced by a blank one.
    world.lab.power("lab-0", "off")
    world.lab.fault("lab-0", "disk-0-pulled", clear=True)
    for size in (0, firmware.DISK_MIB[0] * MIB):
        os.truncate(world.disk("lab-0", 1), size)
    world.lab.power("lab-0", "on")
    until_mirror("MirrorDegraded", "only on LAB0000D0")
    run(
        """sudo sh -ec "
        sfdisk --dump /dev/nvme0n1 | sed -e '/^label-id/d; /^last-lba/d; s/, uuid=[^,]*//' | sfdisk /dev/sda
        udevadm settle
        mdadm /dev/md/temper-1 --add /dev/sda1
        mdadm /dev/md/temper-2 --add /dev/sda2
        dd if=/dev/nvme0n1p4 of=/dev/sda4
        " """
    )
    until_mirror("MirrorWhole", "LAB0000D0 and LAB0000D1")

    world.delete("MetalMachine", machine, wait=False)
    at_length(lambda: world.get("MetalMachine", machine) is None)
    world.until("Host", "lab-0", state="Available")
    assert [examine(Machine(world.disk("lab-0", index)))["state"] for index in (0, 1)] == ["Blank"] * 2
