"""Under Cluster API, data goes back to the part of the cluster that left it, and no wait lasts for ever."""

from hypothesis import given
from hypothesis import strategies as st

from temper.rules.cluster_api import succession
from tests.properties.strategies import one
from tests.unit.cluster_api.test_succession import CEPH, HOLD, PLANE, WEB, left_by, of, outcome, running, spare

parts = one(CEPH, WEB, PLANE)
servers = st.lists(st.tuples(one("spare", "left", "held", "running", "leaving"), parts), max_size=6)


def pool_of(described):
    makers = {
        "spare": lambda name, _: spare(name),
        "left": lambda name, part: left_by(of(part, "old"), name),
        "held": lambda name, part: left_by(of(part, "old"), name, hold=HOLD),
        "running": lambda name, part: running(of(part), name),
        "leaving": lambda name, part: running(of(part), name),
    }
    return [makers[state](str(number), part) for number, (state, part) in enumerate(described)]


def decided(part, described, **options):
    leaving = [str(number) for number, (state, _) in enumerate(described) if state == "leaving"]
    said = outcome(of(part), *pool_of(described), leaving=leaving, **options)
    return described[int(said)] if said.isdigit() else said.partition(":")[0]


@given(parts, servers)
def test_a_machine_takes_its_own_data_or_waits_for_it_before_it_takes_a_spare(part, described):
    result = decided(part, described)
    if ("left", part) in described:
        assert result == ("left", part)
    elif ("leaving", part) in described:
        assert result == "AwaitingPredecessor"
    elif any(state == "spare" for state, _ in described):
        assert result[0] == "spare"
    else:
        assert result == "NoHostFits"


@given(parts, servers)
def test_deletions_that_stand_still_hold_no_machine_back_for_ever(part, described):
    as_if_staying = [("running" if state == "leaving" else state, other) for state, other in described]
    assert decided(part, described, age=succession.PATIENCE) == decided(part, as_if_staying)
