"""BMCs that answer as no working one would."""

import contextlib
import http.server
import itertools
import json
import time
from types import SimpleNamespace

import pytest

from temper.api.problems import Blocked
from temper.drivers.bmc import Access, BootDevice
from temper.drivers.bmc.redfish import Bmc, Sessions, wire
from tests.support import serving
from tests.unit.builders import UUID

SYSTEM = "/redfish/v1/Systems/1"

pytestmark = pytest.mark.usefixtures("brisk")


@contextlib.contextmanager
def connected(on_command, more_pages=None, **system):
    """Yields the client, and the commands that the BMC has received."""
    commands = []
    pages = {
        "/redfish/v1/": {},
        SYSTEM: {
            "UUID": UUID,
            "Boot": {"BootSourceOverrideTarget": "None"},
            "VirtualMedia": {"@odata.id": "/media"},
            "Actions": {"#ComputerSystem.Reset": {"target": "/reset"}},
        }
        | system,
        "/media": {"Members": [{"@odata.id": "/cd"}]},
        "/cd": {
            "MediaTypes": ["DVD"],
            "Inserted": True,
            "Actions": {f"#VirtualMedia.{name}Media": {"target": f"/{name}"} for name in ("Insert", "Eject")},
        },
    } | (more_pages or {})

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            page = pages[self.path]
            self.answer(*((page, {}) if isinstance(page, int) else (200, {"Id": "1", "Name": "x"} | page)))

        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            commands.append(self.path)
            if on_command:
                self.answer(*on_command)

        do_PATCH = do_POST

    with serving(Handler) as url:
        access = Access(url + SYSTEM, b"root", b"hunter2", None, verify=True)
        with contextlib.closing(Bmc(access, lambda text: text.replace("hunter2", "***"))) as bmc:
            bmc.connect()
            yield bmc, commands


def test_a_power_command_whose_answer_is_lost_is_not_sent_again():
    with connected(None) as (bmc, commands), pytest.raises(Blocked, match="unreachable"):
        bmc.power_off()
    assert commands == ["/reset"]


@pytest.mark.parametrize(("status", "says"), [(200, "did not eject"), (404, "HTTP 404"), (500, "HTTP 500")])
def test_an_eject_that_failed_is_not_taken_for_done(status, says):
    with connected((status, {})) as (bmc, commands), pytest.raises(Blocked, match=says):
        bmc.eject()
    assert commands == ["/Eject"]


@pytest.mark.parametrize(("code", "sent"), [("InternalError", 1), ("IDRAC.2.8.SYS518", 10)])
def test_a_refused_power_command_is_sent_again_only_if_the_bmc_says_not_yet(code, sent):
    with connected((500, {"error": {"code": code}})) as (bmc, commands), pytest.raises(Blocked, match="HTTP 500"):
        bmc.power_on()
    assert len(commands) == sent


def test_a_bmc_that_cannot_force_power_off_is_refused():
    reset = {"target": "/reset", "ResetType@Redfish.AllowableValues": ["ForceOn", "GracefulShutdown"]}
    with (
        connected(None, Actions={"#ComputerSystem.Reset": reset}) as (bmc, _),
        pytest.raises(Blocked, match="does not offer the reset type ForceOff"),
    ):
        bmc.check_fitness(BootDevice.CD)


@pytest.mark.parametrize("reverted", [{"Target": "None"}, {"Enabled": "Disabled"}, {"Mode": "Legacy"}])
def test_a_boot_override_that_did_not_stick_is_noticed(reverted):
    shown = {"Target": "Cd", "Enabled": "Once", "Mode": "UEFI"} | reverted
    boot = {f"BootSourceOverride{name}": value for name, value in shown.items()}
    with connected((200, {}), Boot=boot) as (bmc, _), pytest.raises(Blocked, match="does not show it"):
        bmc.boot_once_from(BootDevice.CD)


def test_an_error_that_quotes_the_password_is_redacted():
    refusal = (400, {"error": {"message": "no rights for root:hunter2"}})
    with connected(refusal) as (bmc, _), pytest.raises(Blocked, match=r"HTTP 400, no rights for root:\*\*\*"):
        bmc.power_on()


def test_a_link_to_another_host_is_not_followed():
    with (
        serving(http.server.BaseHTTPRequestHandler) as elsewhere,
        connected((200, {}), VirtualMedia={"@odata.id": f"{elsewhere}/media"}) as (bmc, _),
        pytest.raises(Blocked, match="links to another host"),
    ):
        bmc.eject()


def test_a_server_with_no_identity_and_no_power_state_is_not_guessed_at():
    with connected(None, UUID="0" * 32, PowerState="Sleeping") as (bmc, _):
        assert bmc.power == "Unknown"
        with pytest.raises(Blocked, match="no UUID"):
            bmc.hardware()


