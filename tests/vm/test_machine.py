"""A virtual server's whole life under Temper."""

import asyncio
import functools
import hashlib
import json
import random
import re

import asyncssh
import pytest

from temper.agent.stamp import MIB, examine
from temper.lab.vm import firmware, image, joining, switch
from tests.lab.world import condition, secret
from tests.support import eventually
from tests.unit.agent.test_agent import Machine

pytestmark = pytest.mark.timeout(7200)

# Polling more often would take the processor from the guest.
at_length = functools.partial(eventually, patience=3000, every=2)

# The end of the lab's runcmd. It comes after the kubelet's start, and goes on only once the test has logged in.
LAST_COMMAND = "  - until test -e /home/debian/go; do sleep 1; done; touch /var/tmp/runcmd-ended\n"


def shell(world, host_keys):
    """Runs a command as the image's own user, with the class's key."""
    address, port = world.server("lab-0")["ssh"].split(":")
    known = ([asyncssh.import_public_key(key) for key in host_keys], [], [])
    options = {"client_keys": [world.lab.folder / "pki/ssh.key"], "config": None, "agent_path": None}

    async def run(command):
        async with asyncssh.connect(address, int(port), username="debian", known_hosts=known, **options) as ssh:
            return (await ssh.run(command, check=True)).stdout.strip()

    return lambda command: asyncio.run(run(command))


def test_a_blank_server_becomes_a_node_in_two_boots_and_is_erased_when_its_machine_goes(world):
    folder, console = world.lab.folder, world.lab.folder / "logs/console-lab-0.log"
    data = random.Random(0).randbytes(firmware.DISK_MIB[1] * MIB)
    world.disk("lab-0", 1).write_bytes(data)
    world.kubectl("apply", f"-f={folder / 'hosts.yaml'}", f"-f={folder / 'class.yaml'}")
    # As a hosting provider has it: one address, with a gateway outside it, on a VLAN. Untagged frames are dropped.
    world.lab.fault("lab-0", "tagged-port")
    world.patch("Subnet", "lab", {"spec": {"cidr": "10.0.2.40/32", "ranges": None, "vlan": switch.VLAN, "mtu": 1400}})
    world.patch("MachineClass", "lab", {"spec": {"health": {"joinTimeout": "45m"}}})
    world.apply(secret("lab-join", value=joining.user_data(folder) + LAST_COMMAND))
    world.until("Host", "lab-0", state="Available")
    assert world.account("lab-0") == ("Off", 0, 0, 0)
    assert (folder / "images/debian.qcow2").read_bytes()[:4] == b"QFI\xfb"

    machine = world.add_machine()
    log = at_length(lambda: world.get("Record", "host.lab-0")["spec"]["operation"]["log"])
    assert any("ip address replace 10.0.2.40/32 dev vlan0" in line for line in log), log

    def waits_for_runcmd_alone():
        status = world.get("MetalMachine", machine)["status"]
        return status["phase"] in ("Running", "Failed") or status["waiting"]["reason"] == "AwaitingCloudInit"

    at_length(waits_for_runcmd_alone)
    run = shell(world, world.get("Record", "host.lab-0")["spec"]["install"]["firstBoot"]["sshHostKeys"])
    assert run("find /var/tmp -maxdepth 1 -name runcmd-ended") == ""
    assert condition(world.get("Node", machine))["status"] == "True"
    assert world.get("MetalMachine", machine)["status"]["phase"] == "Joining"
    run("touch go")
    at_length(lambda: world.get("MetalMachine", machine)["status"]["phase"] in ("Running", "Failed"))
    status = world.get("MetalMachine", machine)["status"]
    assert status["phase"] == "Running", status
    assert world.account("lab-0") == ("On", 2, 1, 0)
    assert console.read_text(errors="replace").count("BdsDxe: starting") == 2  # nor did it restart itself
    assert '"Temper" from HD(1,GPT' in console.read_text(errors="replace")

    node = world.get("Node", machine)
    assert (condition(node)["status"], condition(node)["reason"]) == ("True", "KubeletReady")
    assert node["spec"]["providerID"] == status["providerID"]
    assert node["status"]["nodeInfo"]["containerRuntimeVersion"].startswith("containerd://")

    assert run("ls /var/tmp/runcmd-ended")
    assert run("hostname") == machine
    (route,) = json.loads(run("ip -json route show default"))
    assert (route["gateway"], route["dev"]) == ("10.0.2.2", f"boot.{switch.VLAN}")
    (lease,) = world.all("AddressLease")
    addresses = [
        address
        for link in json.loads(run("ip -json -4 address show scope global"))
        for address in link["addr_info"]
        if address
    ]
    assert [(address["local"], address.get("dynamic")) for address in addresses] == [(lease["spec"]["address"], None)]
    assert (
        int(run("findmnt --bytes --noheadings --output SIZE /"))
        > 0.9 * firmware.DISK_MIB[0] * MIB
        > image.ROOT_MIB * MIB
    )
    assert "status: done" in run("cloud-init status --wait")
    assert run("ls /var/lib/cloud/scripts/per-boot") == ""

    world.delete("MetalMachine", machine, wait=False)
    at_length(lambda: world.get("MetalMachine", machine) is None)
    world.until("Host", "lab-0", state="Available")
    assert world.account("lab-0") == ("Off", 3, 1, 1)
    assert (world.get("Node", machine), world.all("AddressLease")) == (None, [])

    # With no boot entries, the firmware tries every disk.
    before = console.stat().st_size
    (folder / "disks/lab-0.nvram").unlink()
    world.lab.power("lab-0", "on")
    first = at_length(
        lambda: re.search(rb"BdsDxe: (failed to load|starting) [^\n]*NVMe", console.read_bytes()[before:])
    )
    assert first[1] == b"failed to load"
    assert hashlib.sha256(world.disk("lab-0", 1).read_bytes()).digest() == hashlib.sha256(data).digest()


def test_under_a_bios_the_same_image_is_running_after_two_boots_and_its_stamp_outlasts_the_growing_root(world):
    folder = world.lab.folder
    world.kubectl("apply", f"-f={folder / 'hosts.yaml'}", f"-f={folder / 'class.yaml'}")
    world.patch("Host", "lab-0", {"spec": {"boot": {"mode": "Legacy"}}})
    without_node = {"health": {"joinTimeout": "45m"}, "kubernetes": None, "userDataSecret": None}
    world.patch("MachineClass", "lab", {"spec": without_node})
    machine = world.add_machine()
    at_length(lambda: world.get("MetalMachine", machine)["status"]["phase"] in ("Running", "Failed"))
    status = world.get("MetalMachine", machine)["status"]
    assert (status["phase"], world.account("lab-0")) == ("Running", ("On", 2, 1, 0)), status
    run = shell(world, world.get("Record", "host.lab-0")["spec"]["install"]["firstBoot"]["sshHostKeys"])
    assert run("find /sys/firmware -maxdepth 1 -name efi") == ""
    assert int(run("findmnt --bytes --noheadings --output SIZE /")) > 0.9 * firmware.DISK_MIB[0] * MIB
    assert examine(Machine(world.disk("lab-0")))["state"] == "Installed"
