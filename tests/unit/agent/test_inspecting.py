"""What the agent makes of LLDP, SMBIOS, PCI devices and the disks' self-tests."""

import json
import struct
import subprocess
from types import SimpleNamespace

import pytest

from temper.agent.linux import lldp, parts
from temper.agent.orders import stress
from tests.properties.test_inventory import field

MAC = bytes.fromhex("020000000009")


@pytest.mark.parametrize(
    ("port", "seconds", "more", "heard"),
    [
        (b"\x05Ethernet7", 120, {4: b"to web-0", 5: b"leaf\0"}, {"switch": "leaf", "port": "Ethernet7"}),
        (b"\x03" + MAC, 120, {4: b"swp7"}, {"switch": "02:00:00:00:00:09", "port": "swp7"}),
        (b"\x04\x01\xc0\x00\x02\x01", 120, {5: b"leaf"}, {"switch": "leaf", "port": "192.0.2.1"}),
        (b"\x05Ethernet7", 0, {}, {}),
        (b"\x05", 120, {}, None),
    ],
)
def test_a_switch_and_its_port_go_by_the_names_that_a_person_would_know(port, seconds, more, heard):
    fields = {1: b"\x04" + MAC, 2: port, 3: seconds.to_bytes(2, "big"), **more, 0: b""}
    assert lldp.neighbour(bytes(14) + b"".join(map(field, fields, fields.values()))) == heard


def structure(kind, handle, body):
    return struct.pack("<BBH", kind, len(body) + 4, handle) + body + b"\0\0"


def test_memory_is_the_sum_of_the_modules_that_are_system_memory():
    arrays = structure(16, 1, bytes([3, 3])) + structure(16, 2, bytes([3, 5]))
    modules = [(1, 16384, 0), (1, 0x7FFF, 65536), (1, 0, 0), (1, 0xFFFF, 0), (1, 0x8000 | 2048, 0), (2, 16, 0)]
    table = arrays + b"".join(structure(17, 9, struct.pack("<H6xH14xI", *module)) for module in modules)
    assert parts.mebibytes_in(table) == 16384 + 65536 + 2


def test_neither_the_bmc_s_console_nor_a_virtual_function_is_a_gpu(tmp_path):
    devices = {
        "0000:00:02.0": {"class": "0x030000", "vendor": "0x8086"},
        "0000:03:00.0": {"class": "0x030000", "vendor": "0x1a03"},
        "0000:17:00.0": {"class": "0x030200", "vendor": "0x10de", "device": "0x20b5"},
        "0000:17:00.4": {"class": "0x030200", "vendor": "0x10de", "physfn": ""},
    }
    files = {f"sys/bus/pci/devices/{at}/{name}": text for at in devices for name, text in devices[at].items()}
    for name, text in (files | {parts.PCI_NAMES: "pci:v000010DE*\n ID_VENDOR_FROM_DATABASE=NVIDIA\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert parts.describe(tmp_path)["gpus"] == [{"vendor": "NVIDIA", "model": "20b5"}]


def ata(value):
    return {"ata_smart_data": {"self_test": {"status": {"value": value}}}}


FAILED = ["the self-test of the disk S failed"]


@pytest.mark.parametrize(
    ("path", "answers", "faults", "untested"),
    [
        ("/dev/sda", [ata(0xF9), ata(0)], [], []),
        ("/dev/sda", [ata(0xF9), ata(0x79)], FAILED, []),
        ("/dev/sda", [ata(0x20)], [], ["S"]),
        ("/dev/sda", [{"scsi_self_test_0": {"result": {"value": 7}}}], FAILED, []),
        ("/dev/sda", [{"smart_status": {"passed": False}}], ["the disk S says that it is failing"], ["S"]),
        ("/dev/nvme0n1", [{"List of Valid Reports": [{"Self test result": 0}, {"Self test result": 7}]}], [], []),
        (
            "/dev/nvme0n1",
            [{"Current Device Self-Test Operation": 1}, {"List of Valid Reports": [{"Self test result": 7}]}],
            FAILED,
            [],
        ),
    ],
)
def test_a_burn_in_awaits_each_self_test_and_tells_how_it_ended(monkeypatch, path, answers, faults, untested):
    def run(*command):
        if any("json" in word for word in command):
            raise subprocess.CalledProcessError(128, command, json.dumps(answers.pop(0) if answers[1:] else answers[0]))
        return ""

    monkeypatch.setattr(stress, "POLL_SECONDS", 0)
    disks = [{"path": path, "serial": "S"}, {"path": "/dev/sdz", "attachment": "SAN"}]
    platform = SimpleNamespace(disks=lambda: disks, run=run)
    assert stress.run(platform, None, {"seconds": 1}) == {"faults": faults, "untested": untested}
