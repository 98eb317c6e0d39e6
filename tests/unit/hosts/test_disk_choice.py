"""Which disks an order may name, on servers with more than local ones."""

from datetime import timedelta

import pytest

from temper.api.base import now
from temper.api.problems import Failed, Held
from temper.api.reports import CachedImage
from temper.rules.hosts.disk_fit import check_fit
from temper.rules.hosts.disks import (
    all_local_disks,
    disk_to_erase,
    disk_to_write,
    targets,
    twins_to_erase,
)
from temper.rules.hosts.install_ids import new_install_id
from temper.rules.hosts.root_choice import root_disk
from temper.state.hold import TakeOver
from temper.state.operation import Operation
from tests.unit.builders import disk, facts, host, install, report

IMAGE = CachedImage(url="u", digest="d", size=2**30, content="c", partitions=["p1"])
REMOTE = ["USB", "Virtual", "Multipath", "SAN"]


def copy_of_image(**changes):
    twin = disk("Unknown", serial="S2", **changes)
    twin.content.partitions = ["p1"]
    return twin


def twins(*others, policy="RootDisk", installing=None, **known):
    seen = report(disk(), *others)
    return twins_to_erase(
        host(), facts(**known), installing or install(image=IMAGE), seen, targets(seen, disk(), policy)
    )


@pytest.mark.parametrize("attachment", REMOTE)
def test_a_disk_that_is_not_local_is_chosen_only_by_name(attachment):
    remote = disk(serial="S2", attachment=attachment, vendor="V")
    assert root_disk(host(), report(remote, disk())) == disk()
    assert root_disk(host(rootDisk={"serial": "S2"}), report(remote, disk())) == remote
    for hints in ({}, {"vendor": "V"}, {"minSize": "1Gi"}):
        with pytest.raises(Held, match=attachment):
            root_disk(host(rootDisk=hints), report(remote))


def test_the_paths_to_a_multipath_disk_are_one_disk():
    paths = [disk("Installed", "ours", path=path, wwn="naa.6001", attachment="Multipath") for path in ("/a", "/b")]
    assert root_disk(host(rootDisk={"wwn": "0x6001"}), report(*paths)).path == "/a"
    assert disk_to_erase(host(), facts(), install(disk="S1"), report(*paths)).path == "/a"


def test_a_path_may_be_one_of_the_disk_s_steady_names():
    linked = disk(serial="S2", links=["/dev/disk/by-path/pci-0000:00:17.0-ata-2"])
    assert root_disk(host(rootDisk={"path": linked.links[0]}), report(disk(), linked)) == linked


@pytest.mark.parametrize(("policy", "others"), [("RootDisk", []), ("AllDisks", ["S2"]), ("Secure", ["S2"])])
def test_a_wide_erase_covers_local_disks_only(policy, others):
    seen = report(disk(), disk(serial="S2"), *(disk(serial=attachment, attachment=attachment) for attachment in REMOTE))
    assert [target.serial for target in targets(seen, disk(), policy).others] == others


@pytest.mark.parametrize(("unfit", "says"), [({"size": 2**30}, "needs"), ({"sectorSize": 4096}, "4096")])
def test_a_disk_that_cannot_take_the_image_gets_no_order(unfit, says):
    check_fit(install(image=IMAGE), disk())
    with pytest.raises(Failed, match=says):
        check_fit(install(image=IMAGE), disk(**unfit))


def test_an_image_with_an_mbr_fits_no_disk_whose_end_it_cannot_address():
    with_mbr = install(image=IMAGE.model_copy(update={"table": "MBR"}))
    check_fit(with_mbr, disk(size=2**41))
    check_fit(install(image=IMAGE), disk(size=2**42))
    with pytest.raises(Failed, match="reaches 2 TiB"):
        check_fit(with_mbr, disk(size=2**41 + 512))


@pytest.mark.parametrize("twin", [copy_of_image(), disk("Installed", "other", serial="S2")])
def test_a_twin_is_erased_only_on_a_word_about_it(twin):
    for take_over in (None, TakeOver(uid="uid", running=True)):
        with pytest.raises(Held, match="S2"):
            twins(twin, take_over=take_over)
    assert twins(twin, take_over=TakeOver(uid="uid", running=True, twins=True, since=now())) == [twin]
    assert twins(twin, installing=install(image=IMAGE, twins=["S2"])) == [twin]
    assert twins(twin, policy="AllDisks") == []


def test_a_twin_on_a_san_is_never_erased_and_a_data_disk_is_no_twin():
    assert twins(disk("Unknown", serial="S2")) == []
    with pytest.raises(Held):
        twins(copy_of_image(attachment="SAN"), take_over=TakeOver(uid="uid", running=True, twins=True))


def test_a_reinstall_stays_on_its_disk_and_overwrites_only_the_machine_s_own():
    again, ours = install(earlier=["old"], disk="S2"), disk("Installed", "old", serial="S2")
    assert disk_to_write(host(), facts(), again, report(disk(), ours)) == ours
    assert disk_to_erase(host(), facts(), again, report(disk(), ours)) == ours
    with pytest.raises(Held):
        disk_to_write(host(), facts(), again, report(disk("Unknown", serial="S2")))


def test_a_drive_that_was_erasing_itself_may_read_as_noise_but_not_as_a_system():
    noise = disk("Unknown", serial="S2")
    assert disk_to_erase(host(), facts(), install(disk="S2", sanitizing=True), report(noise)) == noise
    for began, found in ((False, noise), (True, copy_of_image())):
        with pytest.raises(Held):
            disk_to_erase(host(), facts(), install(disk="S2", sanitizing=began), report(found))


def test_an_erase_of_a_free_server_takes_every_local_disk_unless_one_has_a_later_install():
    remote = [disk("Unknown", serial=attachment, attachment=attachment) for attachment in REMOTE]
    seen = report(disk("Installed", new_install_id()), disk("Unknown", serial="S2"), *remote)

    def erased(asked):
        return all_local_disks(host(), facts(), Operation(type="Erase", id="e", since=asked), seen)

    chosen = erased(now() + timedelta(minutes=1))
    assert ([target.serial for target in (chosen.root, *chosen.others)], chosen.whole) == (["S1", "S2"], True)
    with pytest.raises(Held, match="newer than the request"):
        erased(now() - timedelta(minutes=1))
