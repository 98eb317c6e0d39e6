"""A button does no more than its prompt has said."""

import asyncio

import pytest

from temper.api.base import MAINTENANCE, now
from temper.api.node_rollout import NodeRollout, NodeRolloutSpec
from temper.api.problems import Problem, UserError
from temper.commands import plans
from temper.commands.rollouts import Planned, Preview
from temper.rules.operations import transitions
from temper.state.claim import Sickness
from temper.state.fleet_record import RolloutPlan
from temper.state.operation import Failure
from temper.state.record import HostRecord, MachineRecord
from temper.ui.actions import ACTIONS, carry_out
from tests.unit.builders import CLAIM, MACHINE, class_spec, facts, host, install, machine
from tests.unit.ui.cluster import Stored, record

FAULT = Problem(reason="NodeNotReady", message="It is down.")


def prompt(action, resource, *others):
    return asyncio.run(ACTIONS[action].prompt(Stored(resource, *others), resource, {}))


def retry(repair, failed_operation=None):
    sickness = Sickness(problem=FAULT, since=now(), clocks={}, failed=True)
    server = facts(claim=CLAIM.model_copy(update={"sickness": sickness}), install=install(state="Running"))
    if failed_operation:
        operation = transitions.begin(server, failed_operation, "ada", now())
        operation.failure = Failure(step="Draining", problem=FAULT, since=now())
    own = MACHINE.model_copy(update={"class_snapshot": class_spec(health={"repair": repair})})
    return prompt("retry", machine(), host(), record(HostRecord, server), record(MachineRecord, own))


@pytest.mark.parametrize(
    ("repair", "failed", "says", "destroys"),
    [
        ("Reimage", None, "Host h will have its root disk erased", True),
        ("Reboot", None, "repairs of machine web start again", False),
        ("Reboot", "Reprovision", "on Host h will be lost", True),
        ("Reimage", "Reboot", "goes on from the step that failed", False),
    ],
)
def test_a_retry_that_may_erase_says_so_and_wants_the_name(repair, failed, says, destroys):
    asked = retry(repair, failed)
    assert (says in " ".join(asked.consequences), asked.destroys) == (True, destroys)


def test_the_end_of_maintenance_warns_of_the_install_that_may_follow():
    assert "install" in " ".join(prompt("end-maintenance", host(annotations={MAINTENANCE: "a DIMM"})).consequences)


def test_maintenance_that_a_manifest_asks_for_is_not_promised_to_end():
    with pytest.raises(UserError, match=r"spec\.maintenance"):
        prompt("end-maintenance", host(maintenance=True))


@pytest.mark.parametrize(("action", "before"), [("maintenance", {}), ("end-maintenance", {MAINTENANCE: "a DIMM"})])
def test_an_old_prompt_does_not_touch_the_maintenance_that_another_person_has_begun_since(action, before):
    seen, since = host(annotations=before), host(annotations={MAINTENANCE: "hands in the chassis"})
    form = {"shown": prompt(action, seen).digest_for(seen), "reason": ""}
    with pytest.raises(UserError, match="changed since you were asked"):
        asyncio.run(carry_out(prompt(action, since), since, form))


@pytest.mark.parametrize("disruption", ["Reimage", "Reboot"])
def test_to_resume_a_reimage_says_that_it_erases(disruption):
    spec = {"nodeSets": ["web"], "disruption": disruption}
    asked = prompt("resume", NodeRollout(metadata={"name": "r", "namespace": "default"}, spec=spec))
    assert ("ERASE" in " ".join(asked.consequences), asked.destroys) == (disruption == "Reimage",) * 2


def test_a_plan_has_raid_erased_only_in_the_batch_that_reinstalls():
    batch = {"wave": 0, "site": "", "machines": ["web"]}
    plan = RolloutPlan(
        digest="d",
        targets={"web": {"node_set": "s", "id": "i", "raid": "agreed"}},
        batches=[batch | {"stage": 0, "lane": "s", "disruptive": True}, batch | {"stage": 1, "lane": "*"}],
        services={"0/s": [], "1/*": ["known-hosts"]},
    )
    spec, places = NodeRolloutSpec(node_sets=["s"]), {"web": Planned(host="h", zone=None, changes=[])}
    rows = plans.rows(Preview(spec, plan, {"web": "RootDisk"}, [], {}, None, places))
    assert [row.disks for row in rows] == ["root disk ERASED, RAID drives ERASED", "kept"]
