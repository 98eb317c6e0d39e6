"""The rules behind the first promise: what may be written, erased, and powered off."""

import pytest

from temper.api.base import REQUEST, now
from temper.api.host import Power, Request
from temper.api.problems import Failed, Held, Problem
from temper.rules.hosts.booting import MAX_BOOTS, Move, next_move
from temper.rules.hosts.disks import disk_to_erase, disk_to_write
from temper.rules.hosts.identity import same_server, server_uuid
from temper.rules.hosts.registration import grant, new_request
from temper.state.hold import Hold, TakeOver
from temper.state.operation import Boot, BootSource, Operation
from tests.unit.builders import CLAIM, OTHER_UUID, UUID, disk, facts, host, install, report

TAKEN = TakeOver(uid="uid", running=True)
TAKEN_BEFORE_A_MOVE = TakeOver(uid="earlier", running=True)
AGENT, DISK = BootSource.AGENT, BootSource.DISK


@pytest.mark.parametrize(
    ("found", "known"),
    [
        (disk(), {}),
        (disk("Writing", "ours"), {}),
        (disk("Installed", "old"), {"leftover": "old"}),
        (disk("Unknown"), {"take_over": TAKEN}),
    ],
)
def test_a_disk_may_be_written(found, known):
    assert disk_to_write(host(), facts(**known), install(), report(found)) == found


@pytest.mark.parametrize(
    ("found", "known"),
    [
        (disk("Unknown"), {}),
        (disk("Installed", "other"), {"leftover": "old"}),
        (disk("Writing", "other"), {}),
        (disk("Unknown"), {"take_over": TAKEN_BEFORE_A_MOVE}),
    ],
)
def test_a_disk_is_held(found, known):
    with pytest.raises(Held, match="take-over"):
        disk_to_write(host(), facts(**known), install(), report(found))


def test_a_spent_take_over_covers_only_the_content_that_it_was_spent_on():
    begun = install(disk="S1", replaces=disk("Unknown").content.fingerprint)
    assert disk_to_write(host(), facts(), begun, report(disk("Unknown")))
    with pytest.raises(Held):
        disk_to_write(host(), facts(), begun, report(disk("Installed", "other")))


@pytest.mark.parametrize(
    ("spec", "seen", "reason"),
    [
        ({}, report(disk(), uuid=OTHER_UUID), "WrongServer"),
        ({}, report(disk(), disk(serial="S2")), "RootDiskUnclear"),
        ({"rootDisk": {"serial": "typo"}}, report(disk()), "RootDiskUnclear"),
        ({"bootMAC": "00:00:5e:00:53:ff"}, report(disk()), "BootMACMissing"),
    ],
)
def test_a_take_over_settles_no_doubt_about_which_server_or_disk(spec, seen, reason):
    with pytest.raises(Held) as held:
        disk_to_write(host(**spec), facts(take_over=TAKEN), install(), seen)
    assert held.value.problem.reason == reason


@pytest.mark.parametrize(
    "hint",
    [
        {"serial": "S2"},
        {"wwn": "0xAB"},
        {"path": "/dev/S2"},
        {"hctl": "1:0:0:0"},
        {"model": "M"},
        {"vendor": "V"},
        {"minSize": "2Ti"},
        {"rotational": True},
    ],
)
def test_each_hint_picks_the_disk(hint):
    wanted = disk(serial="S2", wwn="0xab", hctl="1:0:0:0", model="M", vendor="V", size=2**41, rotational=True)
    server = host(rootDisk=hint, bootMAC="00:00:5E:00:53:0A")
    assert disk_to_write(server, facts(), install(), report(disk(), wanted)) == wanted


def test_the_erase_follows_the_stamp_and_not_the_hint():
    ours, data = disk("Installed", "ours"), disk("Unknown", serial="S2")
    assert disk_to_erase(host(rootDisk={"serial": "S2"}), facts(), install(disk="S1"), report(data, ours)) == ours


def test_an_erase_takes_only_this_install():
    assert disk_to_erase(host(), facts(), install(disk="S1"), report(disk())) == disk()
    for found in (disk("Unknown"), disk("Installed", "other"), disk(serial="S2")):
        with pytest.raises(Held):
            disk_to_erase(host(), facts(), install(disk="S1"), report(found))


def move(boot, source, power, **known):
    claim = CLAIM.model_copy(update={"started": boot is not None})
    return next_move(
        host(), facts(claim=claim, **known), Operation(type="Provision", id="o", boot=boot), source, power, now()
    )


@pytest.mark.parametrize(
    ("boot", "source", "power", "expected"),
    [
        (None, AGENT, Power.OFF, Move.START),
        (Boot(source=AGENT, number=1), AGENT, Power.OFF, Move.FINISH_START),
        (Boot(source=AGENT, number=1), AGENT, Power.POWERING_ON, Move.NOTHING),
        (Boot(source=AGENT, number=1, accepted=True), AGENT, Power.OFF, Move.START),
        (Boot(source=AGENT, number=1, accepted=True), DISK, Power.ON, Move.RESTART),
        (Boot(source=DISK, number=2), DISK, Power.ON, Move.NOTHING),
        (None, DISK, Power.ON, Move.NOTHING),
    ],
)
def test_a_boot_is_never_repeated(boot, source, power, expected):
    assert move(boot, source, power) == expected


@pytest.mark.parametrize("power", [Power.ON, Power.POWERING_OFF, Power.UNKNOWN])
def test_a_server_that_someone_else_started_is_powered_off_only_on_a_person_s_word(power):
    assert move(None, AGENT, power, take_over=TAKEN) == Move.RESTART
    for take_over in (None, TAKEN_BEFORE_A_MOVE, TakeOver(uid="uid", running=False)):
        with pytest.raises(Held):
            move(None, AGENT, power, take_over=take_over)


def test_boots_are_few():
    with pytest.raises(Failed):
        move(Boot(source=AGENT, number=MAX_BOOTS, accepted=True), AGENT, Power.OFF)


def test_a_request_counts_once_and_only_on_the_host_that_it_was_made_for():
    request = Request(id="1", action="take-over", uid="uid")
    asked = host(annotations={REQUEST: request.model_dump_json()})
    held = facts(hold=Hold(problem=Problem(reason="PoweredOn", message=""), since=now()))
    assert new_request(asked, held) == request.model_copy(update={"by": "someone (unverified)"})

    granted = grant(request, host(), held, Power.ON, moment := now(), claimant_exists=False)
    assert (granted.hold, granted.take_over) == (None, TAKEN.model_copy(update={"since": moment}))
    assert new_request(asked, granted) is None
    asked.metadata.uid = "restored"
    assert new_request(asked, held) is None


def test_a_take_over_that_comes_after_the_write_leaves_no_standing_consent():
    in_use = facts(claim=CLAIM, install=install(disk="S1"))
    assert (
        grant(
            Request(id="1", action="take-over", uid="uid"), host(), in_use, Power.ON, now(), claimant_exists=True
        ).take_over
        is None
    )


def test_identity():
    assert same_server(UUID, UUID.upper())
    assert same_server(UUID, "44454c4c-4200-104d-8053-b4c04f4e3732")
    assert not same_server(UUID, OTHER_UUID)
    for useless in (None, "Not Settable", "0" * 32, "F" * 32, "03000200-0400-0500-0006-000700080009"):
        assert server_uuid(useless) is None
