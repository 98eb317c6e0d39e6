"""A rollout's play whose attempt dies counts for just those machines that it went through."""

import asyncio
from unittest.mock import AsyncMock

import pytest
from temporalio.testing import ActivityEnvironment

from activities.fleet.services import run_service
from activities.runtime.definition import SCOPE, Scope
from temper.clients.kubernetes import Kube
from temper.drivers.ansible.local import LocalExecutor
from temper.runtime.settings import WorkerSettings
from temper.state.work import BatchJob
from tests.lab.fleet import Fleet, held_until, named, service
from tests.support import eventually


class Death(BaseException):
    """No `except` in the product catches it."""


def gated_fleet(world, folder, replicas):
    """Its one service leaves a file in the folder for each machine, and ends once the gate is there."""
    fleet, gate = Fleet(world, replicas), folder / "gate"
    hold = f"touch {folder}/{{{{ inventory_hostname }}}}; {held_until(gate)}"
    world.apply(service("slow", hold, "echo slow >> runs"))
    fleet.apply(replicas=replicas, services=named("slow"))
    return fleet, gate


def kill_in_mid_play(fleet, gate, replicas, **spec):
    for file in gate.parent.iterdir():
        file.unlink()
    rollout = fleet.start(batches=[replicas], **spec)
    eventually(lambda: len(list(gate.parent.iterdir())) == replicas)
    fleet.world.lab.stop("worker", kill=True)
    gate.touch()
    return rollout


def attempt_here(fleet, rollout, before_each_request):
    """An attempt at the service `slow`, beside the worker's own."""
    world, folder = fleet.world, fleet.world.lab.folder
    task = {"namespace": world.namespace, "name": rollout, "target": fleet.name}
    task["id"] = world.get("Record", f"rollout.{rollout}")["spec"]["id"]
    job = BatchJob(**task, number=0, site="default", disruption="None", services=["slow"], service="slow")
    gateway = {"gateway_url": f"https://{folder.address('gateway')}", "signing_key_file": folder / "pki/signing.key"}
    settings = WorkerSettings(**gateway, ansible_executor="local")

    async def play():
        async with await Kube.connect(folder / "pki/worker.kubeconfig") as kube:
            request = kube.request

            async def intercepted(method, path, *arguments, **options):
                before_each_request(method, path)
                return await request(method, path, *arguments, **options)

            kube.request = intercepted
            SCOPE.set(Scope(settings, kube, None))
            await ActivityEnvironment().run(run_service, job)

    asyncio.run(play())


def applied(world, machine):
    return world.get("Record", f"machine.{machine}")["spec"].get("applied", {})


def test_a_play_counts_though_its_attempt_died_between_the_machine_s_record_and_the_rollout_s(world, tmp_path):
    fleet, gate = gated_fleet(world, tmp_path, 1)
    rollout = kill_in_mid_play(fleet, gate, 1)

    def die_once_the_machine_has_it(method, _):
        if method != "GET" and applied(world, fleet[0]):
            raise Death

    with pytest.raises(Death):
        attempt_here(fleet, rollout, die_once_the_machine_has_it)
    runs = fleet.runs(fleet[0])
    world.lab.start("worker")
    fleet.until_over(rollout)
    assert "slow" in applied(world, fleet[0])
    fleet.until(reason="Ready", upToDate=1)
    assert fleet.runs(fleet[0]) == runs


def test_a_play_that_was_cut_off_does_not_count_for_a_machine_that_its_retry_skips(world, tmp_path):
    fleet, gate = gated_fleet(world, tmp_path, 2)
    gate.touch()
    fleet.roll_out(batches=[2])
    rollout = kill_in_mid_play(fleet, gate, 2, force=True)
    world.annotate("MetalMachine", fleet[1], "paused", "true")
    world.lab.start("worker")
    assert fleet.until_over(rollout)["succeeded"] == 1
    world.annotate("MetalMachine", fleet[1], "paused", None)
    assert "slow" not in applied(world, fleet[1])
    eventually(lambda: fleet.changed() == {fleet[1]: ["slow is not applied"]})


def test_a_play_that_was_cut_off_does_not_count_for_a_machine_that_its_retry_cannot_reach(world, tmp_path):
    fleet, gate = gated_fleet(world, tmp_path, 1)
    gate.touch()
    fleet.roll_out()
    rollout = kill_in_mid_play(fleet, gate, 1, force=True, unreachableRetries=0)
    world.lab.fault(fleet.hosts[0], "ssh-down")
    world.lab.start("worker")
    fleet.until_over(rollout, "Failed")
    assert "slow" not in applied(world, fleet[0])


def test_a_play_that_was_cut_off_takes_nothing_from_a_new_machine_of_the_same_name(world, tmp_path):
    fleet, gate = gated_fleet(world, tmp_path, 1)
    gate.touch()
    fleet.roll_out()
    old = world.get("Record", f"machine.{fleet[0]}")["spec"]["id"]
    rollout = kill_in_mid_play(fleet, gate, 1, force=True)
    world.annotate("NodeRollout", rollout, "paused", "true")
    world.delete("MetalMachine", fleet[0], wait=False)
    world.lab.start("worker")
    eventually(lambda: world.get("Record", f"machine.{fleet[0]}")["spec"]["id"] != old and applied(world, fleet[0]))
    world.annotate("NodeRollout", rollout, "paused", None)
    eventually(lambda: world.get("NodeRollout", rollout)["status"].get("finished"))
    assert "slow" in applied(world, fleet[0])


def test_a_late_attempt_leaves_the_next_service_s_play_alone(world, tmp_path, monkeypatch):
    fleet, gate = gated_fleet(world, tmp_path, 2)
    begun, next_gate = tmp_path / "begun", tmp_path / "next-gate"
    world.apply(service("next", f"touch {begun}; {held_until(next_gate)}"))
    fleet.change(services=named("slow", "next"))
    rollout = fleet.start(batches=[2])
    eventually((tmp_path / fleet[0]).exists)

    def stall_until_the_next_play(_, path):
        if "metalmachines" in path and not gate.exists():
            gate.touch()
            eventually(begun.exists)
            world.annotate("MetalMachine", fleet[1], "paused", "true")  # so that it writes, and learns of that play

    monkeypatch.setattr(LocalExecutor, "stop", stop := AsyncMock())
    attempt_here(fleet, rollout, stall_until_the_next_play)
    assert begun.exists()
    next_gate.touch()
    world.annotate("MetalMachine", fleet[1], "paused", None)
    fleet.until_over(rollout)
    stop.assert_not_called()
