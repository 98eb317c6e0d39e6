"""Addresses that outlast their machine, and those that come late."""

import hashlib
import shutil

from tests.lab.network.test_addresses import NETWORKS, leases, subnet
from tests.lab.world import resource
from tests.support import eventually


def test_the_address_of_a_server_left_running_is_retained(world):
    world.apply(subnet())
    _, old = world.running_machine(networks=NETWORKS)
    world.annotate("MetalMachine", old, "protect", "true")
    world.delete("MetalMachine", old)
    assert leases(world) == {"198.51.100.10": (old, "Retained")}

    host = world.add_host()
    world.apply(subnet("late", cidr="198.51.0.0/16"))
    world.until_warned("Subnet", "late", "SubnetOverlaps", "Subnet main")
    machine = world.add_machine("new", addresses={"net": ["198.51.100.10"]})
    world.until_warned("MetalMachine", machine, "AddressTaken", old)
    world.until("Subnet", "main", reason="Valid", retained=1)
    assert world.account(host) == ("Off", 0, 0, 0)

    world.delete("AddressLease", "198.51.100.10", wait=False)
    eventually(lambda: leases(world) == {"198.51.100.10": (machine, "Bound")})


def test_a_lease_that_was_reserved_for_nobody_is_removed(world):
    stray = {"address": "198.51.100.10", "subnet": "main", "network": "net", "machine": "gone", "machineId": "x"}
    world.apply(subnet(), resource("AddressLease", "198.51.100.10", state="Reserved", **stray))
    world.until_gone("AddressLease", "198.51.100.10")


def test_what_changes_while_a_machine_waits_for_its_bmc_still_reaches_its_install(world, origin, tmp_path):
    (tmp_path / "disk.raw").write_bytes(content := world.image.read_bytes())
    image = {"url": f"{origin}/disk.raw", "checksum": f"sha256:{hashlib.sha256(content).hexdigest()}"}
    host = world.add_host()
    world.add_class(image=image)
    machine = world.add_machine_with_fault(host, "bmc-down")
    world.until("MetalMachine", machine, reason="BMCUnreachable")

    world.apply(subnet())
    world.add_class(image=image, networks=NETWORKS)
    world.until("MachineClass", "lab", specValid=True, observedGeneration=2)
    (tmp_path / "disk.raw").rename(tmp_path / "away")
    for evicted in (world.lab.folder / "data/gateway").iterdir():
        shutil.rmtree(evicted)
    world.lab.fault(host, "bmc-down", clear=True)
    world.until("MetalMachine", machine, reason="ImageUnreachable")
    assert world.account(host) == ("Off", 0, 0, 0)

    (tmp_path / "away").rename(tmp_path / "disk.raw")
    assert world.until_running(machine)["status"]["addresses"][0]["address"] == "198.51.100.10"
