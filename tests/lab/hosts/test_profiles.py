"""A profile keeps a server that falls short from being claimed."""

import yaml

from tests.lab.hosts.scenes import until_matches
from tests.lab.world import resource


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

    world.apply(resource("HostProfile", "other"))  # first, or the machine could claim the Host in between
    world.apply(resource("HostProfile", "lab", expect={"memory": "16Gi"}))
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
