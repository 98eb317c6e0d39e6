"""Takes each recording under RECORDINGS through registration and both boots, and prints a row of its table."""

import contextlib
import os
from pathlib import Path

import pytest

from temper.api.problems import Blocked
from temper.drivers.bmc import Access, BootDevice
from temper.drivers.bmc.redfish import Bmc
from tests.hardware.replay import ROOT, Replay, recordings_in
from tests.support import serving
from tests.unit.rack import brisk  # noqa: F401  (a fixture)

if not os.environ.get("RECORDINGS"):
    raise pytest.UsageError("Name a folder of recordings: make test-recordings RECORDINGS=FOLDER")
FOLDER = Path(os.environ["RECORDINGS"])


def systems():
    for root in recordings_in(FOLDER):
        for path in Replay(root).systems() or [""]:
            name = str(root.relative_to(FOLDER)).removesuffix(ROOT)
            yield pytest.param(root, path, id=f"{name}{path.removeprefix(f'{ROOT}/Systems')}")


def describe(replay, path):
    system = replay.page(path) if path else {}
    links = system.get("Links") or {}
    manager = replay.page(managers[0]["@odata.id"]) if (managers := links.get("ManagedBy")) else {}
    return f"{system.get('Manufacturer') or ''} {system.get('Model') or ''} | {manager.get('FirmwareVersion') or ''}"


@pytest.mark.usefixtures("brisk")
@pytest.mark.parametrize(("root", "path"), list(systems()))
def test_a_server_boots_twice_or_is_refused_at_registration(root, path):
    replay = Replay(root)
    with (
        serving(replay.handler()) as url,
        contextlib.closing(Bmc(Access(url + path, b"u", b"p", None, True), str)) as bmc,
    ):
        try:
            bmc.connect()
            bmc.hardware()
            bmc.check_fitness()
        except Blocked as error:
            refusal = error.problem
        else:
            refusal = None
            bmc.insert("https://gateway.example.com/v1/boot/token/temper.iso")
            bmc.boot_once_from(BootDevice.CD)
            bmc.power_on()
            bmc.power_off()
            bmc.eject()
            bmc.boot_once_from(BootDevice.DISK)
            bmc.power_on()
    print(f"| {describe(replay, path)} | {refusal.message.partition('used: ')[2] if refusal else 'both boots'} |")
    if refusal:
        assert (refusal.reason, replay.booted) == ("BMCUnsupported", []), refusal
    else:
        assert replay.booted == ["agent", "disk"]
