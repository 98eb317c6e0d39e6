"""What the tests of Hosts share, here and in tests/steps."""

import base64
import hashlib
import json
import re
import ssl
import urllib.error
import urllib.request

from tests.lab.world import condition
from tests.support import eventually

UNTOUCHED, INSTALLED, OFF = ("Off", 0, 0, 0), ("On", 2, 1, 0), ("Off", 2, 1, 0)
MARKER = b"a tenant's secret"
MIDDLE = 100 * 2**20 + 12345


def hardware(world, host):
    return world.get("Host", host)["status"]["hardware"]


def set_maintenance(world, host, wanted):
    world.patch("Host", host, {"spec": {"maintenance": wanted}})


def start_as_status_says(world, machine):
    remedy = world.get("MetalMachine", machine)["status"]["waiting"]["remedy"]
    done = world.temper(*re.search("`temper (.*?)`", remedy)[1].split())
    assert done.returncode == 0, done.stderr
    world.until_done(machine, "Reboot")


def until_matches(world, host, status, says):
    def reached():
        found = condition(world.get("Host", host), "MatchesProfile")
        assert (found["status"], says in found["message"]) == (status, True), found
        return True

    eventually(reached)


def rotate(world, *words):
    done = world.ask("host", "rotate-password", *words, "--yes")
    print(done.stdout, done.stderr)
    return done


def values(world, host):
    return {key: base64.b64decode(value).decode() for key, value in world.get("Secret", f"{host}-bmc")["data"].items()}


# Disks


def is_blank(world, host, disks=(0, 1)):
    return all(world.disk_digest(host, index) == hashlib.sha256().hexdigest() for index in disks)


def leave_marker(world, host, index):
    with world.disk(host, index).open("r+b") as disk:
        disk.seek(MIDDLE)
        disk.write(MARKER)


def markers(world, host):
    """Whether the root disk and the data disk hold the marker."""

    def holds_marker(index):
        with world.disk(host, index).open("rb") as disk:
            disk.seek(MIDDLE)
            return disk.read(len(MARKER)) == MARKER

    return holds_marker(0), holds_marker(1)


def used_server(world, **class_changes):
    host, machine = world.running_machine(**class_changes)
    for index in (0, 1):
        leave_marker(world, host, index)
    world.delete("MetalMachine", machine)
    world.add_class("other")
    return host


def take_over(world, host, *flags):
    done = world.ask("host", "take-over", host, "--yes", *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def erasing_but_stuck(world):
    """Its server is on, and hangs in its firmware."""
    host = world.add_host()
    world.scribble(host, 1)
    world.lab.fault(host, "no-boot")
    world.decide("erase", host)
    world.until("Host", host, state="Cleaning", reason="AwaitingAgent")
    return host


# Network boot


def switch_network_boot(lab, *, on):
    if lab.folder.plan.network_boot != on:
        lab.stop("gateway", kill=True)
        lab.folder.plan.network_boot = on
        lab.start("gateway")


def add_host(world, *faults, **spec):
    host = world.new_server()
    for fault in faults:
        world.lab.fault(host, fault)
    manifest = world.manifest("Host", host)
    manifest["spec"] |= spec
    world.apply(manifest)
    return host


class Stranger:
    """Another computer on the servers' network, which knows a server's MAC."""

    def __init__(self, world, host):
        self._folder, self._mac = world.lab.folder, world.manifest("Host", host)["spec"]["bootMAC"]

    def _ask(self, request, **options):
        try:
            with urllib.request.urlopen(request, **options) as answer:
                return answer.read()
        except urllib.error.HTTPError as refusal:
            return refusal.code

    def fetch(self, name):
        return self._ask(f"http://{self._folder.address('network-boot')}/{self._mac}/none/amd64/{name}")

    def ticket(self):
        initrd = self.fetch("initrd")
        return json.JSONDecoder().raw_decode(initrd[initrd.index(b"{") :].decode("latin-1"))[0]["ticket"]

    def call(self, path, token, body=None):
        url, headers = (
            f"https://{self._folder.address('gateway')}/v1/agent/{path}",
            {"Authorization": f"Bearer {token}"},
        )
        request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
        return self._ask(request, context=ssl.create_default_context(cafile=self._folder / "pki/ca.crt"))