@pytest.mark.parametrize(("offered", "sent"), [("GracefulShutdown", ["/reset"]), ("ForceOff", [])])
def test_a_graceful_shutdown_is_asked_for_only_if_the_bmc_offers_it(offered, sent):
    reset = {"target": "/reset", "ResetType@Redfish.AllowableValues": ["On", offered]}
    with connected((200, {}), Actions={"#ComputerSystem.Reset": reset}) as (bmc, commands):
        assert bmc.shut_down() == bool(sent)
    assert commands == sent


def answering(respond):
    """A BMC with no sessions, whose system is whatever `respond` writes."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def reply(self, status, body=b"{}", **headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            with contextlib.suppress(ConnectionError):
                self.reply(200) if self.path == "/redfish/v1/" else respond(self)

    return serving(Handler)


def power_at(url, sessions=None):
    with contextlib.closing(Bmc(Access(url + SYSTEM, b"root", b"hunter2", None, verify=True), str, sessions)) as bmc:
        bmc.connect()
        return bmc.power


def test_a_redirect_within_the_bmc_is_followed_and_remembered():
    asked, sessions = [], Sessions()

    def respond(request):
        asked.append(request.path)
        request.reply(308, Location=f"{SYSTEM}/") if request.path == SYSTEM else request.reply(
            200, b'{"PowerState": "On"}'
        )

    with answering(respond) as url:
        assert power_at(url, sessions) == power_at(url, sessions) == "On"
    assert asked == [SYSTEM, f"{SYSTEM}/", f"{SYSTEM}/"]


def test_a_redirect_to_another_host_is_not_followed():
    reached = []
    with (
        answering(reached.append) as elsewhere,
        answering(lambda request: request.reply(307, Location=elsewhere + SYSTEM)) as url,
        pytest.raises(Blocked, match=f"links to another host, {elsewhere}"),
    ):
        power_at(url)
    assert reached == []


def without_end(piece):
    def respond(request):
        request.reply(200)
        while True:
            request.wfile.write(piece)
            time.sleep(0.005)

    return respond


@pytest.mark.parametrize(
    ("respond", "says"),
    [
        (without_end(b" " * 2**20), "longer than 4 MiB"),
        (without_end(b" "), "does not end"),
        (lambda request: request.reply(302, Location=SYSTEM), "redirects without end"),
        (lambda request: request.reply(200, b"<html>"), "not JSON"),
        (lambda request: request.reply(200, b"[1]"), "not the Redfish"),
        (lambda request: request.reply(400, b'{"error": "no"}'), "failed"),
    ],
)
def test_an_answer_that_is_no_use_ends_in_a_reason(respond, says, monkeypatch):
    if says == "does not end":  # each piece takes a second
        monkeypatch.setattr(wire, "time", SimpleNamespace(monotonic=itertools.count().__next__))
    with answering(respond) as url, pytest.raises(Blocked, match=says):
        power_at(url)


ARM, GPU = {"ProcessorType": "CPU", "InstructionSet": "ARM-A64"}, {"ProcessorType": "GPU", "InstructionSet": "x86"}


@pytest.mark.parametrize(
    ("processors", "architecture"),
    [
        ({"1": {"InstructionSet": "x86-64"}}, "amd64"),
        ({"1": {"ProcessorArchitecture": "ARM", "InstructionSet": None}}, "arm64"),
        ({f"GPU{number}": GPU for number in range(8)} | {"CPU0": ARM}, "arm64"),
        ({"1": 404, "2": {"InstructionSet": "x86", "Status": {"State": "Absent"}}, "3": ARM}, "arm64"),
        ({"1": GPU, "2": GPU, "3": GPU, "4": ARM}, None),  # no more than three are read
        ({"1": {"ProcessorArchitecture": "Power"}}, None),
        ({"1": {"InstructionSet": [{"Member": "x86-64"}]}}, None),
        ({"1": 500}, None),
        ({}, None),
    ],
)
def test_the_architecture_is_the_first_cpu_s_and_a_bmc_need_not_tell_it(processors, architecture):
    pages = {f"/p/{name}": page for name, page in processors.items()}
    pages["/p"] = {"Members": [{"@odata.id": path} for path in pages]}
    with connected(None, pages, Processors={"@odata.id": "/p"}) as (bmc, _):
        assert bmc.hardware().architecture == architecture


def test_a_grace_server_is_known_for_arm_by_its_summary():
    with connected(None, ProcessorSummary={"Count": 2, "Model": "ARMv9"}) as (bmc, _):
        assert bmc.hardware().architecture == "arm64"
