"""The real client against each of the lab BMC's faults, judged by what the server then does."""

import asyncio
import http.server

import pytest

from temper.api.problems import Blocked
from temper.clients.gateway import Gateway
from temper.clients.tokens import Signer
from temper.drivers.bmc import BootDevice
from temper.lab.rack.quirks import QUIRKS
from temper.lab.rack.server import FAULTS
from tests.support import ROOT, eventually, serving
from tests.vendors import VENDORS

UNFIT = {
    "dell-old-firmware": "iDRAC firmware 5.10.50.00 .* Update",
    "no-media-licence": "no virtual CD drive",
    "supermicro-no-members": "no virtual CD drive",
    "nvidia-remote-media-off": "remote media is turned off",
    "media-without-https": "only by NFS, CIFS",
    "supermicro-media-403 no-basic": "lacks a licence",
}
STOPPED = {
    "refuses-the-url lenovo-console-slot": "The image's server does not answer",
    "refuses-the-url cisco-kvm-slot": "The image's server does not answer",
    "refuses-the-url cisco-insert-task": "task to insert the boot ISO failed: The image's server does not answer",
    "dell-boot-by-import dell-changes-pending": "changes pending.* job queue",
    "read-only-account": "takes the login, but forbids the request",
    "read-only-account no-basic": "takes the login, but forbids the request",
}
NEED_A_PERSON = {
    *(faults.split()[0] for faults in UNFIT),
    *("supermicro-plain-cd", "eject-fails", "insert-does-nothing", "refuses-the-url", "read-only-account"),
}
HANDLED = [
    *(name for name in QUIRKS if name not in NEED_A_PERSON),
    *("lenovo-recovery-screen", "short-sessions", "no-basic"),
    *("dell-boot-by-import dell-no-manufacturer", "dell-boot-by-import dell-job-running"),
]


