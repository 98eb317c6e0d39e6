"""Reads the RAID controllers of each recording, and prints what it finds."""

import pytest

from temper.rules.hosts.raid_layout import lay_out, tell
from tests.hardware.replay import Replay
from tests.hardware.test_recordings import connected, describe, systems
from tests.unit.rack import brisk  # noqa: F401  (a fixture)
from tests.unit.raid import wanted


def recorded_volumes(replay, path):
    def members(link):
        listed = replay.page(link["@odata.id"]).get("Members") or [] if link else []
        return [replay.page(member["@odata.id"]) for member in listed]

    volumes = (
        page for storage in members(replay.page(path).get("Storage")) for page in members(storage.get("Volumes"))
    )
    return sorted(page["RAIDType"] for page in volumes if str(page.get("RAIDType")).startswith("RAID"))


@pytest.mark.usefixtures("brisk")
@pytest.mark.parametrize(("root", "path"), list(systems()))
def test_its_controllers_are_read_and_its_volumes_would_be_kept(root, path):
    replay = Replay(root)
    with connected(replay, path) as bmc:
        controllers = bmc.configurator.controllers()
    volumes = [volume for controller in controllers for volume in controller.volumes]
    mirror = lay_out(wanted(("RAID1", 2)), controllers)
    print(
        f"| {describe(replay, path)} | {[(len(one.drives), one.at_post) for one in controllers]} "
        f"| {[(volume.level, volume.wwn) for volume in volumes]} | {mirror.faults or [*map(tell, mirror.changes)]}"
    )
    assert sorted(volume.level for volume in volumes) == recorded_volumes(replay, path)
    if volumes:
        assert not lay_out(wanted(*((volume.level, len(volume.drives)) for volume in volumes)), controllers).missing
