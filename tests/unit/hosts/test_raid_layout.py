"""Which drives make which volume, and which disk is then the root."""

import pytest

from temper.api.host import FoundDisk, Hardware, RootDisk
from temper.rules.hosts import disks, profiles, root_rule
from temper.rules.hosts.choice import Candidate, shortfall
from temper.rules.hosts.raid_layout import consent, is_same_name, lay_out, obstacle, tell
from tests.unit.builders import UUID, class_spec, disk, facts, host, install, profile, report
from tests.unit.raid import GB, controller, disk_of, drive, volume, wanted

SPINNING = [drive(name, 8000, True) for name in "xyz"]
MIRROR = ("RAID1", 2)


def planned(raid, *controllers):
    layout = lay_out(raid, controllers)
    return "; ".join([*layout.faults, *map(tell, layout.changes)])


@pytest.mark.parametrize(
    ("entries", "found", "says"),
    [
        ([MIRROR], controller("a", "b", *SPINNING), "make a volume RAID1 (on a, b)"),
        ([MIRROR], controller("a", drive("b", 960), drive("c", 960)), "make a volume RAID1 (on b, c)"),
        ([(*MIRROR, {"minSize": "1T"})], controller("a", "b", *SPINNING), "make a volume RAID1 (on x, y)"),
        ([MIRROR], controller("a", "b", "c", "d", volumes=[volume("RAID1", "c", "d")]), ""),
        ([MIRROR], controller("a", "b", volumes=[volume("RAID1", "a", degraded=True)]), ""),
        (
            [MIRROR],
            controller("a", "b", *SPINNING, volumes=[volume("RAID0", "a", "b")]),
            "make a volume RAID1 (on x, y)",
        ),
        (
            [MIRROR],
            controller("a", "b", "c", volumes=[volume("RAID0", "a"), volume("RAID0", "b", id_="1")]),
            "delete the volume RAID0 (1024.0 GiB, on b); make a volume RAID1 (on b, c)",
        ),
        (
            [MIRROR, ("RAID0", 2, {"maxSize": "500G"})],
            controller("a", "b", *SPINNING),
            "make a volume RAID1 (on x, y); make a volume RAID0 (on a, b)",
        ),
        (
            [MIRROR, (*MIRROR, {"rotational": False})],
            controller("a", "b", *SPINNING, volumes=[volume("RAID1", "a", "b"), volume("RAID1", "x", "y", id_="1")]),
            "",
        ),
    ],
)
def test_what_is_kept_made_and_deleted(entries, found, says):
    assert planned(wanted(*entries), found) == says


@pytest.mark.parametrize(
    ("entries", "found", "says"),
    [
        ([MIRROR], [], "shows no RAID controller"),
        ([("RAID6", 4)], [controller(*"abcd")], "no controller of it offers RAID6, only RAID0, RAID1, RAID10, RAID5"),
        ([MIRROR], [controller("a", SPINNING[0])], "too few disks for a RAID1 volume of 2 drives (1 would do)"),
        ([MIRROR], [controller("a"), controller("b", id_="/w")], "too few disks"),
        ([MIRROR], [controller("a", drive("b", unusable="is a hot spare"))], "(1 would do; b is a hot spare)"),
        ([MIRROR, MIRROR], [controller(*"abc")], "at once"),
        ([MIRROR, ("RAID0", 1)], [controller(*"ab", volumes=[volume("RAID1", *"ab")])], "too few disks for a RAID0"),
        ([MIRROR], [controller(*"ab", volumes=[volume("RAID0")])], "does not tell which drives"),
    ],
)
def test_what_cannot_be_is_named(entries, found, says):
    layout = lay_out(wanted(*entries), found)
    assert (says in layout.faults[0], layout.changes) == (True, [])


def test_a_large_server_that_nearly_fits_is_given_up_on():
    drives = [drive(f"d{number}", 100 + number) for number in range(63)]
    assert "at once" in planned(wanted(*[("RAID5", 8)] * 8), controller(*drives))


def test_the_disk_that_the_host_names_is_not_taken_away():
    assert "names the drive A" in lay_out(wanted(MIRROR), [controller(*"ab")], RootDisk(serial="A")).faults[0]


def test_consent_is_for_those_drives_and_that_volume():
    def changes(*drives, wwn="6A0"):
        return lay_out(wanted(MIRROR), [controller(*drives, volumes=[volume("RAID0", "a", wwn=wwn)])]).changes

    swapped = drive("b").model_copy(update={"serial": "other"})
    assert len({consent(changes(*"ab")), consent(changes("a", swapped)), consent(changes(*"ab", wwn="6B"))}) == 3
    assert "b is gone" in obstacle(changes(*"ab"), [controller("a", swapped)])
    assert "another volume" in obstacle(changes(*"ab"), [controller(*"ab", volumes=[volume("RAID0", "a", wwn="6B")])])


def test_names_are_compared_as_bmcs_and_linux_spell_them():
    assert is_same_name("600508B1-001C-2F66-07D3-27AE65E786C6", "0x600508b1001c2f6607d327ae65e786c6")
    assert is_same_name("00:50:43:97:c9:fb:00:01", "eui.00504397c9fb0001")
    assert not is_same_name(None, "")
    assert not is_same_name("0000", "0x0000")


def test_the_root_volume_comes_before_any_rule_and_after_the_hosts_own_word():
    first, second = volume("RAID1", *"ab"), volume("RAID1", *"cd", id_="1")
    known = facts(hardware=Hardware(uuid=UUID, raid=[controller(*"abcd", volumes=[first, second])]))
    own = [profile(raid=wanted(MIRROR, (*MIRROR, {"root": True})), rootDisk={"pick": "Smallest"})]
    rule = root_rule.rule_for(host(), class_spec(), own, known.hardware)

    def root(*seen, earlier=()):
        return disks.disk_to_write(host(), known, install(earlier=earlier), report(disk(size=GB), *seen), rule)

    assert root(disk_of(second), disk_of(first)) == disk_of(first)
    installed = disk_of(second, "Installed", "before")
    assert root(disk_of(first), installed, earlier=["before"]) == installed
    assert root(disk(serial="unnamed", size=first.size)).serial == "unnamed"
    assert root_rule.rule_for(host(rootDisk={"serial": "S1"}), class_spec(), own, known.hardware) is None


def test_a_root_volume_is_no_half_of_a_mirror():
    candidate = Candidate(host(), facts(), [profile(raid=wanted((*MIRROR, {"root": True})))])
    assert "unfit for rootMirror" in shortfall(class_spec(rootMirror=True), None, candidate)[0]
    assert shortfall(class_spec(), None, candidate) == []


@pytest.mark.parametrize(("count", "is_short"), [(3, False), (4, True)])
def test_expected_disks_are_the_drives_and_not_their_volumes(count, is_short):
    seen = [FoundDisk(size=2**40, wwn="0x6a0"), FoundDisk(size=480 * GB, serial="c")]
    found = [controller(*"abc", volumes=[volume("RAID1", *"ab")])]
    hardware = Hardware(uuid=UUID, disks=seen, raid=found, inspected="2030-01-01T00:00:00Z")
    own = profile(raid=wanted(MIRROR), expect={"disks": [{"count": count}]})
    assert bool(profiles.shortcomings(host(), hardware, [own])) == is_short
