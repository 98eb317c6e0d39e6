"""A member that its set removes is off, with its disk whole, until the grace is over or a person approves."""

from datetime import datetime

import pytest

from tests.lab.elsewhere import create_as_clusterctl
from tests.lab.fleet import Fleet, named, noting, service
from tests.lab.network.test_addresses import NETWORKS, subnet
from tests.lab.workloads import budget, guarded_pod, is_cordoned
from tests.lab.world import condition
from tests.support import eventually

RUNNING, OFF, BACK = ("On", 2, 1, 0), ("Off", 2, 1, 0), ("On", 3, 1, 0)


def until_removed(world, name):
    """Until the member is off and its removal grace has begun."""
    return world.until("MetalMachine", name, phase="Removed", reason="Removed", says="is erased at")


def identity(world, name):
    machine = world.get("MetalMachine", name)
    return machine["metadata"]["uid"], machine["status"]["host"], machine["status"]["addresses"]


@pytest.mark.core
def test_a_wrong_number_in_a_manifest_can_be_undone(world):
    world.apply(subnet())
    fleet = Fleet(world, 2, networks=NETWORKS)
    fleet.apply(replicas=1)
    world.kubectl("scale", "nodeset", fleet.name, "--replicas=2")
    fleet.until(reason="Ready", running=2)
    before, host = identity(world, fleet[1]), fleet.host_of(fleet[1])

    fleet.apply(replicas=1)
    machine = until_removed(world, fleet[1])
    erase_at, said = machine["status"]["eraseAt"], condition(machine)["message"]
    off_at = max(deed["at"] for deed in world.lab.rack_log() if (deed["server"], deed["what"]) == (host, "off"))
    assert 3599 <= datetime.fromisoformat(erase_at).timestamp() - off_at < 3700
    assert all(words in said for words in ("replicas", f"temper set approve {fleet.name}"))
    fleet.until(reason="Ready", replicas=1, running=1, removed=[{"name": fleet[1], "eraseAt": erase_at}], says=fleet[1])
    world.until("Host", host, state="Claimed")
    assert (world.account(host), is_cordoned(world, fleet[1])) == (OFF, True)
    assert fleet[1] not in fleet.cli("inventory")

    world.command("reboot", fleet[0])  # the budget has room for one, and the removed member takes none of it
    world.until_done(fleet[0], "Reboot")

    fleet.apply(replicas=2)
    fleet.until(reason="Ready", replicas=2, running=2, removed=None)
    assert (identity(world, fleet[1]), world.account(host), is_cordoned(world, fleet[1])) == (before, BACK, False)

    fleet.apply(replicas=1)
    until_removed(world, fleet[1])
    assert fleet[1] in fleet.cli("set", "approve", fleet.name)
    world.until_gone("MetalMachine", fleet[1])
    assert world.account(host) == ("Off", 4, 1, 1)
    world.assert_nothing_left(host, fleet[1])


def test_the_grace_counts_only_while_the_server_is_off_and_left_alone(world):
    fleet, name = Fleet(world, 1), f"{world.namespace}-db"
    (host,) = fleet.hosts
    fleet.apply(members={name: {}}, removalGrace="1s")
    fleet.until(reason="Ready", running=1)
    guarded_pod(world, name)
    fleet.change(members=None)
    world.until("MetalMachine", name, reason="DrainBlocked")
    fleet.change(members={name: {}})
    fleet.until(reason="Ready", running=1)
    assert (world.account(host), is_cordoned(world, name)) == (RUNNING, False)

    budget(world, "db", minAvailable=0)
    fleet.change(members=None, removalGrace="1h")
    until_removed(world, name)
    world.patch("Host", host, {"spec": {"maintenance": True}})
    fleet.change(removalGrace="1s")
    world.until("MetalMachine", name, says="in maintenance", eraseAt=None)
    world.annotate("MetalMachine", name, "protect", "true")
    world.patch("Host", host, {"spec": {"maintenance": False}})
    world.until("MetalMachine", name, says="protected", eraseAt=None)
    assert world.account(host) == OFF

    world.lab.power(host, "on")  # to fetch something from its disk
    world.annotate("MetalMachine", name, "protect", None)
    world.until("MetalMachine", name, says="has been powered on", eraseAt=None)
    assert world.account(host) == BACK
    world.lab.power(host, "off")
    eventually(lambda: world.get("MetalMachine", name) is None, patience=150)
    assert world.account(host) == ("Off", 4, 1, 1)


