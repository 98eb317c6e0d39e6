"""A program for new network, mount and PID namespaces: it cables a server to a site, and runs the agent's network."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from temper.agent.linux import netplan, network
from temper.agent.log import Log
from tests.networks import KERNEL_NAMES
from tests.support import ROOT, eventually

DNSMASQ = (
    "dnsmasq --conf-file=/dev/null --port=0 --user=root --pid-file=/run/dnsmasq.pid --leasefile-ro --no-ping"
    " --dhcp-range=198.18.0.50,198.18.0.50 --dhcp-option=option:dns-server,198.18.0.53"
)


def run(command):
    return subprocess.run(command.split(), capture_output=True, text=True, check=False)


def must(command):
    done = run(command)
    assert done.returncode == 0, (command, done.stderr)


def as_in_the_ramdisk():
    assert os.getpid() == 1, "it mounts over this computer's files, so it must have namespaces of its own"
    must("mount -t tmpfs none /run")
    must("mount -t sysfs none /sys")
    Path("/run/resolv.conf").touch()
    must("mount --bind /run/resolv.conf /etc/resolv.conf")
    must("mount --bind /dev/null /dev/kmsg")
    Path("/run/udhcpc").symlink_to(shutil.which("busybox"))
    os.environ["PATH"] += ":/run"
    network.DHCP_SCRIPT = str(ROOT / "temper/ramdisk/root/etc/temper/dhcp")


def main(case):
    as_in_the_ramdisk()
    must("ip netns add site")
    for mac, name in KERNEL_NAMES.items():
        must(f"ip link add {name} address {mac} type veth peer name {name} netns site")
    for command in case["site"]:
        must(f"ip -n site {command}")
    must(f"ip netns exec site {DNSMASQ}")
    said = []
    links = network.Links(Log(said.append))
    late = {mac: name for mac, name in KERNEL_NAMES.items() if name != case["late"]}
    for nics in (late, KERNEL_NAMES):
        links.apply(plan := netplan.plan(case["network"], nics))
    assert not [line for line in said if " ended with " in line], said
    if plan.dhcp:
        eventually(lambda: "198.18.0.53" in network.RESOLVER.read_text())
    eventually(lambda: not run("ip -6 -o address show scope global tentative").stdout)
    for target in case["reaches"]:
        eventually(lambda target=target: run(f"busybox ping -c 1 -W 1 {target}").returncode == 0)
    print(json.dumps({question: run(question).stdout for question in case["asks"]}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
