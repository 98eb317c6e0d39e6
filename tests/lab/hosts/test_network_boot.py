"""A server that gets the agent from the network. Its BMC speaks Redfish here."""

import pytest

from tests.lab.hosts.scenes import Stranger, add_host, switch_network_boot
from tests.lab.world import condition
from tests.support import eventually


@pytest.fixture(scope="module", autouse=True)
def off_again(lab):
    yield
    switch_network_boot(lab, on=False)


@pytest.mark.core
def test_a_bmc_with_no_virtual_media_uses_the_network_where_its_site_has_that_and_only_for_an_operation(world):
    world.add_class()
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
