"""The real client against the lab's RAID controller."""

import pytest

from temper.drivers.bmc.protocol import ChangeRefused
from temper.rules.hosts.raid_layout import is_in_effect, is_same_name, lay_out
from temper.state.bmc_readings import UpdateState
from tests.support import eventually
from tests.unit.raid import wanted


@pytest.fixture
def server(rack, tmp_path):
    (own := tmp_path / "own.raw").write_bytes(bytes(512))
    return rack.server(disks=[own])


def changes_for(bmc, *entries):
    return lay_out(wanted(*entries), bmc.configurator.controllers()).changes


def test_a_volume_is_made_and_deleted_and_its_path_does_not_stand_for_it(rack, server):
    with rack.visit(server) as bmc:
        assert bmc.configurator.controllers() == []
        rack.fault(server, "raid-controller")
        (made,) = changes_for(bmc, ("RAID5", 3))
        assert bmc.configurator.change_volume(made) == bmc.configurator.tasks()[0]
        ((volume,),) = (controller.volumes for controller in bmc.configurator.controllers())
        assert is_same_name(volume.wwn, server.controller.describe(server.disks[-1])["wwn"])
        assert (len(server.disks), server.disks[-1].stat().st_size) == (4, volume.size)
        with pytest.raises(ChangeRefused, match="in a volume already"):
            bmc.configurator.change_volume(made)

        deleted, other = changes_for(bmc, ("RAID0", 3))
        for change in (deleted, other):
            bmc.configurator.change_volume(change)
        with pytest.raises(ChangeRefused, match="no longer the one"):
            bmc.configurator.change_volume(deleted)
    assert server.account()["volumes"] == ["RAID0"]


def test_a_controller_that_needs_a_post_is_told_so(rack, server):
    for fault in ("raid-controller", "raid-at-post"):
        rack.fault(server, fault)
    with rack.visit(server) as bmc:
        (made,) = changes_for(bmc, ("RAID1", 2))
        task = bmc.configurator.change_volume(made)
        assert bmc.configurator.update_progress(task).state == UpdateState.AWAITS_POST
        assert not is_in_effect(made, bmc.configurator.controllers())
        bmc.power_on()
        eventually(lambda: is_in_effect(made, bmc.configurator.controllers()))


def test_a_job_that_fails_says_why(rack, server):
    for fault in ("raid-controller", "raid-fails"):
        rack.fault(server, fault)
    with rack.visit(server) as bmc:
        update = bmc.configurator.update_progress(bmc.configurator.change_volume(*changes_for(bmc, ("RAID1", 2))))
    assert (update.state, "could not complete" in update.said) == (UpdateState.FAILED, True)
