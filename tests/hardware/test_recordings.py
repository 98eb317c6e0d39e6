"""Takes each recording under RECORDINGS through registration and both boots, and prints a row of its table."""

import contextlib
import os
import re
from pathlib import Path

import pytest

from temper.api.problems import Blocked
from temper.commands.bmc_check import Subject, check
from temper.drivers.bmc import Access, BootDevice
from temper.rules.hosts.bmc_health import health_of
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


@contextlib.contextmanager
def connected(replay, path):
    with replay.client(path) as bmc:
        try:
            bmc.connect()
        except Blocked:
            pytest.skip("it is no server")
        yield bmc


def describe(replay, path):
    system = replay.page(path) if path else {}
    links = system.get("Links") or {}
    manager = replay.page(managers[0]["@odata.id"]) if (managers := links.get("ManagedBy")) else {}
    return f"{system.get('Manufacturer') or ''} {system.get('Model') or ''} | {manager.get('FirmwareVersion') or ''}"


@pytest.mark.usefixtures("brisk")
@pytest.mark.parametrize(("root", "path"), list(systems()))
def test_a_server_boots_twice_or_is_refused_at_registration(root, path):
    replay, architecture = Replay(root), None
    with replay.client(path) as bmc:
        try:
            bmc.connect()
            architecture = bmc.hardware().architecture
            bmc.check_fitness(BootDevice.CD)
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
    result = refusal.message.partition("used: ")[2] if refusal else "both boots"
    print(f"| {describe(replay, path)} | {architecture or ''} | {result} |")
    if refusal:
        assert (refusal.reason, replay.booted) == ("BMCUnsupported", []), refusal
    else:
        assert replay.booted == ["agent", "disk"]


@pytest.mark.usefixtures("brisk")
@pytest.mark.parametrize(("root", "path"), list(systems()))
def test_its_parts_and_events_are_read_and_are_its_own(root, path):
    replay = Replay(root)
    with connected(replay, path) as bmc:
        try:
            known = bmc.hardware()
        except Blocked:
            pytest.skip("it is refused at registration")
        found, health = bmc.with_parts(known), health_of(bmc.health, bmc.critical_events())
    counts = [len(parts) if parts else "" for parts in (found.disks, found.nics, found.gpus)]
    latest = f"{health.level}, {len(health.events)} events {health.events[:1]}" if health else ""
    print("|", " | ".join(map(str, [describe(replay, path), found.processor or "", *counts, latest])), "|")
    assert {nic.mac for nic in found.nics or []} <= set(known.macs)
    assert found.processor not in {gpu.model for gpu in found.gpus or []} - {None}
    assert all(disk.size > 10**9 for disk in found.disks or [])
    assert bool(health and health.level) == bool((replay.page(path).get("Status") or {}).get("Health"))


def verdicts(replay, path, folder=None):
    with serving(replay.handler()) as url:
        found = check(Subject(Access(url + path, b"user", b"password", None, True)), folder)
    return [(one.name, one.verdict) for one in found if one.name != "Recording"]


@pytest.mark.usefixtures("brisk")
@pytest.mark.parametrize(("root", "path"), list(systems()))
def test_a_recording_of_it_fares_the_same_and_has_no_serial_number_or_address(root, path, tmp_path):
    first = Replay(root)
    found = verdicts(first, path, tmp_path)
    second = Replay(tmp_path / ROOT.lstrip("/"))
    assert verdicts(second, second.systems()[0] if len(second.systems()) == 1 else path) == found
    original = " ".join(
        file.read_text(errors="replace") for file in root.rglob("index.json") if "schemas" not in str(file).lower()
    )
    saved = " ".join(f"{file.relative_to(tmp_path)} {file.read_text()}" for file in tmp_path.rglob("*.json")).lower()
    values = re.findall(r'"\w*(?:SerialNumber|Address|HostName|UserName|AssetTag|UUID)": *"([^"]{6,})"', original)
    telling = {value.strip().lower() for value in values if re.search("[1-9]", value)}
    assert {value for value in telling if value in saved and not value.startswith("03000200-")} == set()
