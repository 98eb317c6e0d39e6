"""A rollout's play whose attempt dies counts for just those machines that it went through."""

from unittest import mock

import pytest

from activities.fleet.services import run_service
from temper.drivers.ansible.local import LocalExecutor
from tests.lab.fleet import Fleet, applied, named, noting
from tests.support import eventually


class Death(BaseException):
    """No `except` in the product catches it."""


def fleet_of(world, replicas):
    fleet = Fleet(world, replicas)
    world.apply(noting("base"))
    fleet.apply(replicas=replicas, services=named("base"))
    return fleet


def cut_off_a_second_play(fleet, **spec):
    """A rollout passes. The next one's attempt dies as it starts Ansible, and the retry has not begun."""
    world = fleet.world
    fleet.roll_out(batches=["100%"])
    assert all("base" in applied(world, machine) for machine in fleet.machines())
    rollout = fleet.start(batches=["100%"], force=True, **spec)
    job = world.until_step(run_service)
    with mock.patch.object(LocalExecutor, "run", side_effect=Death), pytest.raises(Death):
        world.step(run_service, job)
    return rollout


def test_a_play_counts_though_its_attempt_died_between_the_machine_s_record_and_the_rollout_s(world):
    fleet = fleet_of(world, 1)
    rollout = fleet.start()
    job, request = world.until_step(run_service), world.scope.kube.request

    async def die_once_the_machine_has_it(method, *arguments, **options):
        if method != "GET" and applied(world, fleet[0]):
            raise Death
        return await request(method, *arguments, **options)

    with mock.patch.object(world.scope.kube, "request", die_once_the_machine_has_it), pytest.raises(Death):
        world.step(run_service, job)
    world.stop_before()
    fleet.until_over(rollout)
    assert "base" in applied(world, fleet[0])
    fleet.until(reason="Ready", upToDate=1)
    assert fleet.runs(fleet[0]) == ["base"]


def test_a_play_that_was_cut_off_does_not_count_for_a_machine_that_its_retry_skips(world):
    fleet = fleet_of(world, 2)
    rollout = cut_off_a_second_play(fleet)
    world.annotate("MetalMachine", fleet[1], "paused", "true")
    world.stop_before()
    assert fleet.until_over(rollout)["succeeded"] == 1
    world.annotate("MetalMachine", fleet[1], "paused", None)
    assert "base" not in applied(world, fleet[1])
    eventually(lambda: fleet.changed() == {fleet[1]: ["base is not applied"]})


def test_a_play_that_was_cut_off_does_not_count_for_a_machine_that_its_retry_cannot_reach(world):
    fleet = fleet_of(world, 1)
    rollout = cut_off_a_second_play(fleet, unreachableRetries=0)
    world.lab.fault(fleet.hosts[0], "ssh-down")
    world.stop_before()
    fleet.until_over(rollout, "Failed")
    assert "base" not in applied(world, fleet[0])


def test_a_play_that_was_cut_off_takes_nothing_from_a_new_machine_of_the_same_name(world):
    fleet = fleet_of(world, 1)
    rollout = cut_off_a_second_play(fleet)
    old = world.get("Record", f"machine.{fleet[0]}")["spec"]["id"]
    world.annotate("NodeRollout", rollout, "paused", "true")
    world.delete("MetalMachine", fleet[0], wait=False)
    world.stop_before()
    eventually(lambda: world.get("Record", f"machine.{fleet[0]}")["spec"]["id"] != old and applied(world, fleet[0]))
    world.annotate("NodeRollout", rollout, "paused", None)
    eventually(lambda: world.get("NodeRollout", rollout)["status"].get("finished"))
    assert "base" in applied(world, fleet[0])
