"""What is called up to date has had the play, as it is installed now."""

import json

from tests.lab.fleet import Fleet, named
from tests.lab.world import resource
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
    eventually(lambda: world.get("Record", "service.motd") is None)
