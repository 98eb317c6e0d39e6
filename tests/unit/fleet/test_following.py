"""`temper rollout watch` reads from two watches, either of which may lag or die."""

import asyncio
import time
from unittest import mock

import pytest

from temper.api.base import now
from temper.api.node_rollout import NodeRollout, NodeRolloutStatus
from temper.clients.kubernetes import KubeError
from temper.commands import rollouts
from temper.state.fleet_record import Batch, BatchState, RolloutFacts, RolloutPlan, RolloutRecord
from temper.state.operation import Note
from tests.unit.ui.cluster import Stored, record, stored


def cluster_with(**status):
    """Its Record shows a batch under way."""
    rollout = NodeRollout(metadata={"name": "r", "namespace": "default"}, spec={"nodeSets": ["s"]})
    batch = Batch(stage=0, lane="s", wave=0, site="default", machines=["s-0"], state=BatchState(BatchState.PLANNED + 1))
    plan = RolloutPlan(digest="d", targets={}, batches=[batch], services={})
    facts = RolloutFacts(name="r", id="i", spec=rollout.spec, plan=plan, notes={"#0": Note(step="ntp", since=now())})
    return Stored(stored(rollout) | {"status": NodeRolloutStatus(**status).to_json()}, record(RolloutRecord, facts))


@pytest.mark.parametrize(
    ("status", "lines"),
    [({"phase": "Running"}, ["Batch 1 of 1, s-0: ntp."]), ({"phase": "Succeeded", "finished": now()}, [])],
    ids=["running", "over"],
)
def test_no_batch_is_under_way_once_the_rollout_is_over(status, lines):
    async def scenario():
        return await anext(rollouts.follow(cluster_with(**status), "default", "r"))

    assert asyncio.run(scenario())[1] == lines


def test_watches_that_have_died_in_silence_leave_it_to_the_api_server(monkeypatch):
    monkeypatch.setattr(rollouts, "PATIENCE_SECONDS", 0.01)
    kube, clock = cluster_with(phase="Running"), time.monotonic
    kube.get_raw = mock.AsyncMock(side_effect=KubeError("it is gone"))

    async def scenario():
        statuses = rollouts.follow(kube, "default", "r")
        await anext(statuses)
        await anext(statuses)  # its own first listings count as changes
        monkeypatch.setattr(time, "monotonic", lambda: clock() + 100)
        await asyncio.wait_for(anext(statuses), 20)

    with pytest.raises(KubeError, match="it is gone"):
        asyncio.run(scenario())
