"""A profile keeps a server that falls short from being claimed, and its rules spare the typing for each Host."""

import re

import yaml

from tests.lab.world import condition, resource
from tests.support import eventually

BOND = [{"name": "bond0", "bond": {"mode": "802.3ad", "members": ["left", "right"]}}]


def until_matches(world, host, status, says):
    def reached():
        found = condition(world.get("Host", host), "MatchesProfile")
        assert (found["status"], says in found["message"]) == (status, True), found
        return True

    eventually(reached)


def test_a_host_that_falls_short_is_not_claimed_and_an_edit_disturbs_no_machine(world, tmp_path):
    host = world.new_server()
    world.lab.fault(host, "missing-dimm")
    world.apply(resource("HostProfile", "lab", expect={"cpus": 4096, "memory": "128Gi"}), world.manifest("Host", host))
    until_matches(world, host, "False", "CPUs, and not 4096; it has ")
    world.add_class()
    machine = world.add_machine()
    world.until("MetalMachine", machine, reason="NoHostFits", says="of memory, and not 128Gi")
    world.until("HostProfile", "lab", hosts=1, matching=0, differing=1)
    why = world.ask("why", machine).stdout
    assert f"host/{host}" in why
    assert "ShortOfProfile" in why
    assert "has no history" in world.ask("history", "profile/lab").stderr

    world.apply(resource("HostProfile", "lab", expect={"memory": "16Gi"}), resource("HostProfile", "other"))
    until_matches(world, host, "False", "The profiles lab and other select")
    world.until("MetalMachine", machine, reason="NoHostFits", says="selected by the profiles lab and other")
    assert world.account(host) == ("Off", 0, 0, 0)
    world.patch("Host", host, {"spec": {"rootDisk": None}})
    world.delete("HostProfile", "other")
    world.until("Host", host, state="Held", reason="RootDiskUnclear")
    # The agent is up by now, and each edit of the profile is judged by its report.
    world.patch("HostProfile", "lab", {"spec": {"rootDisk": {"model": "typo"}, "expect": {"nics": [{"count": 3}]}}})
    world.until("MetalMachine", machine, reason="ShortOfProfile", says="2 of the 3 NICs. Nothing was written")
    world.patch("HostProfile", "lab", {"spec": {"expect": {"nics": None}}})
    world.until("MetalMachine", machine, reason="RootDiskUnclear", says="class or profile matches 0 disks")
    world.patch("HostProfile", "lab", {"spec": {"rootDisk": {"model": None, "pick": "Largest"}}})
    world.until_running(machine)
    until_matches(world, host, "True", "matches the profile lab")

    stricter = resource("HostProfile", "lab", expect={"disks": [{"count": 3}]})
    (tmp_path / "profile.yaml").write_text(yaml.safe_dump(stricter))
    assert f"False (ShortOfProfile) on {host}" in world.ask("diff", "-f", tmp_path / "profile.yaml").stdout
    world.apply(stricter)
    until_matches(world, host, "False", "it has 2 of the 3 disks")
    world.until_converged()
    world.until_running(machine)
    assert world.account(host) == ("On", 2, 1, 0)
    assert "2 of the 3 disks" in " ".join(world.ask("why", f"host/{host}").stdout.split())


def test_a_rack_list_of_names_and_bmcs_is_enough_for_bonded_machines_on_two_disk_servers(world, tmp_path):
    hosts = [world.new_server(), world.new_server()]
    rows = ["name,bmc_address,bmc_username,bmc_password,bmc_ca_secret"]
    for host in hosts:
        bmc = world.manifest("Host", host)["spec"]["bmc"]
        rows.append(",".join([host, bmc["address"], *world.login(host).values(), "lab-bmc-ca" * ("caSecret" in bmc)]))
    (tmp_path / "rack.csv").write_text("\n".join(rows))
    imported = world.ask("import", tmp_path / "rack.csv")
    assert imported.returncode == 0, imported.stderr
    world.kubectl("apply", "-f", "-", stdin=imported.stdout)
    ranges = [{"start": "198.51.100.10", "end": "198.51.100.19"}]
    world.apply(resource("Subnet", "main", network="net", cidr="198.51.100.0/24", ranges=ranges))
    rules = [{"name": "left", "minSpeed": "25G", "switch": "*-a"}, {"name": "right", "switch": "*-b"}]
    world.apply(resource("HostProfile", "lab", nics=rules, expect={"nics": [{"count": 2, "minSpeed": "25G"}]}))
    shape = {"interfaces": BOND, "networks": [{"network": "net", "interface": "bond0"}]}
    world.add_class(rootDisk={"rotational": False, "pick": "Smallest"}, **shape)
    machines = [world.add_machine(suffix, host=host) for suffix, host in zip("ab", hosts, strict=True)]

    def assert_bonded_on_the_smaller_disk(host, machine):
        left, right = (nic["mac"] for nic in world.get("Host", host)["status"]["hardware"]["nics"])
        network = world.get("Record", f"machine.{machine}")["spec"]["network"]
        assert network["bonds"]["bond0"]["interfaces"] == ["left", "right"]
        assert [network["ethernets"][name]["match"]["macaddress"] for name in ("left", "right")] == [left, right]
        written = world.disk(host, 1).read_bytes()
        assert all(text.encode() in written for text in (left, right, "802.3ad"))
        assert re.search(rb'"198\.51\.100\.1[01]/24"', written)

    for host, machine in zip(hosts, machines, strict=True):
        world.until_running(machine)
        assert world.account(host) == ("On", 2, 1, 0)
        assert_bonded_on_the_smaller_disk(host, machine)
        until_matches(world, host, "True", "matches the profile lab")

    # The rule now points to the data disk, and a reinstall keeps to the root disk all the same.
    host, machine = hosts[0], machines[0]
    world.scribble(host, 0)
    data = world.disk_digest(host, 0)
    world.add_class(rootDisk={"pick": "Largest"}, **shape)
    world.command("reprovision", machine)
    world.until_done(machine, "Reprovision")
    assert_bonded_on_the_smaller_disk(host, machine)
    assert (world.disk_digest(host, 0), world.account(host)[:3]) == (data, ("On", 4, 2))
