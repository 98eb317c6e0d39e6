"""A play does only what it says, and one that did not pass says why."""

from activities.fleet.services import configure_member
from tests.lab.fleet import Fleet, named, service
from tests.lab.world import condition, resource
from tests.plays import playbook
from tests.support import eventually


def test_a_rollout_fails_where_its_play_did_not_run_and_repeats_no_task(world):
    fleet = Fleet(world, 2)
    world.apply(resource("NodeService", "base", playbookContents=playbook({"raw": "true"}, hosts="mistyped")))
    fleet.apply(replicas=2, services=named("base"))
    assert "hosts: mistyped" in fleet.roll_out("Failed")["failedMachines"][0]["message"]
    fleet.until(upToDate=0)

    world.apply(service("base", "echo once >> runs; exit 255"))
    fleet.roll_out("Failed")
    assert [fleet.runs(machine) for machine in fleet.machines()] == [["once"]] * 2

    world.apply(service("base", {"copy": {"content": "text", "dest": "~/copied"}, "ignore_unreachable": True}))
    world.lab.fault(fleet.host_of(fleet[1]), "ssh-down")
    fleet.roll_out("Failed", unreachableRetries=1)
    eventually(lambda: fleet.changed() == {fleet[1]: ["base is not applied"]})
    world.lab.fault(fleet.host_of(fleet[1]), "ssh-down", clear=True)

    only_first = playbook({"raw": "echo first >> runs"}, hosts=fleet[0])
    world.apply(resource("NodeService", "base", playbookContents=only_first))
    fleet.roll_out(batches=[1])
    assert [fleet.runs(machine) for machine in fleet.machines()] == [["once", "first"], ["once"]]
    assert f"no task for {fleet[1]}" in condition(fleet.until(reason="Ready"), "Deployed")["message"]


def test_a_hook_and_a_first_configuration_say_why_they_did_not_pass(world):
    fleet = Fleet(world, 2)
    second = {"raw": "echo once >> runs; exit 255", "when": f"inventory_hostname == '{fleet[1]}'"}
    world.apply(service("base", second), service("ask", {"name": "Confirm", "pause": {"prompt": "Go on?"}}))
    fleet.apply(replicas=1, services=named("base"), disruption={"hooks": {"before": named("ask")}})
    fleet.roll_out()
    rollout = fleet.start(disruption="Drain", force=True)
    world.until("NodeRollout", rollout, reason="HookFailed", says="nobody is there to answer")
    fleet.cli("rollout", "cancel", rollout)

    fleet.change(replicas=2)
    world.until_step(configure_member)
    world.lose_workflows()  # and with them the late news of the install, at which a failed play is tried again
    world.stop_before()
    world.until("MetalMachine", fleet[1], reason="ServiceFailed", says="after work had begun")
    fleet.until(reason="ServiceFailed", upToDate=1)
    assert fleet.runs(fleet[1]) == ["once"]
