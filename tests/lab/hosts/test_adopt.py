"""A server that Temper did not install is adopted as it runs."""

import pytest

from tests.lab.hosts.scenes import INSTALLED
from tests.support import assert_one_line_error


@pytest.mark.core
def test_a_running_server_is_adopted_with_its_node_and_erased_when_deleted(world):
    host, old = world.running_machine()
    node = world.get("Node", old)
    world.annotate("MetalMachine", old, "protect", "true")
    world.delete("MetalMachine", old)
    assert_one_line_error(world.temper("host", "adopt", host, "-n", world.namespace, "--class", "nope"), "nope")

    world.decide("adopt", host, "--class", "lab")
    status = world.until_running(host)["status"]
    assert (status["node"], status["providerID"]) == (old, node["spec"]["providerID"])
    assert world.account(host) == INSTALLED

    world.delete("MetalMachine", host)
    assert (world.account(host), world.get("Node", old)) == (("Off", 3, 1, 1), None)
