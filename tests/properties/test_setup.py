"""BIOS settings and firmware: what differs, what is refused, and when the power may be touched."""

import re
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from temper.api.base import now
from temper.api.host import Power
from temper.api.host_profile import HostProfile
from temper.api.problems import Problem
from temper.rules.fleet import hardware
from temper.rules.hosts import flashes, restores, setup, setup_progress
from temper.rules.hosts.flashes import Verdict
from temper.rules.hosts.profile_status import matches_profile
from temper.state.bmc_readings import Allowed, BiosSettings, Update, UpdateState
from temper.state.operation import Operation
from temper.state.record import HostRecord, Retirement
from temper.state.setup import Changes, Flash, Setup, Survey
from tests.unit.builders import facts, host
from tests.unit.fleets import member

NOW = now()
FILE = {"component": "BIOS", "version": "2", "url": "https://example.com/a", "checksum": "sha256:" + "0" * 64}
attributes = st.dictionaries(st.sampled_from("ab"), st.sampled_from(["1", "x"]))
switches = st.none() | st.booleans()
verdicts = st.sampled_from(Verdict)


def profile(**spec):
    return HostProfile(metadata={"name": "p", "namespace": "default"}, spec=spec)


def flash(**changes):
    (file,) = setup.wanted_by(profile(firmware=[FILE])).firmware
    return Flash(**{"id": "f", "operation": "o", "file": file, "since": NOW} | changes)


def surveyed(name, of, version="1", model="R650", **found):
    one = member(name)
    one.server.hardware.firmware, one.server.hardware.model = {"BIOS": version}, model
    one.server.survey = Survey(subject=setup.subject_of(one.host, one.server, of) or "", **found)
    return one


def test_a_retired_host_is_not_sent_to_a_command_that_refuses_it():
    of = profile(firmware=[FILE], expect={"cpus": 4096})
    one = surveyed("m", of)
    one.server.claim, one.server.retirement = None, Retirement(id="r", since=NOW, host_uid="u", done=NOW)
    message = matches_profile(one.host, one.server.hardware, [of], one.server).message
    assert re.findall("`(.*?)`", message) == [f"temper host retire {one.host.name} --undo"]


@given(attributes, switches, attributes, st.booleans(), st.sampled_from("12"))
def test_a_rollout_changes_just_what_the_condition_names(wanted, secure, present, is_secure, version):
    of = profile(bios={"attributes": wanted, "secureBoot": secure}, firmware=[FILE])
    one = surveyed("m", of, version, attributes=present, secure_boot=is_secure)
    changes = hardware.changes_for(one, [of])
    assert present | changes.attributes == present | wanted
    assert not changes.attributes.items() & present.items()
    assert (changes.secure_boot is not None, bool(changes.firmware)) == (secure is (not is_secure), version == "1")
    if changes:
        kept = changes.kept or Changes()
        assert kept.attributes | changes.attributes == wanted
        assert (changes.secure_boot if kept.secure_boot is None else kept.secure_boot) == secure
    finding = matches_profile(one.host, one.server.hardware, [of], one.server)
    assert finding.status == str(not changes)
    assert setup.may_differ(one.host, one.server, of) == bool(changes)
    assert all(setup.tell(change) in finding.message for change in hardware.values_for(one, [of]))

    # What was read for another profile says nothing of this one.
    edited = profile(bios={"attributes": {"c": 1}})
    assert not hardware.changes_for(one, [edited])
    assert hardware.unread([one], [edited])
    assert matches_profile(one.host, one.server.hardware, [edited], one.server).status == "Unknown"


@given(
    st.sampled_from(UpdateState),
    st.sampled_from(Power),
    st.sampled_from([None, "1", "2"]),
    st.sampled_from([0, 60, 10**6]),
    *[st.booleans()] * 3,
)
def test_no_deadline_ends_a_flash_that_the_bmc_shows_and_a_fetched_one_is_never_sent_again(
    state, power, version, seconds, fetched, has_task, posted
):
    sent = flash(fetched=fetched, task="/t" if has_task else None, quiet_since=NOW)
    verdict = flashes.judge(sent, Update(state), version, power, NOW + timedelta(seconds=seconds), posted=posted)
    may_write = state == UpdateState.AWAITS_POST and power != Power.OFF and version != "2" and (fetched or has_task)
    if state == UpdateState.WORKING or may_write:
        assert verdict in flashes.BUSY
    assert not (fetched and verdict == Verdict.UNFETCHED)
    assert verdict != Verdict.STAGED or power == Power.OFF


@given(verdicts, st.booleans(), st.booleans(), st.sampled_from("ox"))
def test_a_flash_that_leaves_the_record_either_counts_as_done_or_was_never_fetched(verdict, fetched, since, operation):
    fetched &= verdict != Verdict.UNFETCHED
    own = Setup()
    server = facts(flashes=[flash(fetched=fetched or since, sent=True)])
    server.operation = Operation(type="Reboot", id=operation)
    server.operation.setup = own
    outcome = flashes.note(server, flash(fetched=fetched), verdict, "", NOW)
    assert bool(server.flashes) == (outcome in (*flashes.BUSY, Verdict.STAGED))
    if operation == "x":
        assert own == Setup()
    elif not server.flashes:
        assert own.flashed == ["BIOS"] or (own.unfetched == 1 and not (fetched or since))
        assert bool(own.failure) == (verdict == Verdict.FAILED)


