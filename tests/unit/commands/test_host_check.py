"""`temper host check ADDRESS`, on the lab's BMCs."""

import json
import re
import ssl

import pytest

from temper.commands import bmc_check
from temper.drivers.bmc import Access, Sessions
from temper.drivers.bmc.redfish.anonymous import anonymous
from tests.hardware.replay import TARGET, Replay, recordings_in
from tests.support import assert_one_line_error, eventually, in_process, serving
from tests.unit.builders import host


@pytest.fixture
def check(rack, tmp_path):
    def run(server, *flags, password=None, trust=True):
        (file := tmp_path / "password").write_text(f"\ufeff{password or server.password}\r\n")
        address = server.bmc_url.partition("/redfish")[0].removeprefix("https://")
        flags += ("--ca-file", rack.ca) * trust
        return in_process("host", "check", address, "-u", server.username, "--password-file", file, *flags, env={})

    return run


def verdicts(done):
    return {found["name"]: (found["verdict"], found["message"]) for found in json.loads(done.stdout)}


def test_it_says_how_a_bmc_will_be_used_and_leaves_it_as_it_was(rack, check):
    server = rack.server("supermicro-usb-cd", "lenovo-media-by-patch")
    done = check(server)
    assert done.returncode == 0, done.stdout
    for words in (server.uuid, server.mac, "With a session", "by PATCH", "ForceOff", "Temper can use this BMC"):
        assert words in done.stdout
    assert (server.counts["powerCommands"], server.counts["sessions"]) == (0, 0)
    assert (server.media, server.boot_override) == (None, "None")


def of_host(rack, server, method):
    return {
        one.name: one
        for one in bmc_check.check(bmc_check.Subject(rack.access(server), host=host(boot={"method": method})))
    }


def test_it_names_all_that_would_stop_temper(rack):
    found = of_host(rack, rack.server("dell-old-firmware", "no-media-licence"), "VirtualMedia")
    assert [name for name, one in found.items() if one.verdict == "fault"] == ["Virtual CD", "Boot override"]
    assert "ImportSystemConfiguration" in found["Boot override"].message


def test_a_bmc_without_virtual_media_can_be_used_by_network_boot(rack, check):
    server = rack.server("no-media-licence")
    done = check(server, "-o", "json")
    found = verdicts(done)
    assert (done.returncode, found["Virtual CD"][0], found["Network boot"][0]) == (0, "warning", "ok")
    assert "for virtual media: it lists no virtual CD" in found["Virtual CD"][1]
    asked = of_host(rack, server, "Network")
    assert ("Virtual CD" in asked, asked["Network boot"].verdict) == (False, "ok")


def test_it_reads_a_bmc_over_ipmi_and_leaves_it_as_it_was(rack, check, tmp_path):
    server = rack.server(ipmi=True)
    done = check(server, trust=False)
    assert done.returncode == 0, done.stdout
    for words in (server.uuid, "cipher suite 17", "bootMAC", "in UEFI mode", "Temper can use this BMC"):
        assert words in done.stdout
    eventually(lambda: server.counts["sessions"] == 0)
    assert (server.counts["powerCommands"], server.boot_override) == (0, "None")
    assert_one_line_error(check(server, "--fingerprint", "00", trust=False), "IPMI has no certificate")
    assert "Leave out --record" in check(server, "--record", tmp_path / "new", trust=False).stdout
    assert "refused the user name or the password" in check(server, password="wrong", trust=False).stdout
    rack.fault(server, "no-uuid")
    assert server.serials["board"] in check(server, trust=False).stdout


def test_a_wrong_password_costs_one_login_even_with_a_recording(rack, check, tmp_path):
    server = rack.server()
    done = check(server, "--record", tmp_path / "new", password="wrong")
    assert (done.returncode, server.counts["failedLogins"]) == (3, 1)
    assert "refused the user name or the password" in done.stdout


def test_it_closes_no_session_of_a_worker(rack, check):
    server = rack.server("few-sessions")
    for _ in range(2):
        with rack.visit(server, Sessions()):
            pass
    assert "With Basic" in check(server).stdout
    assert server.counts["sessions"] == 2


def test_a_factory_certificate_gets_the_login_only_once_its_fingerprint_is_given(rack, check):
    server = rack.server()
    (fingerprint,) = re.findall(r"--fingerprint (\S+)", check(server, trust=False).stdout)
    assert_one_line_error(check(server, "--fingerprint", fingerprint[::-1], trust=False), "another certificate")
    assert server.counts["requests"] == 0
    assert check(server, "--fingerprint", fingerprint.lower(), trust=False).returncode == 0


