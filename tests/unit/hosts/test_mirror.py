"""Which two disks a mirror takes and gives up, and what stops an install on them or on large sectors."""

from types import SimpleNamespace

import pytest

from temper.agent.md import array_id
from temper.api.host import FoundDisk
from temper.api.machine_class import MachineClassSpec
from temper.api.part_rules import RootDiskRule
from temper.api.problems import Expecting, Failed, Held, Waiting
from temper.api.reports import CachedImage, ImageObstacles
from temper.commands.machines import loss
from temper.rules.fleet.drift import class_parts
from temper.rules.hosts import disk_fit, disks, root_rule
from temper.rules.hosts.install_ids import new_install_id
from temper.state.claim import KeptData
from temper.state.hold import TakeOver
from tests.properties.strategies import T0
from tests.unit.builders import disk, facts, host, install, machine, report

IMAGE = CachedImage(url="u", digest="d", size=2**30, content="c", partitions=["p1"], obstacles=ImageObstacles())
UNFIT = IMAGE.model_copy(update={"obstacles": ImageObstacles(large_sectors="is odd", mirror="has no mdadm")})
PLAIN = MachineClassSpec(image={"url": "https://example.com/a", "checksum": f"sha256:{'0' * 64}"})
MIRRORED = PLAIN.model_copy(update={"root_mirror": True})
OLD = new_install_id()
HALVES = {"S1": "", "S2": ""}


def half(serial, of=OLD, state="Installed", **changes):
    """With the state Unknown, a disk that someone has added to the mirror."""
    found = disk(state, None if state == "Unknown" else of, serial, **changes)
    found.content.arrays = [str(array_id(of, 1))]
    return found


def written(*present, rule=None, hints=None, known=None, mirrored=True, **changes):
    """The serials of the root disks, and of the others that are erased."""
    resource, server, seen = host(rootDisk=hints or {}), known or facts(), report(*present)
    ours = install(image=IMAGE, mirrored=mirrored, **changes)
    root, *halves = disks.disks_to_write(resource, server, ours, seen, rule and RootDiskRule(**rule))
    return serials(disks.write_targets(resource, server, ours, seen, root, "RootDisk", halves))


def serials(targets):
    return [each.serial for each in targets.roots], [each.serial for each in targets.others]


def erased(*present, policy="RootDisk", hints=None, mirror=False, **changes):
    ours = install(**{"id": OLD, "disk": "S1", "halves": HALVES} | changes)
    targets = disks.erase_targets(host(rootDisk=hints or {}), facts(), ours, report(*present), policy, mirror=mirror)
    return (*serials(targets), disks.lost_half(ours, targets))


def test_exactly_two_disks_must_match():
    large = [disk(serial=serial, size=2**41) for serial in ("S2", "S3")]
    assert written(disk("Unknown"), *large, hints={"minSize": "2Ti"}) == (["S2", "S3"], [])
    for present in ([disk()], [disk(), *large]):
        with pytest.raises(Held, match=f"matches {len(present)} disks, not two"):
            written(*present)
        with pytest.raises(Waiting, match=f"matches {len(present)} disks, and rootMirror needs two"):
            written(*present, rule={"minSize": "1Gi"})


def test_a_rule_picks_two_prefers_blank_ones_and_spares_data():
    used, small = disk("Unknown"), {"pick": "Smallest"}
    assert written(used, *(disk(serial=f"S{n}") for n in (2, 3, 4)), rule=small)[0] == ["S2", "S3"]
    with pytest.raises(Waiting, match="equal and all hold data"):
        written(used, disk("Unknown", serial="S2"), disk(serial="S3"), rule=small)
    with pytest.raises(Waiting, match="is a data disk"):
        written(used, half("S2"), rule=small, earlier=[OLD], disk="S2", halves={"S2": "", "S3": ""})


def test_one_hold_names_both_halves_and_one_take_over_covers_them():
    present, rule = [disk("Unknown", serial=serial) for serial in HALVES], {"minSize": "1Gi"}
    with pytest.raises(Held, match=r"S1.*S2") as held:
        written(*present, rule=rule, known=facts(take_over=TakeOver(uid="uid", running=False)))
    answered = facts(take_over=TakeOver(uid="uid", running=False, named=held.value.named))
    assert written(*present, rule=rule, known=answered)[0] == ["S1", "S2"]


def test_a_take_over_that_keeps_the_data_disks_does_not_make_one_of_them_a_half():
    present, kept = [disk(), disk("Unknown", serial="S2")], KeptData(disks={"S2": "Unknown/None"})
    keeping = TakeOver(uid="uid", running=False, data_disks="Keep")
    with pytest.raises(Held, match="S2") as held:
        written(*present, known=facts(kept=kept, take_over=keeping))
    for answer in ({"named": held.value.named}, {"data_disks": "Erase"}):
        assert written(*present, known=facts(kept=kept, take_over=keeping.model_copy(update=answer)))[0] == ["S1", "S2"]


def namespace(of, wwn):
    return of.model_copy(update={"wwn": wwn, "path": f"{of.path}{wwn}"})