@pytest.mark.parametrize(
    ("name", "value", "rule", "says"),
    [
        ("Turbo", "On", Allowed("Enumeration", ("On", "Off")), None),
        ("Turbo", "anything", None, None),
        ("Trubo", "On", None, "no attribute Trubo (it has Turbo)"),
        ("Turbo", "true", Allowed("Enumeration", ("On", "Off")), "allows only On, Off"),
        ("Turbo", "1", Allowed("Boolean"), "allows only true, false"),
        ("Turbo", "x", Allowed("Integer"), "whole number"),
        ("Turbo", "0", Allowed("Integer", (), 1, 9), "at least 1"),
        ("Turbo", "abc", Allowed("String", (), 0, 2), "at most 2 characters"),
        ("Turbo", "On", Allowed("String", fixed=True), "read-only"),
        ("Turbo", "hunter2", Allowed("Password"), "cannot be read back"),
        ("Secret", "hunter2", None, "cannot be read back"),
    ],
)
def test_what_is_said_of_an_attribute(name, value, rule, says):
    found = BiosSettings({"Turbo": "Off", "Secret": None})
    said = "".join(setup.attribute_faults({name: value}, found, {name: rule} if rule else {}))
    assert says in said if says else not said
    assert "hunter2" not in said


def test_firmware_for_another_model_is_named():
    of = profile(firmware=[FILE | {"model": "R750"}, FILE | {"component": "PSU"}])
    assert list(setup.firmware_faults(of, setup.wanted_by(of), "R650", {"BIOS": "1"}, can_update=False)) == [
        "the BIOS firmware is for the model R750, and this is R650",
        "it has no firmware component PSU, only BIOS",
        "its BMC does not offer SimpleUpdate",
    ]
    of = profile(firmware=[FILE])
    assert hardware.fault([surveyed("a", of), surveyed("b", of)], [of]) is None
    assert "R650, R750" in hardware.fault([surveyed("a", of), surveyed("b", of, model="R750")], [of]).message


def test_a_new_version_at_the_same_url_is_not_pinned_to_the_file_of_the_old():
    latest = FILE | {"checksum": "https://example.com/SHA256SUMS"}
    old, new = (setup.wanted_by(profile(firmware=[latest | {"version": each}])).firmware[0] for each in "23")
    assert hardware.file_key("site", old) != hardware.file_key("site", new)


def test_secure_boot_is_refused_where_the_agent_would_no_longer_boot():
    wanted, found = setup.wanted_by(profile(bios={"secureBoot": True})), BiosSettings(secure_boot=False)

    def said(mode, method):
        return "".join(setup.secure_boot_faults(host(boot={"mode": mode}), facts(boot_method=method), wanted, found))

    assert (said("UEFI", "VirtualMedia"), said("UEFISecureBoot", "Network")) == ("", "")
    assert "needs UEFI" in said("Legacy", "VirtualMedia")
    assert "UEFISecureBoot" in said("UEFI", "Network")


def test_a_server_with_only_ipmi_says_so_is_left_out_of_a_rollout_and_is_still_installed():
    of, ipmi = profile(firmware=[FILE]), host(bmc={"address": "ipmi://192.0.2.7", "credentialsSecret": {"name": "s"}})
    one = replace(member("m"), host=ipmi)
    assert setup.ONLY_IPMI in matches_profile(ipmi, one.server.hardware, [of], one.server).message
    assert hardware.why_left_out(one, [of]) == setup.ONLY_IPMI
    assert not setup.may_differ(ipmi, one.server, of)


@given(st.sampled_from(["BMC", "BIOS"]), st.sampled_from(["BMCUnreachable", "BMCUntrusted"]), st.sampled_from([1, 99]))
def test_only_its_own_recent_flash_excuses_a_silent_bmc(component, reason, minutes):
    own = flash(fetched=True)
    own.file.component = component
    said = flashes.excuse(facts(flashes=[own]), Problem(reason=reason, message=""), NOW + timedelta(minutes=minutes))
    assert bool(said) == ((component, reason, minutes) == ("BMC", "BMCUnreachable", 1))


def test_a_restored_reboot_changes_nothing_since_its_machine_may_be_in_service_again():
    reboot = Operation(type="Reboot", id="o", committed=True, fenced=True, setup=Setup())
    server = member("m", operation=reboot).server.model_copy(update={"uid": "old"})
    record = HostRecord(metadata={"name": "host.m", "uid": "new"}, spec=server)
    restores.take_in(record)
    assert (record.spec.operation.id, record.spec.operation.setup) == ("o", None)


@given(st.lists(st.sampled_from([1, 29, 60, 10**5]), max_size=40))
def test_a_hand_over_fails_only_after_a_long_stall_and_no_outage_is_one(gaps):
    own, moment = Setup(), NOW
    for gap in [0, *gaps]:
        moment += timedelta(seconds=gap)
        setup_progress.note_stall(own, Problem(reason="BMCError", message="Busy."), moment)
    if sum(gaps) < 900 or len(gaps) < 8:
        assert own.failure is None
    if sum(gap >= 60 for gap in gaps) >= 15:
        assert "Busy." in own.failure
