"""Servers that get the agent from the network. Their BMCs speak Redfish here."""

import json
import ssl
import urllib.error
import urllib.request

import pytest

from tests.lab.world import condition, secret
from tests.support import eventually

USER_DATA = "#cloud-config\npassword: only-for-the-real-server\n"


def switch_network_boot(lab, *, on):
    lab.stop("gateway")
    lab.folder.plan.network_boot = on
    lab.start("gateway")


@pytest.fixture(scope="module", autouse=True)
def network_boot(lab):
    switch_network_boot(lab, on=True)
    yield
    switch_network_boot(lab, on=False)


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


@pytest.mark.core
def test_a_bmc_with_no_virtual_media_uses_the_network_where_its_site_has_that_and_only_for_an_operation(world):
    world.add_class()
    switch_network_boot(world.lab, on=False)
    host = add_host(world, "no-media-licence", "network-first")
    assert "--network-boot" in condition(world.until("Host", host, reason="BMCUnsupported"))["message"]
    switch_network_boot(world.lab, on=True)
    world.until("Host", host, state="Available", bootMethod="Network")
    assert Stranger(world, host).fetch("agent.ipxe") == 404

    machine = world.add_machine()
    world.until_running(machine)
    assert world.account(host) == ("On", 2, 1, 0)

    def systems():
        return [entry for entry in world.lab.rack_log() if (entry["server"], entry["what"]) == (host, "system")]

    world.lab.power(host, "off")
    world.lab.power(host, "on")
    eventually(lambda: len(systems()) == 2)
    assert [Stranger(world, host).fetch(name) for name in ("agent.ipxe", "vmlinuz", "initrd")] == [404] * 3

    world.until_running(machine)
    world.delete("MetalMachine", machine)
    assert world.account(host) == ("Off", 4, 1, 1)


def test_a_reinstall_leaves_the_system_running_while_its_site_cannot_boot_the_agent(world):
    world.add_class()
    host, machine = add_host(world, boot={"method": "Network"}), world.add_machine()
    world.until_running(machine)
    switch_network_boot(world.lab, on=False)
    try:
        world.command("reprovision", machine)
        world.until("MetalMachine", machine, reason="AgentUnavailable")
        assert world.account(host) == ("On", 2, 1, 0)
    finally:
        switch_network_boot(world.lab, on=True)


def test_a_second_caller_gets_no_user_data_and_the_host_is_held_until_a_person_has_it_started_again(world):
    world.apply(secret("data", value=USER_DATA))
    world.add_class(userDataSecret={"name": "data"})
    hosts = late, early = [add_host(world, "no-boot", "disk-hangs", boot={"method": "Network"}) for _ in range(2)]
    machines = [world.add_machine(host, host=host) for host in hosts]
    for machine in machines:
        world.until("MetalMachine", machine, reason="AwaitingAgent")

    # One takes a ticket while it is on offer, and hands it in while the server is being written.
    stranger = Stranger(world, late)
    ticket = stranger.ticket()
    world.lab.fault(late, "no-boot", clear=True)
    world.until_writing(late)
    assert stranger.call("seed", ticket) == 401
    assert stranger.call("ticket", ticket, {"secret": "s" * 32}) == 410

    # Another is first, so that it is the server which comes second.
    stranger = Stranger(world, early)
    ticket = stranger.ticket()
    token = stranger.call("ticket", ticket, {"secret": "s" * 32}).decode()
    assert stranger.call("ticket", ticket, {"secret": "s" * 32}).decode() == token  # as after a lost answer
    assert stranger.call("seed", token) == 409
    world.lab.fault(early, "no-boot", clear=True)

    for host in hosts:
        world.until("Host", host, state="Held", reason="SecondCaller", says="first 127.0.0.1 and then 127.0.0.1")
        assert Stranger(world, host).fetch("initrd") == 404
        world.lab.fault(host, "disk-hangs", clear=True)
        assert world.server(host)["boots"] == 1
        world.decide("take-over", host)
    assert stranger.call("seed", token) == 410
    for host, machine in zip(hosts, machines, strict=True):
        world.until_running(machine)
        assert world.server(host)["boots"] == 3


def test_why_says_how_far_a_boot_got_and_one_that_was_missed_is_made_again(world):
    world.add_class()
    network = {"method": "Network"}
    silent = add_host(world, "no-boot", boot=network | {"window": "5s"})
    unleased = add_host(world, "no-dhcp", boot=network)
    mistyped = add_host(world, boot=network, bootMAC="00:00:5e:00:53:01")
    mac = world.manifest("Host", mistyped)["spec"]["bootMAC"]
    machines = {host: world.add_machine(host, host=host) for host in (silent, unleased, mistyped)}

    def why(host, *words):
        world.until("MetalMachine", machines[host], reason="AwaitingAgent", says=words[0])
        said = " ".join(world.ask("why", machines[host]).stdout.split())
        assert [word for word in words if word not in said] == [], said

    why(silent, "has seen no request", "spec.bootMAC")
    eventually(lambda: world.server(silent)["boots"] == 2)
    world.patch("Host", silent, {"spec": {"boot": {"window": "10m"}}})
    world.lab.fault(silent, "no-boot", clear=True)
    why(unleased, "has offered the server a network boot", "the site's DHCP server")
    world.lab.fault(unleased, "no-dhcp", clear=True)
    why(mistyped, f"asks to boot from the network as {mac}", "Correct spec.bootMAC")
    world.patch("Host", mistyped, {"spec": {"bootMAC": mac}})
    for machine in machines.values():
        world.until_running(machine)
    assert (world.account(unleased), world.account(mistyped)) == (("On", 2, 1, 0), ("On", 3, 1, 0))
