"""Sessions with the lab's BMC, and sharing it between visits."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from temper.api.problems import Blocked, Superseded
from temper.drivers.bmc import BootDevice, LoginRefused
from temper.drivers.bmc.redfish import Bmc, Sessions, wire
from temper.drivers.bmc.redfish import sessions as kept
from tests.support import eventually
from workers import slots


@pytest.fixture
def sessions():
    with contextlib.closing(Sessions()) as sessions:
        yield sessions


@pytest.fixture
def threads():
    with ThreadPoolExecutor(8) as threads:
        yield threads


def read_state(rack, server, sessions, **changes):
    with rack.visit(server, sessions, **changes) as bmc:
        return bmc.uuid, bmc.power


def origin(server):
    return server.bmc_url.partition("/redfish")[0]


@pytest.mark.parametrize("faults", [(), ("no-sessions",)])
@pytest.mark.parametrize("address", [origin, lambda server: server.bmc_url])
def test_a_second_visit_costs_one_request(rack, sessions, faults, address):
    server = rack.server(*faults)
    read_state(rack, server, sessions, address=address(server))
    before = server.counts["requests"]
    assert read_state(rack, server, sessions, address=address(server)) == (server.uuid, "Off")
    assert (server.counts["requests"] - before, server.counts["logins"]) == (1, 0 if faults else 1)


def test_two_hosts_on_one_bmc_share_a_session_until_the_worker_ends(rack, sessions):
    server = rack.server()
    read_state(rack, server, sessions)
    read_state(rack, server, sessions, address=origin(server), boot_mode="Legacy")
    assert (server.counts["logins"], server.counts["sessions"]) == (1, 1)
    sessions.close()
    assert server.counts["sessions"] == 0


def test_an_idle_session_is_closed_and_one_in_use_is_not(rack, sessions, monkeypatch):
    idle, busy = rack.server(), rack.server()
    read_state(rack, idle, sessions)
    sessions.close_unused()
    read_state(rack, idle, sessions)
    assert idle.counts["logins"] == 1
    with rack.visit(busy, sessions) as bmc:
        monkeypatch.setattr(kept, "IDLE_SECONDS", 0)
        sessions.close_unused()
        eventually(lambda: idle.counts["sessions"] == 0)
        bmc.read_power()
    assert (busy.counts["logins"], busy.counts["sessions"]) == (1, 1)


def test_new_credentials_end_the_old_session_and_are_really_tried(rack, sessions):
    server = rack.server()
    read_state(rack, server, sessions)
    with pytest.raises(LoginRefused):
        read_state(rack, server, sessions, password=b"wrong")
    eventually(lambda: server.counts["sessions"] == 0)


def test_a_command_that_meets_an_ended_session_is_carried_out_once(rack, sessions):
    server = rack.server("short-sessions")
    with rack.visit(server, sessions) as bmc:
        bmc.read_power(), bmc.read_power()
        bmc.power_on()
    assert [server.counts[name] for name in ("logins", "powerCommands", "boots", "failedLogins")] == [2, 1, 1, 0]


@pytest.mark.parametrize("faults", [(), ("no-sessions",), ("hpe-login-400",)])
def test_a_password_that_stops_working_costs_one_failed_login_among_all_visits(rack, sessions, faults):
    server = rack.server(*faults)
    with rack.visit(server, sessions) as first, rack.visit(server, sessions) as second:
        rack.fault(server, "bad-password")
        for bmc in (first, second, first):
            with pytest.raises(LoginRefused):
                bmc.read_power()
    assert server.counts["failedLogins"] == 1
    rack.fault(server, "bad-password", present=False)
    read_state(rack, server, sessions)


def test_the_sessions_of_killed_workers_are_freed_and_a_console_is_not(rack, sessions):
    server = rack.server("few-sessions")
    console = requests.post(
        f"{origin(server)}/redfish/v1/SessionService/Sessions",
        json={"UserName": server.username, "Password": server.password, "SessionType": "WebUI"},
        verify=str(rack.ca),
    )
    read_state(rack, server, killed := Sessions())
    assert server.counts["sessions"] == 2
    read_state(rack, server, sessions)
    assert server.counts["sessions"] == 1
    token = {"X-Auth-Token": console.headers["X-Auth-Token"]}
    assert requests.get(server.bmc_url, headers=token, verify=str(rack.ca)).ok

    # Were the killed worker alive after all, the two would not keep taking the BMC's session from each other.
    for worker in (killed, sessions) * 3:
        read_state(rack, server, worker)
    assert server.counts["logins"] == 3


def test_a_cancelled_visit_holds_the_lock_and_sends_nothing_more(rack, sessions, threads, monkeypatch):
    monkeypatch.setattr(kept, "STALLED_SECONDS", 0.2)
    server = rack.server()
    with rack.visit(server, sessions) as reading, rack.visit(server, sessions) as commanding:
        rack.fault(server, "bmc-silent")
        before = server.counts["requests"]
        read = threads.submit(reading.read_power)
        eventually(lambda: server.counts["requests"] > before)
        command = threads.submit(commanding.power_on)
    # Another Host on that BMC, with other settings and so a session of its own.
    other = threads.submit(read_state, rack, server, sessions, address=origin(server), ca=None, verify=False)
    try:
        eventually(lambda: sessions.stalled() == 3)
        assert server.counts["requests"] == before + 1
    finally:
        rack.fault(server, "bmc-silent", present=False)
    assert read.result() == other.result()[1] == "Off"
    assert isinstance(command.exception(), Superseded)
    assert server.counts["powerCommands"] == 0


def test_silent_bmcs_do_not_hold_up_visits_to_others(rack, sessions, threads, monkeypatch):
    monkeypatch.setattr(kept, "STALLED_SECONDS", 0.2)
    monkeypatch.setattr(slots, "AT_WORK", 3)
    site, silent = slots.SiteSlots(sessions.stalled), [rack.server("bmc-silent") for _ in range(3)]
    assert [site.try_reserve_slot(None) is not None for _ in range(4)] == [True, True, True, False]
    waits = [threads.submit(read_state, rack, server, sessions) for server in silent]
    try:
        eventually(lambda: site.try_reserve_slot(None))
        assert read_state(rack, rack.server(), sessions)[1] == "Off"
        assert not any(wait.done() for wait in waits)
    finally:
        for server in silent:
            rack.fault(server, "bmc-silent", present=False)


def test_a_silent_bmc_is_given_up_on(rack, monkeypatch):
    monkeypatch.setattr(wire, "ANSWER_SECONDS", 0.1)
    server = rack.server("bmc-silent")
    with (
        contextlib.closing(Bmc(rack.access(server), str)) as bmc,
        pytest.raises(Blocked, match=r"unreachable.*timed out"),
    ):
        bmc.connect()
    rack.fault(server, "bmc-silent", present=False)


def test_fitness_is_judged_by_the_drives_that_the_bmc_lists_now(rack, sessions):
    server = rack.server()
    with rack.visit(server, sessions) as bmc:
        bmc.check_fitness(BootDevice.CD)
    rack.fault(server, "no-media-licence")
    with rack.visit(server, sessions) as bmc, pytest.raises(Blocked, match="no virtual CD drive"):
        bmc.check_fitness(BootDevice.CD)
