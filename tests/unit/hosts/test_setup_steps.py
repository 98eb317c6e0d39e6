"""The steps that bring a server to its profile, when the BMC, the gateway or the new BIOS does not do its part."""

import asyncio
import contextlib
import inspect
from datetime import timedelta
from unittest.mock import AsyncMock, Mock

import pytest

from activities.hosts import setup as steps
from activities.nodes import membership
from activities.operations.guard import ClaimedServer
from temper.api.base import now
from temper.api.core import Node
from temper.api.host import Hardware, Power
from temper.api.problems import Blocked, Polling, Reason, Transient
from temper.rules.hosts import flashes, registration, setup, site_limits
from temper.state.bmc_readings import BiosSettings, Update, UpdateState
from temper.state.operation import Draining, Operation
from temper.state.setup import Setup, Survey
from temper.state.site_record import Permit
from tests.unit.builders import facts, host, install, profile

DIGEST = "sha256:" + "0" * 64
FILE = {"component": "BIOS", "version": "2", "url": "https://example.com/a", "checksum": DIGEST}
PROFILE = profile(bios={"attributes": {"Turbo": "On"}, "secureBoot": True}, firmware=[FILE])


class Bench:
    """A server that is off, in an operation that is to bring it to PROFILE. Each attempt comes a minute later."""

    def __init__(self, monkeypatch, type_="Reboot", *, turbo="On", version="1", has_node=True):
        self.clock, self.boot_id = now(), "before"
        self.facts = known = facts(operation=Operation(type=type_, id="o"), install=install())
        known.hardware.firmware = {"BIOS": version}
        subject = setup.subject_of(host(), known, PROFILE)
        known.survey = Survey(subject=subject, attributes={"Turbo": turbo}, secure_boot=True)
        known.operation.setup = Setup(changes=setup.drift(host(), known, PROFILE))
        known.operation.drain = Draining(ticked=self.clock, boot_id="before") if has_node else None
        self.bmc = Mock(power=Power.OFF, command=AsyncMock(side_effect=lambda send: send()))
        self.configurator = self.bmc.driver.configurator
        self.configurator.has_posted.return_value = self.configurator.shows_last_post.return_value = False
        self.configurator.allowed.return_value = {}
        self.shows(turbo, version)
        self.job = Mock(traits=known.operation.traits, timeout=1200)
        self.gateway, self.permit = AsyncMock(return_value=DIGEST), AsyncMock()
        server = Mock(ClaimedServer, scope=Mock(), job=self.job, host=host(), facts=known, machine_record=Mock())
        server.operation = known.operation
        server.update = AsyncMock(side_effect=lambda change: change(known, known.operation))
        for name, stand_in in {
            "exclusively_for": lambda *_: contextlib.nullcontext(server),
            "control": lambda _: contextlib.nullcontext(self.bmc),
            "read_profile": AsyncMock(return_value=PROFILE),
            "profile_to_survey": AsyncMock(return_value=PROFILE),
            "verified_digest": self.gateway,
            "take_install_permit": self.permit,
            "now": lambda: self.clock,
        }.items():
            monkeypatch.setattr(steps, name, stand_in)
        monkeypatch.setattr(membership, "machine_node", lambda *_: contextlib.nullcontext((Mock(), self._node())))

    def _node(self):
        status = {"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"bootID": self.boot_id}}
        return Node.model_validate({"metadata": {"name": "n"}, "status": status})

    def shows(self, turbo, version, *, secure_boot=True):
        self.configurator.settings.return_value = BiosSettings({"Turbo": turbo}, secure_boot)
        self.configurator.versions.return_value = {"BIOS": version}

    def run(self, step, minutes=1):
        """What the step returns, or the reason for which it still waits."""
        for _ in range(minutes):
            self.clock += timedelta(minutes=1)
            try:
                return asyncio.run(inspect.getclosurevars(step).nonlocals["body"](Mock(), self.job))
            except Blocked as blocked:
                reason = blocked.problem.reason
        return reason


@pytest.mark.parametrize(
    ("turbo", "secure_boot", "says"),
    [("On", True, None), ("Off", True, "Turbo is Off, and not On"), ("On", False, "Secure Boot is off, and not on")],
)
def test_a_setting_that_matched_is_read_back_after_the_post_of_a_new_bios(monkeypatch, turbo, secure_boot, says):
    bench = Bench(monkeypatch)
    bench.bmc.power = Power.ON
    bench.shows("On", "2")  # the new version shows before the BIOS has told the BMC its settings
    assert bench.run(steps.read_back_changes, 15) == Reason.AWAITING_POST
    bench.configurator.has_posted.return_value = True
    assert bench.run(steps.read_back_changes) == Reason.AWAITING_POST
    bench.shows(turbo, "2", secure_boot=secure_boot)
    problem = bench.run(steps.read_back_changes)
    assert says in problem.message if says else problem is None


def test_where_nothing_tells_of_the_post_a_good_flash_passes_before_the_time_for_the_boot_is_up(monkeypatch):
    bench = Bench(monkeypatch, has_node=False)
    bench.bmc.power = Power.ON
    bench.shows("On", "2")
    assert bench.run(steps.read_back_changes, 5) == Reason.AWAITING_POST
    assert bench.run(steps.read_back_changes, 10) is None


def test_the_return_of_the_node_ends_a_post_of_which_the_bmc_does_not_tell(monkeypatch):
    bench = Bench(monkeypatch, turbo="Off", version="2")
    bench.bmc.power = Power.ON
    assert bench.run(steps.read_back_changes, 5) == Reason.AWAITING_POST
    bench.boot_id = "after"
    problem = bench.run(steps.read_back_changes, 2)
    assert (problem.reason, "Turbo is Off" in problem.message) == (Reason.CHANGE_FAILED, True)


@pytest.mark.parametrize("type_", ["Reboot", "Provision"])
@pytest.mark.parametrize("version", ["1", "2"])
def test_a_drained_machine_does_not_stay_off_for_a_lost_file_or_a_busy_bmc(monkeypatch, type_, version):
    bench = Bench(monkeypatch, type_, turbo="Off", version=version)
    bench.gateway.side_effect = Polling(Reason.IMAGE_UNREACHABLE, "The cause.")
    bench.configurator.change_settings.side_effect = Transient(Reason.BMC_ERROR, "The cause.")
    waits = bench.run(steps.hand_over_changes, 5)
    bench.clock += timedelta(days=1)  # Temper was down
    assert bench.run(steps.hand_over_changes) == waits is not None
    if type_ == "Provision":  # no machine is out of service for it
        assert bench.run(steps.hand_over_changes, 15) == waits
    else:
        assert bench.run(steps.hand_over_changes, 15) is None
        bench.bmc.power = Power.ON
        assert "The cause." in bench.run(steps.read_back_changes).message


def test_a_new_board_gets_nothing_that_was_chosen_for_the_old(monkeypatch):
    bench = Bench(monkeypatch, turbo="Off")
    after = registration.replaced(host(), bench.facts, Hardware(uuid="another"), now())
    bench.facts.operation.setup = after.operation.setup
    assert bench.run(steps.hand_over_changes) is None
    assert not bench.bmc.command.called
    assert "replaced" in bench.run(steps.read_back_changes).message
    assert not after.operation.setup.changes  # which a retry would send


def test_nor_does_an_operation_that_comes_back_after_the_maintenance_for_the_swap(monkeypatch):
    known = Bench(monkeypatch, "Provision", turbo="Off").facts
    known.operation = Operation(type="Maintenance", id="m", displaced=known.operation)
    after = registration.replaced(host(), known, Hardware(uuid="another"), now())
    assert not after.operation.displaced.setup.changes


@pytest.mark.parametrize("reason", [Reason.PROFILE_UNFIT, Reason.CHECKSUM_MISMATCH])
def test_an_install_that_waits_for_a_better_profile_loses_its_permit_and_needs_another(monkeypatch, reason):
    bench = Bench(monkeypatch, "Provision")
    bench.facts.operation.setup = None
    permit = Permit(namespace="default", host="h", operation="o", since=bench.clock)
    bench.configurator.can_update.return_value = reason != Reason.PROFILE_UNFIT
    bench.gateway.side_effect = Polling(Reason.CHECKSUM_MISMATCH, "")
    assert bench.run(steps.choose_changes, 2) == reason
    assert not site_limits.is_installing(permit, bench.facts, bench.clock)

    bench.configurator.can_update.return_value, bench.gateway.side_effect = True, None
    bench.permit.side_effect = [Polling(Reason.SITE_BUSY, ""), None]
    assert bench.run(steps.choose_changes) == Reason.SITE_BUSY
    assert bench.run(steps.choose_changes) is True
    assert site_limits.is_installing(permit, bench.facts, bench.clock)


def test_where_nothing_tells_of_the_post_a_wrong_setting_is_named_before_the_time_for_the_boot_is_up(monkeypatch):
    bench = Bench(monkeypatch, turbo="Off", version="2", has_node=False)
    bench.bmc.power = Power.ON
    assert bench.run(steps.read_back_changes, 16) == Reason.AWAITING_POST  # a slow POST must not fail
    problem = bench.run(steps.read_back_changes, 4)
    assert (problem.reason, "Turbo is Off" in problem.message) == (Reason.CHANGE_FAILED, True)


@pytest.mark.parametrize("catches_up", [True, False])
def test_a_bmc_that_still_tells_of_the_last_boot_fails_no_change(monkeypatch, catches_up):
    bench = Bench(monkeypatch, turbo="Off", version="2")
    bench.configurator.shows_last_post.return_value = True
    assert bench.run(steps.hand_over_changes) is None
    bench.bmc.power, bench.configurator.has_posted.return_value = Power.ON, True
    assert bench.run(steps.read_back_changes, 5) == Reason.AWAITING_POST
    if catches_up:
        bench.configurator.has_posted.return_value = False
        assert bench.run(steps.read_back_changes) == Reason.AWAITING_POST
        bench.configurator.has_posted.return_value = True
    else:
        bench.boot_id = "after"
    assert bench.run(steps.read_back_changes, 2).reason == Reason.CHANGE_FAILED


@pytest.mark.parametrize("is_stale", [True, False])
def test_nor_does_it_end_a_flash_that_the_post_may_be_writing(monkeypatch, is_stale):
    bench = Bench(monkeypatch)
    bench.configurator.shows_last_post.return_value = is_stale
    assert bench.run(steps.hand_over_changes) == Reason.FLASHING
    (flash,) = bench.facts.flashes
    flash.fetched = True
    verdict = flashes.judge(flash, Update(UpdateState.DONE), "1", Power.ON, bench.clock, posted=True)
    assert (verdict in flashes.BUSY) == is_stale


def test_a_flash_that_the_bmc_answers_with_an_error_is_offered_three_times_and_the_failure_quotes_it(monkeypatch):
    bench = Bench(monkeypatch, "Provision")
    bench.configurator.start_update.side_effect = Transient(Reason.BMC_ERROR, "The BMC failed: HTTP 500.")
    bench.bmc.driver.read_power.return_value = Power.OFF
    bench.configurator.update_progress.return_value = Update(UpdateState.UNKNOWN)
    monkeypatch.setattr("activities.hosts.flashes.now", lambda: bench.clock)
    assert bench.run(steps.hand_over_changes, 10) is None
    assert bench.configurator.start_update.call_count == 3
    assert "HTTP 500" in bench.facts.operation.setup.failure