def test_a_data_disk_is_not_given_up_with_a_half_that_has_the_same_serial():
    old, data = namespace(half("S2"), "n1"), namespace(disk("Unknown", serial="S2"), "n2")
    begun = {"mirrored": False, "earlier": [OLD], "disk": "S1", "twins": ["S2"], "twin_contents": {old.key: ""}}
    assert written(disk("Writing", "ours"), old, data, **begun) == (["S1"], ["S2"])


def test_nor_does_it_become_a_half_because_the_drive_of_a_root_disk_with_that_serial_may_have_erased_itself():
    root, data = namespace(disk("Writing", OLD), "n1"), namespace(disk("Unknown"), "n2")
    with pytest.raises(Held, match="S1n2"):
        written(root, data, earlier=[OLD], disk="S1", sanitizing=True)


@pytest.mark.parametrize("sanitizing", [False, True])
def test_nor_is_it_erased_because_it_has_come_to_the_path_of_a_half_without_a_serial(sanitizing):
    present = [disk("Unknown", serial="", path="/dev/vda"), *(half("", path=f"/dev/vd{end}") for end in "bc")]
    ours = install(id=OLD, disk="/dev/vda", halves={"/dev/vda": "", "/dev/vdb": ""}, sanitizing=sanitizing)
    assert disks.disks_to_erase(host(), facts(), ours, report(*present)) == present[1:]


def test_an_install_on_one_disk_erases_a_half_that_was_cut_short_before_it_had_arrays():
    present, before = [disk("Writing", OLD, serial) for serial in HALVES], {"earlier": [OLD], "halves": HALVES}
    assert written(*present, mirrored=False, hints={"serial": "S1"}, disk="S1", **before) == (["S1"], ["S2"])


def test_a_stranger_s_disk_is_erased_whole_even_beside_an_adopted_system():
    ours, root = install(image=IMAGE, mirrored=True, over_adopted=True, earlier=[new_install_id()]), disk("Unknown")
    for second, whole in ((half("S2"), False), (half("S2", new_install_id()), True)):
        targets = disks.write_targets(host(), facts(), ours, report(root, second), root, "RootDisk", [second])
        assert targets.whole == whole


def test_after_a_power_cut_between_the_two_stamps_the_second_disk_must_be_as_it_was():
    begun, second = disk("Writing", "ours"), disk("Unknown", serial="S2")
    assert written(second, begun, disk="S1", halves={"S1": "", "S2": second.content.fingerprint})[0] == ["S1", "S2"]
    with pytest.raises(Held, match="S2"):
        written(second, begun, disk="S1", halves={"S1": "", "S2": "other content"})


def test_one_finished_half_is_no_finished_install():
    first, ours = disk("Installed", "ours"), install(mirrored=True)
    assert not disks.is_written(ours, report(first, disk("Writing", "ours", "S2")))
    assert disks.is_written(ours, report(first, disk("Installed", "ours", "S2")))


@pytest.mark.parametrize("second", [half("S2"), half("S2", state="Unknown"), disk(serial="S2")])
def test_a_reinstall_stays_on_its_halves_or_takes_a_blank_replacement(second):
    assert written(half("S1"), second, earlier=[OLD], disk="S1", halves=HALVES) == (["S1", "S2"], [])


@pytest.mark.parametrize("state", ["Installed", "Writing", "Unknown"])
def test_an_install_on_one_disk_erases_the_other_half_of_the_mirror_before_it(state):
    before = {"earlier": [OLD], "disk": "S1", "halves": HALVES}
    assert written(half("S1"), half("S2", state=state), mirrored=False, **before) == (["S1"], ["S2"])


def test_a_mirror_that_was_released_without_an_erase_is_no_data_disk_and_a_stranger_s_holds():
    assert written(half("S1"), half("S2"), known=facts(leftover=OLD)) == (["S1", "S2"], [])
    one = {"mirrored": False, "hints": {"serial": "S1"}}
    assert written(half("S1"), half("S2"), known=facts(leftover=OLD), **one) == (["S1"], ["S2"])
    with pytest.raises(Held, match="might start from an earlier install"):
        written(disk(), half("S2", state="Writing"), **one)


def test_an_adopted_system_gives_up_two_disks_only_if_they_are_one_mirror():
    adopted, theirs = {"over_adopted": True, "earlier": [new_install_id()]}, [half(s, state="Unknown") for s in HALVES]
    assert written(*theirs, **adopted)[0] == written(theirs[0], disk(serial="S2"), **adopted)[0] == ["S1", "S2"]
    with pytest.raises(Held, match="data that Temper did not put there"):
        written(theirs[0], disk("Unknown", serial="S2"), **adopted)
    never_ordered = {"id": new_install_id(), "adopted": True, "disk": None, "halves": {}}
    with pytest.raises(Held, match="matches 2 disks, not one"):  # they may be the data of a system on an SD card
        erased(*theirs, **never_ordered)
    assert erased(*theirs, mirror=True, **never_ordered) == (["S1", "S2"], [], None)
    assert erased(half("S1"), half("S2"), **never_ordered) == (["S1", "S2"], [], None)
    assert erased(*theirs, hints={"serial": "S1"}, **never_ordered) == (["S1"], [], None)
    assert erased(half("S1"), half("S2"), hints={"serial": "S1"}, **never_ordered) == (["S1", "S2"], [], None)


