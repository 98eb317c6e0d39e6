"""What a BMC says that is true only at times: that an attribute is read-only, and that a POST is over."""

from unittest.mock import Mock

import pytest

from activities.hosts.surveys import take_survey
from temper.drivers.bmc.redfish import bios
from temper.rules.hosts import setup
from temper.state.bmc_readings import BiosSettings
from tests.unit.builders import facts, host, profile

LOCK = {"MapFrom": [{"MapFromAttribute": "SysProfile"}], "MapToAttribute": "Turbo", "MapToProperty": "ReadOnly"}


def surveyed(monkeypatch, entry, *dependencies):
    """The faults, and the plan's line."""
    entries = {
        "Attributes": [{"AttributeName": "Turbo", "Type": "String"} | entry],
        "Dependencies": [{"Dependency": dependency} for dependency in dependencies],
    }
    monkeypatch.setattr(bios, "_registry", lambda _: {"RegistryEntries": entries})
    bmc, known, wanted = Mock(), facts(), profile(bios={"attributes": {"Turbo": "On"}})
    bmc.configurator.settings.return_value = BiosSettings({"Turbo": "Off"})
    bmc.configurator.allowed.side_effect = lambda names: bios.allowed(Mock(), names)
    known.survey, *_ = take_survey(host(), known, wanted, bmc)
    (change,) = setup.drift_in_values(host(), known, wanted)
    return known.survey.faults, str(change)


@pytest.mark.parametrize(
    ("entry", "dependencies"),
    [({"ReadOnly": True}, []), ({"ReadOnly": True}, [LOCK | {"MapToAttribute": "x"}]), ({"Immutable": True}, [LOCK])],
)
def test_an_attribute_that_nothing_can_make_writable_is_refused(monkeypatch, entry, dependencies):
    assert surveyed(monkeypatch, entry, *dependencies)[0] == ["Turbo cannot be On, since it is read-only"]


def test_one_that_another_may_make_writable_is_named_in_the_plan(monkeypatch):
    says = "Turbo: Off -> On (read-only, unless SysProfile makes it writable)"
    assert surveyed(monkeypatch, {"ReadOnly": True}, LOCK) == ([], says)
    assert surveyed(monkeypatch, {"ReadOnly": False}, LOCK) == ([], "Turbo: Off -> On")


@pytest.mark.parametrize(
    ("power", "state", "is_stale"), [("Off", "OSRunning", True), ("Off", "None", False), ("On", "OSRunning", False)]
)
def test_a_system_that_runs_on_a_server_that_is_off_is_the_last_boot_s(power, state, is_stale):
    assert bios.shows_last_post(Mock(power=power, json={"BootProgress": {"LastState": state}})) == is_stale
