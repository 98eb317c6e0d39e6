"""A person's word covers only what was there when it was given, and data stays with its owner."""

from datetime import UTC, datetime
from uuid import uuid4

import pytest

from temper.api.problems import Held
from temper.api.reports import CachedImage, Order
from temper.rules.hosts.data_disks import left_by
from temper.rules.hosts.disks import disk_to_write, erase_targets, write_targets
from temper.rules.hosts.install_ids import new_install_id
from temper.state.claim import DataOwner, KeptData
from temper.state.hold import TakeOver
from temper.state.install import Erasure
from temper.state.operation import Operation
from tests.unit.builders import CLAIM, disk, facts, host, install, report

OLDER = new_install_id()
THEN, ADOPTED = datetime.now(UTC), new_install_id()
NEWER = new_install_id()
IMAGE = CachedImage(url="", digest="", size=1, content="")
SERVER = host(rootDisk={"serial": "S1"})
DATA = disk("Unknown", serial="S2")
US, THEM = (DataOwner(namespace=namespace, kind="NodeSet", name="db") for namespace in ("default", "other"))


def taken(**changes):
    return TakeOver(**{"uid": "uid", "running": False, "since": THEN} | changes)


@pytest.mark.parametrize("state", ["Installed", "Writing", "Erasing"])
def test_a_take_over_covers_no_later_install(state):
    for take_over, stamp in ((taken(), OLDER), (taken(), str(uuid4())), (taken(since=None), str(uuid4()))):
        assert disk_to_write(host(), facts(take_over=take_over), install(), report(disk(state, stamp)))
    for take_over, stamp in ((taken(), NEWER), (taken(since=None), OLDER)):
        with pytest.raises(Held, match="another Temper install"):
            disk_to_write(host(), facts(take_over=take_over), install(), report(disk(state, stamp)))


def test_a_take_over_that_answered_a_hold_covers_just_what_was_reported():
    found = disk("Unknown")
    assert disk_to_write(host(), facts(take_over=taken(contents={"S1": "Unknown/None"})), install(), report(found))
    with pytest.raises(Held):
        disk_to_write(host(), facts(take_over=taken(contents={"S1": "other"})), install(), report(found))


def test_an_adopted_machine_owns_only_a_stamp_from_before_its_adoption():
    adopted = install(id=ADOPTED, adopted=True)
    reinstalling = install(id=new_install_id(), over_adopted=True, earlier=[ADOPTED])
    for found in (disk("Unknown"), disk("Installed", OLDER)):
        assert erase_targets(host(), facts(), adopted, report(found), "RootDisk").root == found
        assert disk_to_write(host(), facts(), reinstalling, report(found)) == found
    for own in (adopted, reinstalling):
        with pytest.raises(Held):
            erase_targets(host(), facts(), own, report(disk("Installed", NEWER)), "RootDisk")
    with pytest.raises(Held):
        disk_to_write(host(), facts(), reinstalling, report(disk("Installed", NEWER)))


@pytest.mark.parametrize("policy", ["AllDisks", "Secure"])
def test_erasing_all_disks_stops_at_another_install_s_stamp(policy):
    root = disk("Installed", "ours")
    seen = report(root, disk("Installed", NEWER, serial="S2"))
    with pytest.raises(Held, match="S2"):
        erase_targets(SERVER, facts(), install(disk="S1"), seen, policy)
    with pytest.raises(Held, match="S2"):
        write_targets(SERVER, facts(), install(id="next", earlier=["ours"], image=IMAGE), seen, root, policy)


def written(root, *others, begun=None, **known):
    known = facts(claim=CLAIM.model_copy(update={"owner": US}), **known)
    seen, own = report(root, *others), install(image=IMAGE, **begun or {})
    targets = write_targets(SERVER, known, own, seen, disk_to_write(SERVER, known, own, seen), "RootDisk")
    return [other.name for other in targets.others], targets.whole


def test_data_disks_are_erased_only_for_another_owner_and_on_a_person_s_word():
    ours, theirs = KeptData(owner=US), KeptData(owner=THEM)
    assert written(disk(), DATA) == written(disk(), DATA, kept=ours) == ([], False)
    assert written(disk(), DATA, kept=ours, take_over=taken(data_disks="Erase")) == ([], False)
    assert written(disk(), DATA, kept=theirs, take_over=taken(data_disks="Keep")) == ([], False)
    assert written(disk(), DATA, kept=theirs, take_over=taken(data_disks="Erase")) == (["S2"], True)
    assert written(disk(), DATA, kept=theirs, begun={"twins": ["S2"]}) == (["S2"], True)  # after a power cut
    assert written(disk(), disk(serial="S2"), disk("Unknown", serial="CD", attachment="Virtual"), kept=theirs)[0] == []
    for take_over in (None, taken(), taken(data_disks="Erase", contents={"S2": "other"})):
        with pytest.raises(Held, match="another namespace"):
            written(disk(), DATA, kept=theirs, take_over=take_over)


def test_a_root_disk_that_lost_only_its_signatures_is_erased_whole_before_the_next_install():
    root = disk("Unknown")
    root.content.blank_ends = True
    erased = [Erasure(disk="S1", method="Signatures", time=THEN)]
    assert written(root, disk(serial="S2"), erased=erased) == ([], True)
    with pytest.raises(Held, match="an earlier machine"):
        written(root, DATA, erased=erased)
    with pytest.raises(Held, match="did not put there"):
        written(root)
    assert written(disk(), erased=erased) == ([], True)  # the samples have missed what is left


def test_a_spent_take_over_covers_no_data_that_came_later():
    theirs, spent = KeptData(owner=THEM), {"disk": "S1", "twins": ["S2"], "twin_contents": {"S2": "as it was"}}
    assert written(disk("Writing", "ours"), DATA, kept=theirs, begun=spent) == (["S2"], True)  # it is half erased
    with pytest.raises(Held):
        written(disk(), DATA, kept=theirs, begun=spent)


def test_data_that_has_changed_or_lies_beside_a_foreign_install_has_no_known_owner():
    assert written(disk(), DATA, kept=KeptData(owner=US, disks={"S2": DATA.content.fingerprint})) == ([], False)
    with pytest.raises(Held, match="an earlier machine"):
        written(disk(), DATA, kept=KeptData(owner=US, disks={"S2": "as it was"}))
    with pytest.raises(Held, match="an earlier machine"):
        written(disk("Installed", OLDER), DATA, take_over=taken())


def test_no_data_disk_is_erased_beside_a_root_disk_that_has_gone_blank():
    with pytest.raises(Held, match="a later machine's"):
        erase_targets(SERVER, facts(), install(disk="S1"), report(disk(), DATA), "AllDisks")


def test_a_namespace_of_the_root_drive_is_a_data_disk():
    root, other = disk("Installed", "ours", wwn="1"), disk("Unknown", wwn="2", path="/dev/n2")
    order = Order(id="o", action="Erase", disk=root.path, expect="", install="ours")
    erasing = Operation(type="Deprovision", id="o", agent=report(root, other), order=order)
    kept = left_by(facts(claim=CLAIM, install=install(disk="S1", state="Erased"), operation=erasing))
    assert list(kept.disks) == ["S1/2"]
