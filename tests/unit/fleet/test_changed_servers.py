"""A rollout's changes go only to the server that they were checked against."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from activities.fleet import batches
from temper.api.node_rollout import NodeRolloutSpec
from temper.rules.fleet import rollout_progress
from temper.rules.hosts import setup
from temper.state.fleet_record import RolloutFacts
from temper.state.setup import Survey
from tests.unit.builders import OTHER_UUID, profile
from tests.unit.fleet.test_rollouts import planned, view
from tests.unit.fleets import member

PROFILE = profile(bios={"secureBoot": True})
JOB = Mock(id="r", number=0, disruption="Reboot")
EVENTS = {
    "nothing": lambda one: None,
    "a new board": lambda one: setattr(one.server.hardware, "uuid", OTHER_UUID),
    "another model": lambda one: setattr(one.server.hardware, "model", "R750"),
    "ipmi": lambda one: setattr(one.host.spec.bmc, "address", "ipmi://192.0.2.7"),
    "legacy boot": lambda one: setattr(one.host.spec.boot, "mode", "Legacy"),
}


def approved():
    one = member("web-0")
    one.server.survey = Survey(subject=setup.subject_of(one.host, one.server, PROFILE), secure_boot=False)
    of = replace(view([one]), profiles=[PROFILE])
    plan = planned(of, disruption="Reboot", hardware=True)
    facts = RolloutFacts(name="r", id="r", spec=NodeRolloutSpec(node_sets=["web"]), plan=plan)
    run = Mock(facts=facts, plan=plan, update=AsyncMock(side_effect=lambda change: change(facts)))
    run.scope.kube = AsyncMock(**{"get.return_value": of.node_set})
    return run, one


@pytest.mark.parametrize("event", EVENTS)
def test_a_server_that_has_changed_since_the_plan_is_skipped(event):
    run, one = approved()
    EVENTS[event](one)
    in_play = asyncio.run(batches.members_in_play(run, JOB, [one]))
    assert (in_play, list(run.plan.left_out)) == (([one], []) if event == "nothing" else ([], ["web-0"]))


@pytest.mark.parametrize("event", EVENTS)
def test_nor_is_it_given_the_changes_if_that_happens_at_the_last_moment(event):
    run, one = approved()
    EVENTS[event](one)
    problem = asyncio.run(batches._ask(run, one, SimpleNamespace(spec=one.server), "Reboot", "o"))
    assert (problem is None, one.server.operation is not None) == (event == "nothing",) * 2


def test_a_swap_amid_its_reboot_is_left_to_fail_the_machine():
    run, one = approved()
    id_ = batches._operation_id(JOB, rollout_progress.REBOOTED)
    asyncio.run(batches._ask(run, one, SimpleNamespace(spec=one.server), "Reboot", id_))
    EVENTS["a new board"](one)
    assert asyncio.run(batches.members_in_play(run, JOB, [one])) == [one]
