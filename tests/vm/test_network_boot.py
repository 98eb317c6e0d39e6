"""Real firmware boots from the gateway, beside the site's own DHCP server, under a BMC that others wrote."""

import contextlib
import functools
import re

import pytest
from rich.console import Console

from temper.lab.folder import Folder
from temper.lab.lab import Lab
from temper.lab.parts import parts_of
from temper.lab.vm import artifacts, qemu
from tests import ipmi_sim
from tests.lab.world import World, condition, resource, secret
from tests.support import eventually, in_process
from tests.vm import site

pytestmark = pytest.mark.timeout(3600)

at_length = functools.partial(eventually, patience=1200, every=2)
SMM = ("-machine", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on")
NO_IPV6 = ("-fw_cfg", "name=opt/org.tianocore/IPv6PXESupport,string=no")
NO_PXE = (*NO_IPV6, "-fw_cfg", "name=opt/org.tianocore/IPv4PXESupport,string=no")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    artifacts.fetch(Console())  # while Debian's mirror is in reach
    artifacts.boot_iso(Console(), "arm64")
    with site.own_network():
        lab = Lab(Folder(tmp_path_factory.mktemp("lab")))
        lab.up(Console(), servers=1, vm=True)
        try:
            yield lab
        finally:
            lab.down()


@pytest.fixture
def world(lab, tmp_path):
    return World(lab, f"t{abs(hash(tmp_path))}", [])


def start_gateway(lab, mode):
    """On the bridge too, and with the ports that firmware knows."""
    lab.stop("gateway")
    part = parts_of(lab.folder)["gateway"]
    part.processes[0].command += [
        *("--listen-host=0.0.0.0", f"--network-boot={mode}", f"--network-boot-address={site.GATEWAY}"),
        f"--boot-iso-arm64={artifacts.boot_iso(Console(), 'arm64')}",
    ]
    part.launch()
    part.wait()


def dhcp_lines(*flags):
    done = in_process("network-boot", "dhcp-config", "dnsmasq", "--address", site.GATEWAY, *flags, env={})
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextlib.contextmanager
def registered(world, folder, firmware, disk_mib, hardware=(), serial_port=None, **spec):
    with site.Server(folder, firmware, disk_mib, hardware, serial_port) as server:
        bmc = {"address": server.bmc.address, "credentialsSecret": {"name": "bmc"}}
        world.apply(secret("bmc", username=ipmi_sim.USERNAME, password=ipmi_sim.PASSWORD))
        world.apply(resource("Host", "server", bmc=bmc, bootMAC=server.mac, **spec))
        world.until("Host", "server", state="Available", bootMethod="Network")
        try:
            yield server
        finally:
            print(*(server.console(boot)[-4000:] for boot in range(len(server.consoles))), sep="\n--- next boot\n")
            world.clear_away()


@pytest.mark.parametrize(
    ("firmware", "mode"), [(qemu.SEABIOS, "Legacy"), (qemu.FIRMWARE, "UEFI")], ids=["bios", "uefi"]
)
def test_a_server_goes_from_off_to_running_in_two_boots_and_after_a_reset_comes_up_from_its_disk(
    world, tmp_path, firmware, mode
):
    start_gateway(world.lab, "proxy")
    with (
        site.dnsmasq(tmp_path) as leases,
        registered(world, tmp_path, firmware, 4096, NO_IPV6, boot={"mode": mode}) as server,
    ):
        world.apply(secret("quick", value="#cloud-config\nssh_genkeytypes: [ed25519]\n"))
        world.add_class(kubernetes=None, networks=None, userDataSecret={"name": "quick"}, health={"joinTimeout": "45m"})
        machine = world.add_machine()
        at_length(lambda: world.get("MetalMachine", machine)["status"]["phase"] in ("Running", "Failed"))
        assert world.get("MetalMachine", machine)["status"]["phase"] == "Running"
        assert server.bmc.commands == ["boot pxe", "power 1", "power 0", "boot default", "power 1"]
        assert "user class: iPXE" in leases.read_text()
        assert "DHCPACK(eth0) 10.0.2.1" in leases.read_text()

        asked = leases.read_text().count("PXEClient")
        server.press("power 0", "power 1")
        at_length(lambda: f"{machine} login:" in server.console(2))
        assert leases.read_text().count("PXEClient") > asked  # so the network did come first
        assert "temper: " not in server.console(2)


def erase(world, server):
    """Only the agent can do that."""
    with server.disk.open("r+b") as disk:
        disk.write(b"old data" * 1000)
    before = len(server.bmc.commands)
    world.decide("erase", "server")
    at_length(lambda: world.get("Record", "host.server")["spec"].get("last"))
    assert "Every local disk was erased" in condition(world.until("Host", "server", state="Available"))["message"]
    assert not server.disk.read_bytes().strip(b"\0")
    assert server.bmc.commands[before:] == ["boot pxe", "power 1", "power 0"]


def test_under_secure_boot_it_reaches_the_agent_by_the_signed_chain(world, tmp_path):
    start_gateway(world.lab, "proxy")
    with (
        site.dnsmasq(tmp_path, f"dhcp-boot=,,{site.GATEWAY}"),
        registered(world, tmp_path, site.SECURE, 64, SMM, boot={"mode": "UEFISecureBoot"}) as server,
    ):
        erase(world, server)
        assert "UEFI Secure Boot is enabled" in server.console()


def test_by_http_boot_it_reaches_the_agent(world, tmp_path):
    start_gateway(world.lab, "proxy")
    with site.dnsmasq(tmp_path), registered(world, tmp_path, qemu.FIRMWARE, 64, NO_PXE) as server:
        erase(world, server)
        assert "Start HTTP Boot over IPv4" in server.console()
        assert "Start PXE" not in server.console()


def test_an_arm_server_reaches_the_agent_which_tells_its_architecture(world, tmp_path):
    start_gateway(world.lab, "proxy")
    with (
        site.dnsmasq(tmp_path, f"dhcp-boot=,,{site.GATEWAY}"),
        registered(world, tmp_path, qemu.ARM_FIRMWARE, 64) as server,
    ):
        erase(world, server)
        assert world.get("Host", "server")["status"]["hardware"]["architecture"] == "arm64"


@pytest.mark.parametrize("secure", [False, True], ids=["ipxe", "signed"])
def test_with_no_proxy_a_server_that_is_not_wanted_goes_on_to_its_disk_and_one_that_is_reaches_the_agent(
    world, tmp_path, secure
):
    start_gateway(world.lab, "files")
    firmware, mode = (site.SECURE, "UEFISecureBoot") if secure else (qemu.FIRMWARE, "UEFI")
    with (
        registered(world, tmp_path, firmware, 64, NO_IPV6 + SMM * secure, boot={"mode": mode}) as server,
        site.dnsmasq(tmp_path, dhcp_lines(*["--secure-boot-mac", server.mac] * secure)),
    ):
        server.press("power 1")
        at_length(lambda: re.search(r"NBP filename.*failed to load [^\n]*Misc Device", server.console(), re.DOTALL))
        server.press("power 0")
        erase(world, server)
