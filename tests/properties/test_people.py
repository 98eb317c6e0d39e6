"""What a person has done, confirmed or withdrawn stands."""

from hypothesis import given
from hypothesis import strategies as st

from temper.api.base import WITHDRAWN
from temper.api.host import Power
from temper.api.problems import Problem
from temper.rules.hosts import erasure, power
from temper.rules.hosts.status import host_status
from temper.rules.machines import repair
from temper.rules.operations import requests, transitions
from temper.rules.verdicts import Moment
from temper.state.operation import Operation
from tests.properties.strategies import PROBLEM, T0, at, one
from tests.unit.builders import CLAIM, MACHINE, class_spec, facts, host, machine

policies = one(*erasure.BY_REACH)


@given(policies, policies)
def test_no_disk_is_erased_that_either_the_class_or_the_prompt_spared(policy, confirmed):
    disks = {"None": set(), "RootDisk": {"root"}, "AllDisks": {"root", "data"}, "Secure": {"root", "data"}}
    assert disks[erasure.at_most(policy, confirmed)] == disks[policy] & disks[confirmed]
    assert erasure.at_most(policy, None) == policy


@given(st.floats(0, 5), st.floats(0, 5))
def test_an_edit_after_an_ask_never_passes_for_an_earlier_one(edited, asked):
    assert erasure.may_be_edited_since(at(int(edited)), at(asked)) or edited <= asked
    assert erasure.may_be_edited_since(at(int(edited)), at(int(asked))) == (int(edited) >= int(asked))


@given(st.integers(0, 3), st.integers(0, 3), st.booleans())
def test_a_withdrawal_voids_just_the_workflows_before_it_also_one_that_was_granted_meanwhile(started, until, committed):
    resource = machine()
    resource.metadata.annotations[WITHDRAWN] = at(until).isoformat()
    operation = Operation(type="Reprovision", id="o", runner_started=at(started), committed=committed)
    assert requests.is_withdrawn(resource, at(started)) == (started <= until)
    assert transitions.is_cancelled(resource, operation) == (started <= until and not committed)


@given(st.text() | one("2030-01-01T00:00:00", "9" * 400))
def test_a_withdrawal_that_cannot_be_read_breaks_nothing(text):
    resource = machine()
    resource.metadata.annotations[WITHDRAWN] = text
    assert not requests.is_withdrawn(resource, None)
    assert requests.is_withdrawn(resource, T0) in (True, False)


@given(one("Reboot", "Reimage"), st.booleans(), one(*Power), one([], [{"action": "Reboot", "time": T0}]))
def test_no_repair_starts_a_server_that_is_off_unless_the_class_asks_and_status_tells_which(policy, asks, state, tried):
    sickness = {"problem": PROBLEM, "since": T0, "clocks": {}, "failed": True}
    server = facts(power=state, claim=CLAIM.to_json() | {"sickness": sickness, "repairs": tried})
    own = MACHINE.model_copy(update={"class_snapshot": class_spec(health={"repair": policy, "powerOn": asks})})
    remedy = repair.next_repair(machine(), own, host(), server, at(60))
    told = repair.prospect(machine(), own, host(), server, at(60))
    if state in power.DOWN and not asks:
        assert isinstance(remedy, Problem)
        assert "`temper machine reboot web` starts it" in told
    assert f"{at(60):%H:%M:%S} UTC" in told
    assert ("root disk erased" in told) == (remedy == "Reprovision")


@given(st.lists(one(*Power), max_size=5), st.booleans())
def test_a_free_server_that_was_seen_running_is_not_available(readings, maintenance):
    resource, server = host(maintenance=maintenance), facts(power=Power.OFF)
    for reading in readings:
        power.note_reading(resource, server, reading, T0)
    expected = "Maintenance" if maintenance else "Held" if set(readings) & set(power.UP) else "Available"
    assert host_status(resource, server, False, Moment(T0)).state == expected


@given(st.lists(st.booleans(), min_size=1, max_size=8))
def test_a_host_s_status_changes_only_when_its_readings_stop_or_resume(rounds):
    resource, server, last, before = host(), facts(power=Power.OFF), None, None
    for number, works in enumerate(rounds):
        last = at(60 * number) if works else last
        readings = power.Readings("1m", True, last, None if works else PROBLEM)
        status = host_status(resource, server, False, Moment(at(60 * number), readings=readings))
        assert (status == resource.status) == (works == before)
        assert status.condition("PowerCurrent").status == str(works)
        assert works or last is None or f"{last:%H:%M:%S}" in status.condition("PowerCurrent").message
        resource.status, before = status, works
