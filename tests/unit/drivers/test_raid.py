"""The real client against the lab's RAID controller."""

import contextlib
from unittest.mock import Mock

import pytest
from sushy.exceptions import ServerSideError

from temper.drivers.bmc.protocol import ChangeRefused
from temper.drivers.bmc.redfish import storage
from temper.rules.hosts.raid_layout import is_in_effect, is_same_name, lay_out
from temper.state.bmc_readings import UpdateState
from tests.support import eventually
from tests.unit.raid import controller, volume, wanted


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
        ((found,),) = (each.volumes for each in bmc.configurator.controllers())
        assert is_same_name(found.wwn, server.controller.describe(server.disks[-1])["wwn"])
        assert (len(server.disks), server.disks[-1].stat().st_size) == (4, found.size)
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
        # Were it taken for a flash that a restore has lost, it would hold up the very restart that it waits for.
        assert bmc.configurator.update_progress(None).state == UpdateState.UNKNOWN
        bmc.power_on()
        eventually(lambda: is_in_effect(made, bmc.configurator.controllers()))


def test_a_job_that_fails_says_why(rack, server):
    for fault in ("raid-controller", "raid-fails"):
        rack.fault(server, fault)
    with rack.visit(server) as bmc:
        update = bmc.configurator.update_progress(bmc.configurator.change_volume(*changes_for(bmc, ("RAID1", 2))))
    assert (update.state, "could not complete" in update.said) == (UpdateState.FAILED, True)


@pytest.mark.parametrize(("code", "sends"), [("IDRAC.2.8.SYS029", 2), ("Base.1.8.InternalError", 1)])
def test_only_a_dell_that_refuses_the_apply_time_of_a_deletion_is_asked_again_without_it(monkeypatch, code, sends):
    found, system = [controller(*"ab", volumes=[volume("RAID0", *"ab")])], Mock()
    monkeypatch.setattr(storage, "controllers", lambda _: found)
    note = {"MessageId": code, "Message": f"Unable to complete the operation: {storage.APPLY_TIME}"}
    answer = Mock(status_code=501, json=lambda: {"error": {"@Message.ExtendedInfo": [note]}})
    system.line.read.return_value = {f"{storage.APPLY_TIME}Support": {"SupportedValues": ["Immediate"]}}
    system.line.delete.side_effect = [ServerSideError("DELETE", "/v/0", answer), Mock(status_code=204)]
    with contextlib.suppress(ServerSideError):
        storage.send(system, lay_out(wanted(("RAID1", 2)), found).changes[0])
    assert [call.args[1] for call in system.line.delete.mock_calls] == [{storage.APPLY_TIME: "Immediate"}, None][:sends]
