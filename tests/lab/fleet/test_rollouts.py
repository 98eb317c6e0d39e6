"""Real Ansible, over real SSH, changes just the machines that it should, in order, and once."""

import psutil
import pytest

from tests.lab.fleet import (
    SSH,
    ZONE,
    Fleet,
    Lookout,
    config_map,
    held_until,
    named,
    noting,
    record_kinds,
    says,
    service,
)
from tests.lab.workloads import is_cordoned, set_condition
from tests.lab.world import resource, secret
from tests.plays import alive
from tests.support import assert_one_line_error, eventually


@pytest.mark.core
def test_a_failure_on_the_canary_touches_no_other_machine_and_a_retry_takes_the_rest(world):
    fleet = Fleet(world, 2)
    world.apply(noting("first"), service("second", "echo no such luck; false"))
    fleet.apply(replicas=2, services=named("first", "second"))
    broken = fleet.start(batches=[1, "100%"])
    (failure,) = fleet.until_over(broken, "Failed")["failedMachines"]
    assert world.failure_of(f"noderollout/{world.namespace}/{broken}/rollout") == "RolloutFailed"
    assert [failure[key] for key in ("machine", "service", "task")] == [fleet[0], "second", "Do second"]
    assert [fleet.runs(name) for name in fleet.machines()] == [["first"], []]
    assert "no such luck" in fleet.cli("rollout", "logs", broken)
    fleet.until(reason="RolloutFailed", says=f"temper rollout retry {broken}", upToDate=0)
    assert world.temper("rollout", "watch", broken, "-n", world.namespace).returncode == 1

    assert_one_line_error(world.ask("rollout", "undo", broken), "Put the old values back")
    world.apply(noting("second"))
    world.patch("NodeRollout", broken, {"spec": {"maxFailures": 5}})
    fleet.cli("rollout", "retry", broken, "--watch")
    fleet.until(reason="Ready", upToDate=2)
    assert [fleet.runs(name) for name in fleet.machines()] == [["first", "second"]] * 2
    assert world.get("NodeRollout", broken)["status"]["phase"] == "Failed"


def holding(name, folder):
    """A service that leaves a file in the folder for each machine, and ends once `gate` is there."""
    return service(name, f"touch {folder}/held-{{{{ inventory_hostname }}}}; {held_until(folder / 'gate')}")


def until_held(world, folder, count):
    """Until that service has come to so many more machines. Returns the processes of its play."""
    eventually(lambda: len(list(folder.glob("held-*"))) == count)
    for file in folder.glob("held-*"):
        file.unlink()

    def is_worker(line):
        return any(part.endswith("temper-worker") for part in line[:2]) and str(world.lab.folder.root) in " ".join(line)

    workers = [process for process in psutil.process_iter(["cmdline"]) if is_worker(process.info["cmdline"] or [""])]
    playing = [child for worker in workers for child in worker.children(recursive=True)]
    assert any("ansible-playbook" in " ".join(process.cmdline()) for process in playing)
    return playing


def until_ended(processes):
    eventually(lambda: not any(map(alive, processes)))


def test_a_killed_worker_leaves_no_ansible_and_repeats_no_finished_service_and_inputs_stay_frozen(world, tmp_path):
    fleet, gate = Fleet(world, 2), tmp_path / "gate"
    world.apply(
        noting("first"), holding("slow", tmp_path), noting("last", "{{ colour }}"), config_map("site", colour="red")
    )
    fleet.apply(
        replicas=2, services=named("first", "slow", "last"), ansible={"varsFrom": [{"configMapRef": {"name": "site"}}]}
    )
    rollout = fleet.start()
    playing = until_held(world, tmp_path, 2)
    eventually(lambda: says(world, "NodeSet", fleet.name, "Deployed") == ("False", "RollingOut"))
    assert_one_line_error(world.temper("machine", "reboot", fleet[0], "-n", world.namespace), f"the rollout {rollout}")
    world.apply(config_map("site", colour="blue"))
    rival = fleet.start(services=["last"], limit=[fleet[1]])
    world.until("NodeRollout", rival, says=f"busy with the rollout {rollout}")
    world.lab.stop("worker", kill=True)
    until_ended(playing)
    world.lab.start("worker")
    until_held(world, tmp_path, 2)
    gate.touch()
    fleet.until_over(rollout)
    fleet.until_over(rival)
    assert [fleet.runs(name) for name in fleet.machines()] == [
        ["first", "last red"],
        ["first", "last red", "last blue"],
    ]
    fleet.until(reason="OutOfDate", upToDate=0, says="ConfigMap site")


