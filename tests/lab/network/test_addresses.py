"""One address has one holder, and is released only once its server is off."""

import functools
from collections import Counter

import pytest

from tests.lab.world import condition, resource
from tests.support import PATIENCE, eventually

NETWORKS = [{"network": "net", "defaultRoute": True}]


def subnet(name="main", last=11, **spec):
    ranges = [{"start": "198.51.100.10", "end": f"198.51.100.{last}"}]
    return resource("Subnet", name, **{"network": "net", "cidr": "198.51.100.0/24", "ranges": ranges} | spec)


def leases(world):
    return {
        lease["spec"]["address"]: (lease["spec"]["machine"], lease["spec"]["state"])
        for lease in world.all("AddressLease")
    }


@pytest.mark.core
def test_a_machine_gets_its_addresses_and_gives_them_back_once_it_is_off(world):
    host = world.add_host()
    world.add_class(networks=NETWORKS)
    machine = world.add_machine()
    world.until_warned("MetalMachine", machine, "NoSubnet", "network net")
    world.lab.stop("watcher", kill=True)  # so that it sees both at once
    world.apply(subnet(gateway="198.51.100.1"), subnet("six", cidr="2001:db8::/64", ranges=[], vlan=6))
    world.lab.start("watcher")

    addresses = [entry["address"] for entry in world.until_running(machine)["status"]["addresses"]]
    assert addresses[:2] == ["198.51.100.10", "2001:db8::1"]
    assert leases(world) == dict.fromkeys(addresses[:2], (machine, "Bound"))
    root = world.disk(host).read_bytes()
    assert all(text in root for text in (b'"198.51.100.10/24"', b'"2001:db8::1/64"', b'"via": "198.51.100.1"'))
    world.until("Subnet", "main", leased=1, free=1)
    world.until("Subnet", "six", leased=1, free=2**53)

    world.lab.fault(host, "bmc-down")
    world.delete("Subnet", "main", wait=False)
    world.delete("MetalMachine", machine, wait=False)
    world.until_warned("Subnet", "main", "SubnetInUse", machine)
    world.until("MetalMachine", machine, reason="BMCUnreachable")
    assert len(leases(world)) == 2

    world.lab.fault(host, "bmc-down", clear=True)
    world.until_gone("Subnet", "main")
    world.until_gone("MetalMachine", machine)
    assert leases(world) == {}
    world.until_converged()


@pytest.mark.timeout(3600)  # for --full-size; each wait has its own, shorter limit
@pytest.mark.two_workers
@pytest.mark.usual_image
def test_machines_race_for_too_few_addresses_while_the_workers_are_killed(world, full_size):
    count, room = (100, 60) if full_size else (5, 2)
    soon = functools.partial(eventually, patience=PATIENCE * (5 if full_size else 1), every=count / 60)

    def kill_workers():
        world.lab.stop("worker", kill=True)
        world.lab.start("worker")

    def until_leased(leased):
        def standing():
            return Counter(condition(machine)["reason"] for machine in world.all("MetalMachine"))

        soon(lambda: standing() == {"AwaitingAgent": leased, "SubnetFull": count - leased})
        assert len(set(leases(world).values())) == len(leases(world)) == leased
        told = {
            address: (record["spec"]["name"], "Bound")
            for record in world.all("Record")
            for address in record["spec"].get("leased", {})
        }
        assert told == leases(world)
        world.until("Subnet", "main", leased=leased, free=0, reason="Full")

    hosts = world.add_hosts(count)
    for host in hosts:
        world.lab.fault(host, "no-boot")
    world.apply(subnet(last=9 + room))
    world.add_class(networks=NETWORKS, health={"joinTimeout": "1h"})
    machines = [world.add_machine(str(number)) for number in range(count)]
    for taken in range(0, room, 20):
        soon(lambda taken=taken: len(leases(world)) > taken, every=count / 600)
        kill_workers()
    until_leased(room)
    world.apply(subnet(last=9 + room + 2))
    until_leased(room + 2)

    for machine in machines:
        world.delete("MetalMachine", machine, wait=False)
    soon(lambda: len(world.all("MetalMachine")) < count, every=count / 600)
    kill_workers()
    soon(lambda: not world.all("MetalMachine"))
    assert leases(world) == {}
    assert [record for record in world.all("Record") if record["spec"]["kind"] == "MetalMachine"] == []
    world.until("Subnet", "main", leased=0, free=room + 2)
    for host in hosts:
        world.until("Host", host, state="Available", power="Off")
    world.until_converged()
