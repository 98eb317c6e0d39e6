"""What a BMC tells of a server's parts and health."""

import subprocess
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from temper.api.host import FoundDisk, FoundNic, Hardware
from temper.drivers.bmc.redfish import extras, health, parts
from tests.ipmi_sim import PASSWORD, USERNAME, ipmi_sim, needs_ipmi_sim
from tests.unit.drivers.test_ipmi_peers import UUID, visit


@pytest.mark.parametrize("ipmi", [False, True])
def test_a_failed_power_supply_shows_in_the_health_and_in_the_log(rack, ipmi):
    server = rack.server(ipmi=ipmi)
    with rack.visit(server) as bmc:
        assert (bmc.health, bmc.critical_events()) == ("OK", [])
        rack.fault(server, "psu-fails")
        assert (bmc.read_power(), bmc.health) == ("Off", "Critical")
        (event,) = bmc.critical_events()
    assert (event.time, event.message.lower()[:12]) == (datetime(2026, 1, 5, 8, 30, tzinfo=UTC), "power supply")


@needs_ipmi_sim
def test_of_the_events_that_ipmitool_logs_only_faults_that_begin_are_critical(tmp_path):
    memory, supply, correctable, ended = "0x0c 0x53 0x6f 1", "8 2 0x6f 1", "0x0c 0x53 0x6f 0", "8 2 0xef 1"
    with ipmi_sim(tmp_path, UUID) as sim:
        login = ["-I", "lanplus", "-C", "3", "-H", "127.0.0.1", "-p", sim.address.rpartition(":")[2], "-U", USERNAME]
        for event in (memory, correctable, supply, ended):
            add_entry = f"raw 0x0a 0x44 0 0 2 0 0 0 0 0x20 0 4 {event} 0xff 0xff".split()
            subprocess.run(["ipmitool", *login, "-P", PASSWORD, *add_entry], check=True)
        with visit(sim.access) as bmc:
            told = [event.message for event in bmc.critical_events()]
    assert told == ["Memory 0x53: Uncorrectable error", "Power Supply 0x02: Failure"]


def link(path):
    return {"@odata.id": path}


def reading(pages):
    return extras.Extras(SimpleNamespace(read_if_present=lambda path: link(path) | pages[path] if path else {}))


SYSTEM = {"Storage": link("storage"), "EthernetInterfaces": link("nics"), "LogServices": link("logs")}
PAGES = {
    "storage": {"Members": [link("raid")]},
    "raid": {"Drives": [*map(link, "abcd")], "Volumes": link("volumes")},
    **{name: {"CapacityBytes": 100, "MediaType": "HDD", "SerialNumber": name} for name in "abc"},
    "d": {"CapacityBytes": 1, "Status": {"State": "Absent"}},
    "volumes": {"Members": [link("mirror"), link("raw")]},
    "mirror": {"RAIDType": "RAID1", "CapacityBytes": 99, "Links": {"Drives": [link("a/"), link("b")]}},
    "raw": {"VolumeType": "RawDevice", "CapacityBytes": 100, "Links": {"Drives": [link("c")]}},
    "nics": {"Members": [link("down")]},
    "down": {"MACAddress": "02:00:00:00:00:0A", "SpeedMbps": 10000, "LinkStatus": "LinkDown"},
    "logs": {"Members": [link("x/AuditLog"), link("x/Sel")]},
    "x/Sel": {"Entries": link("first")},
    "first": {"Members": [{"Severity": "OK", "Message": "fine"}], "Members@odata.nextLink": "second"},
    "second": {"Members": [{"Severity": "Critical", "Message": "fan\x1b[2J", "Created": "0000-00-00T00:00:00Z"}]},
}


def test_a_raid_volume_stands_for_its_drives_and_a_link_that_is_down_has_no_speed():
    found = parts.with_parts(reading(PAGES), SYSTEM, Hardware(uuid=UUID))
    assert found.disks == [FoundDisk(size=100, rotational=True, serial="c"), FoundDisk(size=99, rotational=True)]
    assert (found.nics, found.gpus) == ([FoundNic(mac="02:00:00:00:00:0a")], None)


def test_an_odd_page_costs_only_its_own_kind_and_a_slow_bmc_no_registration(monkeypatch):
    found = parts.with_parts(reading(PAGES | {"b": {"CapacityBytes": "much"}}), SYSTEM, Hardware(uuid=UUID))
    assert (found.disks, len(found.nics)) == (None, 1)
    monkeypatch.setattr(extras, "SECONDS", -1)
    assert parts.with_parts(reading(PAGES), SYSTEM, Hardware(uuid=UUID)) == Hardware(uuid=UUID)


def test_the_hardware_log_is_read_to_its_end_and_stays_text():
    (event,) = health.critical_events(reading(PAGES), SimpleNamespace(json=SYSTEM))
    assert (event.time, event.message) == (None, "fan [2J")


@pytest.mark.parametrize("page", ["c", "mirror"])
@pytest.mark.parametrize("size", [-1, 2**64 - 1])
def test_a_size_that_no_disk_has_leaves_the_disks_unknown(page, size):
    pages = PAGES | {page: PAGES[page] | {"CapacityBytes": size}}
    assert parts.with_parts(reading(pages), SYSTEM, Hardware(uuid=UUID)).disks is None
