"""What is called up to date has had the play, as it is installed now; and a play does only what it says."""

import json

from tests.lab.fleet import Fleet, named, service
from tests.lab.world import condition, resource
from tests.plays import playbook
from tests.support import eventually


def write_role(role, word):
    (role / "tasks").mkdir(parents=True, exist_ok=True)
    (role / "tasks/main.yml").write_text(json.dumps([{"raw": f"echo {word} >> runs"}]))


def test_a_role_that_changes_on_disk_is_drift_and_one_that_is_absent_is_not_valid(world, tmp_path):
    fleet, role = Fleet(world, 1), tmp_path / "motd"
    world.apply(resource("NodeService", "motd", role=str(role)))
    world.until("NodeService", "motd", reason="InputMissing", says=str(role))
    fleet.apply(replicas=1, services=named("motd"))
    fleet.until(reason="InputMissing", running=1)
    write_role(role, "one")
    fleet.roll_out()
    world.until("NodeService", "motd", reason="Valid")
    fleet.until(reason="Ready", upToDate=1, says="up to date")

    write_role(role, "two")
    assert fleet.roll_out()["succeeded"] == 1, "a rollout is planned from the disk as it is now"
    fleet.until(reason="Ready", upToDate=1)
    world.until_converged()

    def rounds():
        query = f"WorkflowId = 'services/default/{world.namespace}' AND ExecutionStatus = 'Completed'"
        return world.temporal(lambda client: client.count_workflows(query)).count

    records, before = world.all("Record"), rounds()
    assert fleet.roll_out()["total"] == 0
    eventually(lambda: rounds() >= before + 2)
    assert world.get("Record", "service.motd") in records, "nothing is written while nothing changes"

    write_role(role, "three")
    fleet.until(reason="OutOfDate", upToDate=0, says="the role or playbook that motd runs")
    assert fleet.runs(fleet[0]) == ["one", "two"]
    world.delete("NodeService", "motd")
    eventually(lambda: "service.motd" not in world.kubectl("get", "records", "-oname"))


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
    world.until("MetalMachine", fleet[1], reason="ServiceFailed", says="after work had begun")
    fleet.until(reason="ServiceFailed", upToDate=1)
    assert fleet.runs(fleet[1]) == ["once"]
