"""What stops a removed member's grace, what the member outlasts, and in which order members go."""

from tests.lab.elsewhere import create_as_clusterctl
from tests.lab.fleet import Fleet, named, noting, record_kinds, service
from tests.lab.fleet.test_removal import BACK, OFF, RUNNING, until_removed
from tests.lab.workloads import budget, guarded_pod, is_cordoned
from tests.lab.world import condition
from tests.support import eventually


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
    world.poll_power(host)
    world.until_gone("MetalMachine", name)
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

    for name in (f"set.{fleet.name}", f"host.{host}"):
        record = world.get("Record", name)
        world.delete("Record", name, wait=False)
        create_as_clusterctl(world, record)
    fleet.change(removalGrace="1s")
    world.lose_workflows()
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
    assert fleet.runs(fleet[1]) == ["base", "base"]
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
    assert "Budget" not in record_kinds(world)