def test_a_rollout_that_is_resumed_and_then_cancelled_in_mid_play_leaves_no_ansible(world, tmp_path):
    fleet, gate = Fleet(world, 2), tmp_path / "gate"
    world.apply(holding("slow", tmp_path))
    fleet.apply(replicas=2, services=named("slow"))
    gate.touch()
    stepwise = fleet.start(batches=[1], pauseAfterBatch="Manual")
    world.until("NodeRollout", stepwise, phase="Paused", succeeded=1, says="temper rollout resume")
    (tmp_path / f"held-{fleet[0]}").unlink()
    gate.unlink()
    fleet.cli("rollout", "resume", stepwise)
    playing = until_held(world, tmp_path, 1)
    fleet.cli("rollout", "cancel", stepwise)
    assert fleet.until_over(stepwise, "Cancelled")["succeeded"] == 1
    until_ended(playing)
    world.delete("NodeRollout", stepwise)
    world.until_converged()
    eventually(lambda: fleet.changed().keys() == {fleet[1]})
    assert [record["spec"].get("reservation") for record in world.all("Record")] == [None] * len(world.all("Record"))


@pytest.mark.timeout(1200)  # at full size it installs ten times
@pytest.mark.two_workers
@pytest.mark.usual_image
def test_a_reimage_keeps_to_the_budget_beside_a_repair_a_reprovision_and_two_crashes(world, full_size):
    layout = "aaabbbccc" if full_size else "aaab"
    fleet = Fleet(world, count := len(layout))
    for host, zone in zip(fleet.hosts, layout, strict=True):
        world.patch("Host", host, {"metadata": {"labels": {ZONE: zone}}})
    world.apply(noting("base"))
    members = {fleet[number]: {"host": host} for number, host in enumerate(fleet.hosts)}
    fleet.apply(
        replicas=count, members=members, services=named("base"), disruption={"maxUnavailable": 2, "topologyKey": ZONE}
    )
    fleet.until_over(fleet.start())
    hosts = {name: member["host"] for name, member in members.items()}
    zones = dict(zip(hosts, layout, strict=True))
    canary, broken, *_, manual = hosts

    world.apply(secret("new", value="#!/bin/sh\n"))
    class_snapshot = {"userDataSecret": {"name": "new"}, "health": {"conditions": [{"type": "Smoke", "timeout": "1s"}]}}
    world.add_class(**class_snapshot)
    fleet.until(reason="OutOfDate", upToDate=0, says="userDataSecret of MachineClass lab")
    rollout = fleet.start(disruption="Reimage", batches=[1, 2])
    world.until("NodeRollout", rollout, phase="Pending", reason="AwaitingApproval", says=f"ERASE and reinstall {count}")

    cut_off = set()  # a play that a crash interrupts runs again

    def crash():
        world.lab.stop("worker", kill=True)
        cut_off.update(name for name in hosts if world.get("Record", f"machine.{name}")["spec"]["fresh"])
        world.lab.start("worker")

    with Lookout(world, hosts) as lookout:
        world.lab.fault(hosts[canary], "no-boot")
        assert fleet.cli("rollout", "approve", rollout).count("root disk ERASED") == count
        world.until("MetalMachine", canary, reason="AwaitingAgent")
        world.command("reprovision", manual)
        world.until("MetalMachine", manual, reason="AwaitingBudget", says=f"{canary} (the rollout {rollout}")
        set_condition(world, broken, "Smoke", "True")
        world.until("MetalMachine", broken, reason="RepairsSpent")
        crash()
        world.add_class(**class_snapshot, erase={"onReimage": "AllDisks"})
        set_condition(world, broken, "Smoke", "False")
        world.lab.fault(hosts[canary], "no-boot", clear=True)
        world.until("NodeRollout", rollout, reason="ClassChanged")
        world.add_class(**class_snapshot)
        eventually(lambda: world.get("NodeRollout", rollout)["status"]["succeeded"] >= count // 2, patience=300)
        crash()
        assert fleet.until_over(rollout, patience=400)["succeeded"] == count
        fleet.until(reason="Ready", upToDate=count)
        world.until_converged()

    assert max(map(len, lookout.seen)) == 2
    assert [down for down in lookout.seen if len({zones[name] for name in down}) > 1] == []
    for name, host in hosts.items():
        installs = 3 if name == manual else 2
        assert world.account(host) == ("On", 2 * installs + (name == broken), installs, 0), name
        assert fleet.runs(name) in (["base"], ["base"] * (1 + (name in cut_off))), name
        assert not is_cordoned(world, name)


def test_a_rollout_says_that_its_site_has_no_worker_and_can_be_deleted_all_the_same(world):
    world.apply(noting("base"), world.manifest("Secret", "lab-ssh"))
    far = {"members": {"far": {"preProvisioned": {"address": "192.0.2.20"}}}, "site": "nowhere"}
    world.apply(resource("NodeSet", "far", services=named("base"), ansible=SSH, **far))
    world.apply(resource("NodeRollout", "stranded", nodeSets=["far"]))
    world.until("NodeRollout", "stranded", reason="NoWorker", says="temper-ansible-nowhere")
    eventually(lambda: world.get("Record", "machine.far")["spec"]["reservation"])
    world.delete("NodeRollout", "stranded")
    world.until_converged()
    assert world.get("Record", "machine.far")["spec"].get("reservation") is None
    assert record_kinds(world) == {"NodeSet", "MetalMachine"}
