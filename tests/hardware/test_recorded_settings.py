"""Reads the BIOS settings, their registry and the firmware of each recording, and prints what it finds."""

import pytest

from temper.rules.hosts.setup import attribute_faults
from tests.hardware.replay import Replay
from tests.hardware.test_recordings import connected, describe, systems
from tests.unit.rack import brisk  # noqa: F401  (a fixture)


@pytest.mark.usefixtures("brisk")
@pytest.mark.parametrize(("root", "path"), list(systems()))
def test_its_settings_and_firmware_are_read(root, path):
    replay = Replay(root)
    with connected(replay, path) as bmc:
        found, versions = bmc.configurator.settings(), bmc.configurator.versions()
        allowed, can_update = bmc.configurator.allowed(found.attributes), bmc.configurator.can_update()
    present = {name: value for name, value in found.attributes.items() if value and name in allowed}
    refused = [fault for fault in attribute_faults(present, found, allowed) if "allows only" in fault]
    print(
        f"| {describe(replay, path)} | {len(found.attributes)} attributes, {len(allowed)} in its registry "
        f"| Secure Boot {found.secure_boot} | {len(versions)} components, BIOS {versions.get('BIOS')}, "
        f"BMC {versions.get('BMC')} | SimpleUpdate {can_update} | {len(refused)} {refused[:1]}"
    )
    system = replay.page(path)
    bios = replay.page(system["Bios"]["@odata.id"]) if system.get("Bios") else {}
    assert found.attributes.keys() == (bios.get("Attributes") or {}).keys()
    assert versions.get("BIOS") == " ".join((system.get("BiosVersion") or "").split()) or not system.get("BiosVersion")
    assert len(refused) <= len(present) / 20, "a registry allows the values that its own server has"
