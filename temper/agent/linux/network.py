"""Brings up the agent's network."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

from temper.agent.linux import netplan, programs
from temper.agent.log import Log

POLL_SECONDS = 2
DHCP_SCRIPT = "/etc/temper/dhcp"
RESOLVER = Path("/etc/resolv.conf")
STATIC_RESOLVER = Path("/run/resolver.0")
"""The DHCP script joins all files of this kind into resolv.conf, in the order of their names."""


def nics() -> dict[str, str]:
    """The name for each MAC. A bond's member answers to the bond's, so its own is looked for first."""
    links = json.loads(programs.run("ip", "-json", "-details", "link", "show"))
    return {
        link.get("permaddr", link["address"]): link["ifname"]
        for link in links
        if link["link_type"] == "ether" and "info_kind" not in link.get("linkinfo", {})
    }


def keep_connected(network: netplan.Settings | None, log: Log) -> None:
    """Never returns: a NIC may take a minute to appear, and is set up when it does."""
    links, applied = Links(log), None
    while True:
        if (plan := netplan.plan(network, nics())) != applied:
            links.apply(applied := plan)
        time.sleep(POLL_SECONDS)


class Links:
    """Does only the part of a plan that an earlier one has not done."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._done: set[netplan.Command] = set()
        self._asking: set[str] = set()

    def apply(self, plan: netplan.LinkSetup) -> None:
        if plan.missing:
            self._log.say(f"No NIC has the MAC {' or '.join(plan.missing)} yet")
        for command in plan.commands:
            if command not in self._done:
                with contextlib.suppress(subprocess.CalledProcessError):  # logged, and the rest may be enough
                    programs.run_logged(self._log, *command)
                    self._done.add(command)
        for name in plan.spare:
            _raise_silently(name)
        if plan.resolver:
            STATIC_RESOLVER.write_text("".join(f"{line}\n" for line in plan.resolver))
            RESOLVER.write_text("".join(map(Path.read_text, sorted(STATIC_RESOLVER.parent.glob("resolver.*")))))
        for name in sorted(plan.dhcp.keys() - self._asking):
            self._log.say(f"Asking DHCP on {name}")
            command = ("udhcpc", "-f", "-A", "3", "-i", name, "-s", DHCP_SCRIPT)
            environment = os.environ | {"METRIC": str(plan.dhcp[name] or "")}
            subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            self._asking.add(name)


def _raise_silently(name: str) -> None:
    """A link tells its speed and its switch only while it is up. With no ARP and no IPv6 it draws no traffic."""
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        Path("/proc/sys/net/ipv6/conf", name, "disable_ipv6").write_text("1")
        programs.run("ip", "link", "set", "dev", name, "arp", "off", "up")