def test_an_erase_covers_every_disk_that_has_been_a_half_and_tells_of_one_that_is_lost():
    data, dead = disk("Unknown", serial="D"), disk("Unknown", serial="S2")
    assert erased(half("S1"), half("S2"), data) == (["S1", "S2"], [], None)
    assert erased(half("S1"), half("S2"), data, policy="AllDisks") == (["S1", "S2"], ["D"], None)
    assert erased(disk(), half("S2", state="Erasing"), data, policy="AllDisks") == (["S2", "S1"], ["D"], None)
    assert erased(half("S1"), half("S3", state="Unknown"), data) == (["S1", "S3"], [], None)
    assert erased(half("S2"), data) == (["S2"], [], "S1")
    with pytest.raises(Held, match="data that Temper did not put there"):
        erased(half("S1"), dead)
    dead.content.fingerprint = disks.UNREADABLE
    assert erased(half("S1"), dead) == (["S1"], [], "S2")


@pytest.mark.parametrize("present", [["S1", "S2"], ["S2"]])
def test_a_new_board_gets_a_boot_entry_for_each_half_that_is_there(present):
    kept = disks.disks_to_keep(host(), facts(), install(id=OLD, mirrored=True), report(*map(half, present)))
    assert [each.serial for each in kept] == present


@pytest.mark.parametrize(
    ("image", "sectors", "by_bios", "says"),
    [
        (UNFIT, [4096], False, "4096 bytes, and the image is odd"),
        (IMAGE.model_copy(update={"obstacles": None}), [4096], False, "gateway of an earlier release"),
        (IMAGE, [4096], True, "no legacy BIOS"),
        (IMAGE, [520], False, "only 512 and 4096"),
        (IMAGE, [512, 4096], False, "must have the same"),
    ],
)
def test_unfit_sectors_stop_an_install_and_if_they_are_known_before_the_power_off(image, sectors, by_bios, says):
    disk_fit.check_fit(install(image=IMAGE), disk(sectorSize=4096))
    with pytest.raises(Failed, match=says):
        disk_fit.check_fit(install(image=image), *(disk(sectorSize=size) for size in sectors), by_bios=by_bios)
    server, resource = facts(), host(boot={"mode": "Legacy" if by_bios else "UEFI"})
    server.hardware.inspected, server.hardware.disks = T0, [FoundDisk(size=2**40, sector_size=s) for s in sectors]
    with pytest.raises(Waiting, match=says):
        disk_fit.require_known_fit(resource, server, MIRRORED if sectors[1:] else PLAIN, None, image)


def test_a_host_without_two_root_disks_is_neither_claimed_nor_powered_off_for_a_mirror():
    server, one = facts(), [FoundDisk(size=2**40)]
    assert root_rule.misfit(host(), None, one * 2, mirror=True) is None
    assert "1 of its 1 disks" in root_rule.misfit(host(), None, one, mirror=True)
    for resource, server.hardware.disks in ((host(), one), (host(rootDisk={"path": "/dev/sda"}), one * 2)):
        server.hardware.inspected = T0
        with pytest.raises(Waiting, match="fewer than two"):
            disk_fit.require_known_fit(resource, server, MIRRORED, None, IMAGE)


@pytest.mark.parametrize(("mirrored", "sector", "says"), [(True, 512, "mirrors"), (False, 4096, "4096-byte sectors")])
def test_an_earlier_agent_gets_no_order_that_it_would_get_wrong(mirrored, sector, says):
    seen = report(root := disk(sectorSize=sector))
    disk_fit.require_able_agent(install(), report(disk()), disk())
    with pytest.raises(Expecting, match=f"does not know {says}"):
        disk_fit.require_able_agent(install(mirrored=mirrored), seen, root)
    seen.abilities = ["LargeSectors", "Mirror"]
    disk_fit.require_able_agent(install(mirrored=mirrored), seen, root)


def test_only_a_class_that_asks_for_a_mirror_needs_an_image_for_one_or_is_out_of_date_without():
    assert "has no mdadm" in disk_fit.unmirrorable(MIRRORED, UNFIT).message
    assert (disk_fit.unmirrorable(MIRRORED, IMAGE), disk_fit.unmirrorable(PLAIN, UNFIT)) == (None, None)
    assert class_parts(PLAIN.model_copy(update={"root_mirror": False})) == class_parts(PLAIN) != class_parts(MIRRORED)


def test_a_person_is_told_of_both_halves_before_they_are_lost():
    target = SimpleNamespace(machine=machine(), server=facts(install=install(disk="S1", halves=HALVES)))
    assert loss(target, "RootDisk").endswith("The root disk is S1 with S2.")