@pytest.fixture(scope="module")
def iso():
    """A URL in the form of the gateway's ISO, which serves the text "agent"."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"agent")

    async def url_at(origin):
        async with Gateway(origin, None, Signer(b"key")) as gateway:
            return gateway.iso_url(gateway.agent_token("default", "host", "operation"))

    with serving(Handler) as origin:
        yield asyncio.run(url_at(origin))


def start(bmc, device):
    bmc.boot_once_from(device)
    bmc.power_on()
    assert bmc.read_power() == "On"


def stop(bmc, server):
    bmc.power_off()
    eventually(lambda: bmc.read_power() == "Off", every=0)
    assert server.power == "Off"


@pytest.mark.parametrize("faults", ["", *HANDLED, *VENDORS])
def test_a_server_boots_the_agent_and_then_its_disk(rack, iso, faults):
    server = rack.server(*VENDORS.get(faults, faults).split())
    with rack.visit(server) as bmc:
        bmc.check_fitness(BootDevice.CD)
        assert bmc.hardware().uuid == server.uuid
        for _ in range(2):  # as after an attempt that was cut short
            bmc.insert(iso)
            bmc.boot_once_from(BootDevice.CD)
        assert server.power == "Off"
        bmc.power_on()
        bmc.power_on()
        assert server.boot_mode == "UEFI"
        server.boot_entries = ["the agent's"]
        stop(bmc, server)
        bmc.eject()
        assert server.media is None
        start(bmc, BootDevice.DISK)
    assert (server.booted, server.boot_mode) == (["agent", "disk"], "UEFI")
    assert (server.counts["boots"], server.counts["failedLogins"], server.counts["sessions"]) == (2, 0, 0)


@pytest.mark.parametrize("fault", UNFIT)
def test_a_bmc_that_could_not_install_is_refused_without_a_command(rack, fault):
    server = rack.server(*fault.split())
    with rack.visit(server) as bmc, pytest.raises(Blocked, match=UNFIT[fault]) as refused:
        bmc.check_fitness(BootDevice.CD)
    assert refused.value.problem.reason == "BMCUnsupported"
    assert (server.counts["powerCommands"], server.boot_override) == (0, "None")


@pytest.mark.parametrize("faults", STOPPED)
def test_a_command_that_is_refused_is_told_with_its_true_cause(rack, iso, faults):
    def prepare_boot(bmc):
        bmc.insert(iso)
        bmc.boot_once_from(BootDevice.CD)

    with rack.visit(rack.server(*faults.split())) as bmc, pytest.raises(Blocked, match=STOPPED[faults]):
        prepare_boot(bmc)


@pytest.mark.parametrize(("target", "booted"), [(None, "disk"), ("Cd", "agent")])
def test_a_host_can_name_the_target_that_is_its_virtual_cd(rack, iso, target, booted):
    server = rack.server("supermicro-plain-cd")
    with rack.visit(server, cd_boot_target=target) as bmc:
        bmc.insert(iso)
        start(bmc, BootDevice.CD)
    assert server.booted == [booted]


def test_a_dell_shows_its_service_tag(rack):
    server = rack.server("dell-tag-in-sku")
    with rack.visit(server) as bmc:
        assert bmc.hardware().sku == f"LAB{server.number:04}" != bmc.hardware().serial


def test_a_dell_is_never_sent_a_boot_mode(rack):
    server = rack.server("dell-no-boot-mode")
    server.boot_mode = "Legacy"
    with rack.visit(server) as bmc:
        bmc.boot_once_from(BootDevice.DISK)
    assert server.boot_override == "Hdd"


def test_media_that_did_not_move_is_not_taken_for_moved(rack, iso):
    server = rack.server("insert-does-nothing", "eject-fails")
    with rack.visit(server) as bmc:
        with pytest.raises(Blocked, match="still empty"):
            bmc.insert(iso)
        rack.fault(server, "insert-does-nothing", present=False)
        bmc.insert(iso)
        with pytest.raises(Blocked, match="HTTP 500, The drive is stuck"):
            bmc.eject()


def test_a_power_command_whose_answer_is_lost_is_sent_once(rack):
    server = rack.server("loses-answers")
    with rack.visit(server) as bmc:
        with pytest.raises(Blocked, match="unreachable"):
            bmc.power_on()
        assert (bmc.read_power(), server.counts["powerCommands"]) == ("On", 1)


def test_a_shutdown_that_is_ignored_leaves_the_server_on(rack):
    server = rack.server("ignores-shutdown", "new-board")
    with rack.visit(server) as bmc:
        bmc.power_on()
        assert bmc.shut_down()
        assert (bmc.read_power(), server.counts["shutdowns"]) == ("On", 1)
        assert bmc.uuid == server.uuid != server.system_id


def test_a_shutdown_that_is_forbidden_counts_as_not_offered(rack):
    server = rack.server("read-only-account")
    rack.run(server.power_on())
    with rack.visit(server) as bmc:
        assert not bmc.shut_down()
        bmc.power_on()  # forbidden too, but there is nothing left to do


def test_the_manual_has_every_fault():
    manual = "".join((ROOT / "docs" / page).read_text() for page in ("bmc-quirks.md", "lab.md"))
    assert [name for name in FAULTS if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    "faults",
    ["", "lenovo-recovery-screen", *(name for name in HANDLED if "supermicro" in name and "no-boot-mode" not in name)],
)
def test_a_legacy_host_gets_both_boots_in_that_mode(rack, iso, faults):
    server = rack.server(*faults.split())
    with rack.visit(server, boot_mode="Legacy") as bmc:
        assert any("Temper will ask for Legacy" in doubt for doubt in bmc.doubts())
        bmc.insert(iso)
        start(bmc, BootDevice.CD)
        assert server.boot_mode == "Legacy"
        assert not any("mode" in doubt for doubt in bmc.doubts())
        stop(bmc, server)
        bmc.eject()
        server.boot_mode = "UEFI"
        start(bmc, BootDevice.DISK)
    assert (server.booted, server.boot_mode) == (["agent", "disk"], "Legacy")
