import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from temper.api.base import ID, PAUSED, PROTECT
from temper.api.fields import Selector, size_in_bytes
from temper.api.problems import Waiting
from temper.rules.hosts.choice import Candidate, Demand, choose_host
from tests.unit.builders import CLAIM, class_spec, facts, host, machine


def demand(wanted=None, reserved=(), **spec):
    return Demand(machine(**wanted or {}), class_spec(**spec), frozenset({"default", "fra"}), frozenset(reserved))


def free(name, zone="a", **spec):
    return Candidate(host(name, zone, **spec), facts(name))


POOL = [Candidate(host("a1"), facts("a1", claim=CLAIM)), free("a2"), free("b2", "b"), free("b1", "b"), free("c1", "c")]


@settings(derandomize=True, database=None)
@given(st.permutations(POOL))
def test_the_emptiest_zone_wins_and_then_the_name_in_any_order(pool):
    assert choose_host(demand(), pool).host.name == "b1"


def test_a_retry_keeps_its_earlier_choice_while_that_fits():
    assert choose_host(demand(), POOL, "a2").host.name == "a2"
    assert choose_host(demand(), POOL, "a1").host.name == "b1"


def test_a_host_that_another_machine_names_is_left_for_it():
    assert choose_host(demand(reserved={"b1"}), POOL).host.name == "b2"
    assert choose_host(demand({"host": "b1"}, reserved={"b1"}), POOL).host.name == "b1"


def test_the_site_of_the_machine_counts():
    assert choose_host(demand({"site": "fra"}), [*POOL, free("z", site="fra")]).host.name == "z"


def test_every_ground_is_counted():
    pool = [
        Candidate(host("claimed"), facts(claim=CLAIM)),
        Candidate(host("claimed-too"), facts(claim=CLAIM)),
        Candidate(host("new"), None),
        Candidate(host("restored", annotations={ID: "x"}), None),
        Candidate(host("small"), facts(hardware={"uuid": "u", "cpus": 4})),
        Candidate(host("silent"), facts(hardware={"uuid": "u"})),
        free("paused", annotations={PAUSED: ""}),
        free("protected", annotations={PROTECT: "true"}),
        free("resting", maintenance=True),
        free("far", site="syd"),
    ]
    with pytest.raises(Waiting) as waiting:
        choose_host(demand(hardware={"minCPUs": 8}), pool)
    assert waiting.value.problem.message == (
        "0 of 10 Hosts fit: 1 Held, 1 at a site that has not cached the image yet, 2 claimed by another machine, "
        "1 in maintenance, 1 not registered, 1 paused, 1 protected, 2 short of minCPUs (8)."
    )


@pytest.mark.parametrize(("name", "says"), [("a1", "Host a1 does not fit: it is claimed"), ("zz", "no Host zz")])
def test_a_named_host_is_never_swapped_for_another(name, says):
    with pytest.raises(Waiting, match=says):
        choose_host(demand({"host": name}), POOL)


@pytest.mark.parametrize(
    ("operator", "values", "matches"),
    [("In", ["x"], [1, 0, 0]), ("NotIn", ["x"], [0, 1, 1]), ("Exists", [], [1, 1, 0]), ("DoesNotExist", [], [0, 0, 1])],
)
def test_selectors_mean_what_they_do_in_kubernetes(operator, values, matches):
    selector = Selector(match_expressions=[{"key": "k", "operator": operator, "values": values}])
    assert [selector.matches(labels) for labels in ({"k": "x"}, {"k": "y"}, {})] == matches


def test_sizes():
    assert [size_in_bytes(size) for size in ("7", "2k", "480G", "1.5Ki", "64Gi")] == [7, 2000, 480e9, 1536, 2**36]
