"""Each side of Temper's IPMI against a program that others wrote: the driver and ipmi_sim, the lab and ipmitool."""

import contextlib
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from temper.api.host import Serials
from temper.drivers.bmc import BootDevice, LoginRefused, Sessions, bmc_for
from temper.rules.hosts.identity import pinned_serial
from tests.ipmi_sim import ipmi_sim, needs_ipmi_sim

UUID = "4c4c4544-0042-3510-8052-b4c04f4e3332"
IPV6 = Path("/proc/net/if_inet6")
needs_ipmitool = pytest.mark.skipif(not shutil.which("ipmitool") and not os.environ.get("CI"), reason="needs ipmitool")


@contextlib.contextmanager
def visit(access):
    with contextlib.closing(bmc_for(access, str, Sessions())) as bmc:
        bmc.connect()
        yield bmc


@needs_ipmi_sim
@pytest.mark.parametrize("privilege", ["admin", "operator"])
def test_the_driver_takes_ipmi_sim_through_both_boots(tmp_path, privilege):
    with ipmi_sim(tmp_path, UUID, privilege=privilege) as sim, visit(sim.access) as bmc:
        bmc.check_fitness(BootDevice.NETWORK)
        found = bmc.hardware()
        assert (found.uuid, found.manufacturer, found.model, bmc.power) == (UUID, "OpenIPMI", "Simulator", "Off")
        assert found.serials == Serials(board="BOARD00042", product="PRODUCT00042")
        assert "suite 3" in bmc.needs()["Login"]()
        for device in (BootDevice.NETWORK, BootDevice.DISK):
            bmc.boot_once_from(device)
            bmc.power_on()
            assert bmc.read_power() == "On"
            assert bmc.shut_down()
            bmc.power_off()
        assert bmc.locate(on=True) is None
        boot = ["power 1", "shutdown 1", "power 0"]
        assert sim.commands == ["boot pxe", *boot, "boot default", *boot, "identify 0 1"]


@needs_ipmi_sim
def test_visits_leave_ipmi_sim_no_session(tmp_path):
    with ipmi_sim(tmp_path, UUID) as sim:
        for _ in range(100):  # it has 63 slots
            with visit(sim.access) as bmc:
                assert bmc.uuid == UUID


@needs_ipmi_sim
def test_ipmi_sim_without_a_uuid_is_known_by_its_board(tmp_path):
    with ipmi_sim(tmp_path) as sim, visit(sim.access) as bmc:
        assert pinned_serial(bmc.hardware()) == ("board", "BOARD00042")


@needs_ipmi_sim
def test_a_supermicro_that_refuses_its_own_code_gets_the_standard_one(tmp_path):
    with ipmi_sim(tmp_path, UUID, maker=10876) as sim, visit(sim.access) as bmc:
        bmc.boot_once_from(BootDevice.DISK)
        assert sim.get("boot") == "default"


@needs_ipmi_sim
@pytest.mark.parametrize("wrong", [{"password": b"wrong"}, {"username": b"nobody"}])
def test_ipmi_sim_refuses_a_wrong_login(tmp_path, wrong):
    with ipmi_sim(tmp_path, UUID) as sim, pytest.raises(LoginRefused), visit(replace(sim.access, **wrong)):
        pass


@needs_ipmi_sim
def test_a_password_may_be_in_any_script(tmp_path):
    with ipmi_sim(tmp_path, UUID, password="пароль-é") as sim, visit(sim.access) as bmc:
        assert bmc.uuid == UUID


@needs_ipmi_sim
@pytest.mark.skipif(not (IPV6.exists() and " lo" in IPV6.read_text()), reason="needs ::1")
def test_an_address_may_be_ipv6(tmp_path):
    with ipmi_sim(tmp_path, UUID, host="::1") as sim, visit(sim.access) as bmc:
        assert bmc.uuid == UUID


def ipmitool(server, *words, password=None):
    port, environment = server.bmc_url.rpartition(":")[2], os.environ | {"IPMI_PASSWORD": password or server.password}
    command = ["ipmitool", "-I", "lanplus", "-H", "127.0.0.1", "-p", port, "-U", server.username, "-E", *words]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout


@needs_ipmitool
@pytest.mark.parametrize("suite", [("-C", "17"), ("-C", "3"), ()])
def test_ipmitool_runs_a_lab_server(rack, suite):
    server = rack.server(ipmi=True)
    assert server.uuid in ipmitool(server, *suite, "mc", "guid", "smbios").lower()
    listed = ipmitool(server, *suite, "fru", "print", "0")
    assert all(text in listed for text in ("Temper lab server", *server.serials.values()))
    ipmitool(server, *suite, "chassis", "bootdev", "pxe", "options=efiboot")
    assert (server.boot_override, server.boot_once, server.boot_mode) == ("Pxe", True, "UEFI")
    assert "Force PXE" in ipmitool(server, *suite, "chassis", "bootparam", "get", "5")
    ipmitool(server, *suite, "chassis", "bootdev", "disk")
    assert (server.boot_override, server.boot_mode) == ("Hdd", "Legacy")
    ipmitool(server, *suite, "power", "on")
    assert "is on" in ipmitool(server, *suite, "power", "status")
    ipmitool(server, *suite, "power", "soft")
    assert server.power == "Off"
    assert [server.counts[name] for name in ("boots", "shutdowns", "powerCommands", "sessions")] == [1, 1, 2, 0]


@needs_ipmitool
def test_the_lab_refuses_ipmitool_a_wrong_password_and_suite_0(rack):
    server = rack.server(ipmi=True)
    for words, password in ((("-C", "17"), "wrong"), (("-C", "0"), None)):
        with pytest.raises(subprocess.CalledProcessError):
            ipmitool(server, *words, "power", "on", password=password)
    assert (server.power, server.counts["logins"]) == ("Off", 0)
