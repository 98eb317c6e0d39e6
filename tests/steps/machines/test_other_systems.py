"""Systems that have no cloud-init."""

import json

from tests.lab.machines.test_first_boot import seed_file
from tests.lab.world import secret

TALOS = "version: v1alpha1\nmachine:\n  type: worker\n"


def test_ignition_calls_and_talos_in_its_place_is_proved_only_by_a_node_of_its_own(world):
    host = world.add_host()
    world.apply(secret("ignition", value='{"ignition": {"version": "3.3.0"}}'), secret("talos", value=TALOS))
    world.add_class(userDataSecret={"name": "ignition"})
    machine = world.add_machine()
    world.until_running(machine)
    before = world.get("Record", f"host.{host}")["spec"]["install"]
    assert (before["system"], len(before["firstBoot"]["sshHostKeys"])) == ("Ignition", 1)
    stale = world.get("Node", machine)

    world.add_class(userDataSecret={"name": "talos"})
    world.lab.fault(host, "no-boot")
    world.lab.fault(host, "disk-hangs")
    world.command("reprovision", machine, "--yes")
    world.until("MetalMachine", machine, reason="AwaitingAgent")
    # A Ready Node of this name on this server, from a system that Temper has never known.
    stale["status"]["nodeInfo"] |= {"bootID": "stale", "machineID": "stale"}
    world.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": machine}})
    world.kubectl("patch", "node", machine, "--subresource=status", "-p", json.dumps({"status": stale["status"]}))
    world.until_older(world.get("Node", machine)["metadata"]["creationTimestamp"], seconds=1)
    world.lab.fault(host, "no-boot", clear=True)
    world.until_writing(host)
    world.lab.fault(host, "no-boot")
    world.lab.fault(host, "disk-hangs", clear=True)
    world.until("MetalMachine", machine, reason="NodeConflict")
    assert seed_file(world, host, "user-data") == TALOS.encode()

    world.delete("Node", machine)
    world.until("MetalMachine", machine, reason="AwaitingFirstBoot")
    world.lab.fault(host, "no-boot", clear=True)
    world.until_running(machine)
    after, node = world.get("Record", f"host.{host}")["spec"]["install"], world.get("Node", machine)
    assert (after["system"], after["firstBoot"]["bootId"]) == ("Talos", node["status"]["nodeInfo"]["bootID"])
    assert node["spec"]["providerID"].startswith("temper://")