@pytest.mark.parametrize("fault", ["odd-serial", "dell-boot-by-import", "boot-in-settings", "supermicro-media-403"])
def test_a_recording_replays_to_the_same_verdicts_and_does_not_identify_its_server(rack, check, tmp_path, fault):
    server, folder = rack.server(fault), tmp_path / "recording"
    real = verdicts(check(server, "--record", folder, "-o", "json"))
    assert real.pop("Recording")[0] == "ok"
    saved = " ".join(f"{file} {file.read_text()}" for file in folder.rglob("*.json")).lower()
    for telling in (server.uuid, server.mac, server.username, server.password, "127.0.0.1"):
        assert telling.lower() not in saved

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(rack.ca.with_name("server.crt"), rack.ca.with_name("server.key"))
    with serving(Replay(*recordings_in(folder)).handler(), tls) as server.bmc_url:
        replayed = verdicts(check(server, "-o", "json"))
    assert {name: found[0] for name, found in replayed.items()} == {name: found[0] for name, found in real.items()}
    assert ("lacks a licence" in replayed["Virtual CD"][1]) == (fault == "supermicro-media-403")
    assert_one_line_error(check(server, "--record", folder), "not an empty folder")


@pytest.mark.parametrize(
    ("system", "cause"),
    [
        ({"Boot": None}, "no boot override"),
        ({"Boot": {TARGET: "None", f"{TARGET}@Redfish.AllowableValues": ["Pxe", "Hdd"]}}, "only from Pxe, Hdd"),
        ({"Boot": {"BootSourceOverrideMode": "Legacy"}, "Manufacturer": "Dell Inc."}, "Legacy mode"),
    ],
)
def test_a_server_that_cannot_be_told_to_boot_the_cd_is_at_fault_and_is_recorded(rack, check, tmp_path, system, cause):
    check(rack.server(), "--record", tmp_path / "first")
    replay = Replay(*recordings_in(tmp_path / "first"))
    replay.page(replay.systems()[0]).update(system)
    replay.page("/redfish/v1/Managers")["Oem"] = "x" * 5 * 2**20  # more than Temper reads
    with serving(replay.handler()) as url:
        found = bmc_check.check(bmc_check.Subject(Access(url, b"user", b"password", None, True)), tmp_path / "second")
    (fault,) = (one for one in found if one.verdict != "ok")
    assert (fault.name, cause in fault.message, found[-1].name) == ("Boot override", True, "Recording")


def test_what_a_vendor_puts_under_names_of_its_own_is_taken_out_too():
    system = {
        "@odata.id": "https://bmc.example.com/redfish/v1/Systems/WZP21330G5B?user=admin",
        "Id": "WZP21330G5B",
        "Model": "C240 CN7016",
        "Oem": {"Acme": {"BoardSerialNumber": "CN7016", "Owner": "ops@example.com", "Code": 4711, "Up": True}},
        "UefiTargetBootSourceOverride@Redfish.AllowableValues": ["IPv4(192.0.2.5)"],
        "ResetType@Redfish.AllowableValues": ["On"],
        "Links": {"Nic": {"@odata.id": "/redfish/v1/Nics/00005E005307"}},
    }
    ((path, page),) = anonymous({"/redfish/v1/Systems/WZP21330G5B": system}).items()
    assert (path, page["@odata.id"], page["Id"]) == ("/redfish/v1/Systems/hidden1", path, "hidden1")
    assert page["Oem"] == {"Acme": {"BoardSerialNumber": "", "Owner": "", "Code": 0, "Up": True}}
    assert [value for name, value in page.items() if "Allowable" in name] == [[""], ["On"]]
    assert (page["Model"], page["Links"]["Nic"]["@odata.id"]) == ("C240 hidden2", "/redfish/v1/Nics/hidden3")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("192.0.2.7", "--username"),
        ("192.0.2.7 -u root", "--password-file"),
        ("192.0.2.7 -u ad\udcffmin", "UTF-8"),
        ("https://root:calvin@192.0.2.7 -u root", "no user or password"),
        ("redfish-virtualmedia://192.0.2.7 -u root", "https://"),
        ("r1-u07 --insecure-skip-verify", "add --username"),
        ("192.0.2.7 -u root --ca-file /dev/null", "no certificate"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_sent(arguments, words):
    done = in_process("host", "check", *arguments.split(), env={})
    assert_one_line_error(done, words)
    assert "calvin" not in done.stderr
