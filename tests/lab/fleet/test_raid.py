"""RAID reaches a server by a command, an install or a reimage, and destroys only what a person has given up."""

from tests.lab.fleet import Fleet
from tests.lab.fleet.test_hardware import until_matching
from tests.lab.world import resource

MIRROR = {"level": "RAID1", "count": 2, "rotational": False, "root": True}
SECRET = b"somebody's data"


def want(world, *volumes):
    world.apply(resource("HostProfile", "lab", raid={"volumes": volumes}, expect={"disks": [{"count": 7}]}))


def holds_secret(world, host):
    return any(SECRET in file.read_bytes() for file in world.disk(host).parent.glob(f"{host}-0.raid*"))


def test_volumes_change_only_with_consent_and_their_data_is_erased_first(world):
    fleet = Fleet(world, 1)
    (host,), machine = fleet.hosts, fleet[0]
    world.patch("Host", host, {"spec": {"rootDisk": None}})
    world.lab.fault(host, "raid-controller")
    world.scribble(host, 1)
    world.scribble(host, 3, SECRET)
    other_disk = world.disk_digest(host, 1)

    want(world, MIRROR | {"count": 3, "level": "RAID5"})
    until_matching(world, host, "False", "too few disks for a RAID5 volume of 3 solid-state drives (2 would do)")
    assert "too few disks" in world.ask("host", "configure", host, "--yes").stderr
    want(world, MIRROR | {"level": "RAID0"})
    until_matching(world, host, "False", "it lacks a RAID0 volume of 2 solid-state drives")
    unconfirmed = world.ask("host", "configure", host)
    assert (unconfirmed.returncode, "ERASED, and made a RAID0 volume" in unconfirmed.stdout) == (1, True)
    assert world.account(host) == ("Off", 0, 0, 0)

    # An install does not touch a drive with unknown data, until a person has answered just that.
    fleet.apply(replicas=1)
    world.until("Host", host, state="Held", reason="RAIDNeedsConsent", says="R1) holds data")
    assert (world.server(host)["volumes"], holds_secret(world, host)) == ([], True)
    assert "That ERASES those drives" in world.decide("take-over", host)
    world.until_running(machine)
    assert (world.server(host)["volumes"], holds_secret(world, host)) == (["RAID0"], False)
    assert b"TEMPER STAMP" in world.disk(host, 2).read_bytes()
    assert world.account(host) == ("On", 3, 1, 1)
    until_matching(world, host, "True")

    world.scribble(host, 3, SECRET)  # a spinning drive, which no volume has yet
    world.lab.fault(host, "raid-at-post")
    world.lab.fault(host, "raid-hides-drives")
    want(world, MIRROR, {"level": "RAID5", "count": 3})
    until_matching(world, host, "False", "RAID takes a reinstall")
    assert "only its RAID differs" in fleet.cli("rollout", "plan", fleet.name, "--hardware")
    rollout = fleet.start(disruption="Reimage", hardware=True)
    world.until("NodeRollout", rollout, reason="AwaitingApproval", says="it would change RAID")
    assert "R1) -> ERASED and deleted" in fleet.cli("rollout", "approve", rollout)
    assert fleet.until_over(rollout)["succeeded"] == 1
    assert (world.server(host)["volumes"], holds_secret(world, host)) == (["RAID1", "RAID5"], False)
    assert world.account(host) == ("On", 8, 2, 3)
    assert world.disk_digest(host, 1) == other_disk
    until_matching(world, host, "True")
