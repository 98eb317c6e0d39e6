"""A machine is Running only if its system came up as its class says."""

import pytest
import yaml

from activities.hosts.power import begin_install
from temper.agent import first_boot
from tests.lab.machines.test_first_boot import seed_file
from tests.lab.network.test_addresses import leases, subnet
from tests.lab.world import resource
from tests.support import eventually


def status_of(world, machine):
    return world.get("MetalMachine", machine)["status"]


@pytest.mark.core
def test_a_machine_waits_for_cloud_init_and_fails_with_its_error(world):
    host = world.add_host()
    world.add_class()
    for fault in ("cloud-init-hangs", "cloud-init-fails"):
        world.lab.fault(host, fault)
    machine = world.add_machine()
    eventually(lambda: world.get("Node", machine))
    world.until("MetalMachine", machine, phase="Joining", reason="AwaitingCloudInit")

    world.lab.fault(host, "cloud-init-hangs", clear=True)
    world.until("MetalMachine", machine, phase="Failed", reason="CloudInitFailed")
    waiting = status_of(world, machine)["waiting"]
    assert "scripts-user: runcmd" in waiting["message"]
    assert ("reprovision" in waiting["remedy"], "retry" in waiting["remedy"]) == (True, False)

    world.lab.fault(host, "cloud-init-fails", clear=True)
    world.command("reprovision", machine)
    world.until_running(machine)
    assert world.account(host) == ("On", 4, 2, 0)


def test_a_slow_cloud_init_is_waited_out_and_an_earlier_releases_call_is_enough(world):
    slow, old = hosts = world.add_hosts(2)
    world.add_class(kubernetes=None, health={"joinTimeout": "30s"})
    for host in hosts:
        world.lab.fault(host, "cloud-init-hangs")
    machines = {host: world.add_machine(host, host=host) for host in hosts}
    for machine in machines.values():
        world.until("MetalMachine", machine, reason="AwaitingCloudInit")
    world.skip(300)
    for machine in machines.values():
        world.until("MetalMachine", machine, phase="Failed", reason="JoinTimeout")
        eventually(lambda m=machine: "cloud-init has not finished" in status_of(world, m)["waiting"]["message"])

    world.lab.fault(slow, "cloud-init-hangs", clear=True)
    call = world.get("Record", f"host.{old}")["spec"]["install"]["firstBoot"]
    settings = first_boot.decode(seed_file(world, old, "vendor-data").decode().split('"')[-2])
    first_boot.call(settings, {key: value for key, value in call.items() if key != "cloudInit"})
    for host, machine in machines.items():
        assert "node" not in world.until_running(machine)["status"]  # the class has no `kubernetes`
        assert (world.account(host), world.get("Node", machine)) == (("On", 2, 1, 0), None)


def test_nothing_is_written_while_a_bond_has_a_mac_that_the_server_lacks(world):
    host = world.add_host()
    first = world.manifest("Host", host)["spec"]["bootMAC"]
    second, wrong = first.replace("02:00:00:00", "02:00:00:01"), "00:00:5e:00:53:99"
    nics = {"left": {"mac": first}, "right": {"mac": wrong}, "unused": {"mac": "00:00:5e:00:53:98"}}
    world.patch("Host", host, {"spec": {"nics": nics}})
    world.apply(
        resource("Subnet", "four", network="four", cidr="198.51.100.10/32", gateway="203.0.113.1"),
        resource("Subnet", "six", network="six", cidr="2001:db8::/64", gateway="2001:db8::1", vlan=6),
    )
    world.add_class(
        interfaces=[{"name": "bond0", "bond": {"mode": "802.3ad", "members": ["left", "right"]}}],
        networks=[{"network": name, "interface": "bond0", "defaultRoute": True} for name in ("four", "six")],
    )
    blank, machine = world.disk_digest(host), world.add_machine()
    world.until("Host", host, state="Held", reason="InterfaceMissing")
    eventually(lambda: f"{wrong} (spec.nics.right);" in status_of(world, machine)["waiting"]["message"])
    assert world.disk_digest(host) == blank

    world.patch("Host", host, {"spec": {"nics": {"right": {"mac": second}}}})
    world.until_running(machine)
    network = yaml.safe_load(seed_file(world, host, "network-config"))
    assert [nic["match"]["macaddress"] for nic in network["ethernets"].values()] == [first, second]
    assert {"to": "0.0.0.0/0", "via": "203.0.113.1", "on-link": True} in network["bonds"]["bond0"]["routes"]
    assert {"to": "::/0", "via": "2001:db8::1"} in network["vlans"]["bond0.6"]["routes"]
    assert len(world.all("AddressLease")) == 2


def test_a_pre_provisioned_member_may_be_named_by_dns(world):
    world.apply(subnet())
    members = {
        "by-address": {"preProvisioned": {"address": "192.0.2.20"}},
        "by-name": {"preProvisioned": {"address": "db.example.com"}},
    }
    world.apply(resource("NodeSet", "old", members=members))
    world.until("NodeSet", "old", running=2)
    assert world.until_running("by-name")["status"]["addresses"] == [{"type": "Hostname", "address": "db.example.com"}]
    hosts = eventually(lambda: world.get("ConfigMap", "old-temper-hosts")["data"]["hosts"])
    assert hosts == "192.0.2.20 by-address\n"
    world.add_class(networks=[{"network": "net"}])
    world.add_host()
    world.add_machine()
    world.until_step(begin_install)  # leasing looks at every machine's address
    assert list(leases(world)) == ["198.51.100.10"]
    typo = resource("MetalMachine", "typo", preProvisioned={"address": "192.0.2.300"})
    assert "an IP address or a DNS name" in world.try_apply(typo).text
