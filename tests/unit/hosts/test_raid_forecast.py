"""What `temper diff` says of a rollout that changes RAID."""

import pytest

from temper.api.node_rollout import NodeRollout
from temper.rules.fleet.forecast import Fate, Fleet, forecast
from temper.rules.hosts.choice import Candidate
from temper.state.fleet_record import RolloutPlan
from tests.unit.builders import profile
from tests.unit.fleets import member
from tests.unit.raid import controller, volume, wanted

NOTHING = RolloutPlan(digest="d", targets={}, batches=[], services={})


def effects(plan, known, **spec):
    machine = member("web-0")
    machine.server.hardware.raid = known
    spec = {"nodeSets": ["web"], "disruption": "Reimage", "hardware": True} | spec
    rollout = NodeRollout(metadata={"name": "r", "namespace": "default"}, spec=spec)
    pool = [Candidate(machine.host, machine.server, [profile(raid=wanted(("RAID1", 2)))])]
    return forecast(Fleet([machine], pool, [], {}, rollouts=[(rollout, plan)]))


def test_a_planned_change_is_named():
    batch = {"wave": 0, "site": "", "machines": ["web-0"], "stage": 0, "lane": "web", "disruptive": True}
    targets = {"web-0": {"node_set": "web", "id": "i", "raid": "agreed"}}
    (effect,) = effects(RolloutPlan(digest="d", targets=targets, batches=[batch], services={}), None)
    assert "RAID" in effect.detail


@pytest.mark.parametrize(
    ("known", "spec", "destroys"),
    [
        (None, {}, True),
        ([controller(*"ab", volumes=[volume("RAID0", *"ab")])], {}, True),
        ([controller(*"ab", volumes=[volume("RAID1", *"ab")])], {}, False),
        (None, {"hardware": False}, False),
        (None, {"disruption": "Reboot"}, False),
        (None, {"limit": ["web-1"]}, False),
        (None, {"nodeSets": ["db"]}, False),
    ],
)
def test_a_profile_that_comes_with_the_rollout_destroys_data_though_no_bmc_has_been_read_for_it(known, spec, destroys):
    found = [(effect.effect, effect.destroys_data) for effect in effects(NOTHING, known, **spec)]
    assert found == [(Fate.REINSTALLED, True)] * destroys
