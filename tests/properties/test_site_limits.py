"""A site's limits hold, in whatever order its servers ask."""

from hypothesis import given
from hypothesis import strategies as st

from temper.rules.hosts import site_limits
from temper.state.operation import Operation
from temper.state.site_record import Permit, SiteFacts
from tests.properties.strategies import assert_explained, at
from tests.unit.builders import facts, install

limits = st.integers(1, 3)
servers = st.sampled_from("abcde")


def permit(server, seconds=0):
    return Permit(namespace="default", host=server, operation=server, since=at(seconds))


def admitted(admit, *arguments, in_service=False):
    if refusal := admit(*arguments, in_service=in_service):
        assert_explained(refusal)
    return refusal is None


@given(limits, st.lists(st.tuples(servers, st.booleans())))
def test_an_install_starts_if_and_only_if_there_is_room_or_it_has_started(limit, events):
    site, installing = SiteFacts(name="s", id="s"), set()
    for server, ends in events:
        over = [held for held in site.installs if held.host not in installing]
        if ends:
            installing.discard(server)
        elif admitted(site_limits.admit_install, site, permit(server), limit, over):
            installing.add(server)
            assert len(installing) <= limit
        else:
            assert len(installing - {server}) == limit


@given(limits, st.lists(st.tuples(servers, st.integers(0, 12))))
def test_no_ten_seconds_have_more_servers_powering_on_than_the_limit(limit, events):
    site, clock, latest = SiteFacts(name="s", id="s"), 0, {}
    for server, pause in events:
        clock += pause
        others = {other for other, seconds in latest.items() if clock - seconds <= 10} - {server}
        granted = admitted(site_limits.admit_power_on, site, permit(server, clock), limit)
        assert granted == (len(others) < limit)
        latest |= {server: clock} if granted else {}


@given(limits, st.integers(1, 60))
def test_a_machine_in_service_gets_the_next_power_permit_however_many_installs_ask(limit, pause):
    site = SiteFacts(name="s", id="s")
    assert all(admitted(site_limits.admit_power_on, site, permit(f"early-{n}"), limit) for n in range(limit))
    assert not admitted(site_limits.admit_power_on, site, permit("repair", 10), limit, in_service=True)
    for second in range(11, 11 + pause):
        admitted(site_limits.admit_power_on, site, permit(f"new-{second}", second), limit)
    assert admitted(site_limits.admit_power_on, site, permit("repair", 10 + pause), limit, in_service=True)
    assert site.next_power_ons == []


def test_a_reinstall_goes_before_first_installs_unless_it_has_stopped_asking():
    site = SiteFacts(name="s", id="s", installs=[permit("a")])
    assert "on Host a" in site_limits.admit_install(site, permit("again"), 1, [], in_service=True).message
    assert not admitted(site_limits.admit_install, site, permit("new", 60), 1, [permit("a")])
    assert admitted(site_limits.admit_install, site, permit("new", 91), 1, [])
    stranger = permit("b", 92).model_copy(update={"namespace": "other"})
    assert "in another namespace" in site_limits.admit_install(site, stranger, 1, [], in_service=False).message


def test_a_slow_bmc_powers_on_though_its_permit_has_expired_and_delays_the_next():
    site = SiteFacts(name="s", id="s")
    assert all(admitted(site_limits.admit_power_on, site, asked, 1) for asked in (permit("slow"), permit("next", 11)))
    site_limits.renew_power_on(site, permit("slow", 15))
    assert [admitted(site_limits.admit_power_on, site, permit("last", second), 1) for second in (22, 26)] == [
        False,
        True,
    ]


def test_an_install_that_cannot_begin_loses_its_permit_and_one_that_has_begun_keeps_it():
    waiting, begun = (
        facts(operation=Operation(type="Provision", id="a"), install=under_way) for under_way in (None, install())
    )
    assert [site_limits.is_installing(permit("a"), waiting, at(second)) for second in (60, 61)] == [True, False]
    assert site_limits.is_installing(permit("a"), begun, at(3600))