def test_a_member_that_never_joined_is_kept_and_goes_on_where_it_stood(world):
    fleet = Fleet(world, 1)
    (host,) = fleet.hosts
    world.lab.fault(host, "node-not-ready")
    fleet.apply(replicas=2)
    eventually(
        lambda: (
            {condition(machine)["reason"] for machine in world.all("MetalMachine")} == {"AwaitingNode", "NoHostFits"}
        )
    )
    (name,) = (machine["metadata"]["name"] for machine in world.all("MetalMachine") if machine["status"].get("host"))
    fleet.change(replicas=0)
    until_removed(world, name)
    eventually(lambda: fleet.machines() == [name])  # the other had nothing to lose

    world.lab.fault(host, "node-not-ready", clear=True)
    fleet.change(replicas=1)
    world.until_running(name)
    assert world.account(host) == BACK


def test_a_removed_member_outlasts_a_restore_and_its_set(world):
    fleet = Fleet(world, 1)
    (host,) = fleet.hosts
    fleet.apply(replicas=1)
    fleet.until(reason="Ready", running=1)
    fleet.change(replicas=0)
    until_removed(world, fleet[0])

    for part in ("watcher", "worker"):
        world.lab.stop(part)
    for name in (f"set.{fleet.name}", f"host.{host}"):
        record = world.get("Record", name)
        world.delete("Record", name)
        create_as_clusterctl(world, record)
    fleet.change(removalGrace="1s")
    for part in ("worker", "watcher"):
        world.lab.start(part)
    fleet.until(reason="AwaitingApproval")
    world.until("MetalMachine", fleet[0], says="waits for approval", eraseAt=None)

    world.delete("NodeSet", fleet.name)
    world.until("MetalMachine", fleet[0], phase="Removed", says="has been deleted", eraseAt=None)
    world.until_converged()
    assert world.account(host) == OFF
    world.patch("MetalMachine", fleet[0], {"metadata": {"labels": {"temper.metal/set": None}}})
    world.until_running(fleet[0])
    assert world.account(host) == BACK


def test_the_member_that_was_never_configured_goes_first_and_no_rollout_misses_it(world):
    fleet = Fleet(world, 2)
    world.apply(noting("base"))
    fleet.apply(replicas=2, services=named("base"), version="1")
    fleet.until(running=2)
    fleet.roll_out(limit=[fleet[1]])
    fleet.change(replicas=1)
    until_removed(world, fleet[0])
    fleet.until(reason="Ready", replicas=1, upToDate=1, deployedVersion="1")
    assert fleet.roll_out(force=True)["total"] == 1
    assert world.account(fleet.host_of(fleet[1])) == RUNNING


def test_removals_go_one_at_a_time_between_their_hooks_and_the_erase_runs_none(world, tmp_path):
    fleet, log = Fleet(world, 3), tmp_path / "hooks"
    for time in ("before", "after"):
        world.apply(service(time, f"echo {time} {{{{ temper_disrupted }}}} {{{{ temper_disruption }}}} >> {log}"))
    fleet.apply(replicas=3, disruption={"hooks": {time: named(time) for time in ("before", "after")}})
    fleet.until(reason="Ready", running=3)
    fleet.change(replicas=1)
    for number in (2, 1):
        until_removed(world, fleet[number])
    fleet.change(removalGrace="1s")
    eventually(lambda: fleet.machines() == [fleet[0]])
    world.until_converged()
    hooks = [f"{time} {fleet[number]} Removal" for number in (2, 1) for time in ("before", "after")]
    assert log.read_text().splitlines() == hooks
    assert "Budget" not in {record["spec"]["kind"] for record in world.all("Record")}
