"""The real dnsmasq and Kea, in network namespaces, give each kind of client its file from the printed lines."""

import contextlib
import json
import subprocess
import sys
import uuid

import pytest

from tests.site_dhcp import GATEWAY, command_of
from tests.support import ROOT

PLAIN, SIGNED, ARM = "00:00:5e:00:53:01", "00:00:5e:00:53:02", "00:00:5e:00:53:03"
BIOS, X64, X64_MISPRINTED, ARM64, X64_HTTP, ARM64_HTTP, IA32 = 0, 7, 9, 11, 16, 19, 6
SCRIPT = f"http://{GATEWAY}:8081/boot.ipxe"
for_both = pytest.mark.parametrize("server", ["dnsmasq", "kea"])

WITHOUT_SECURE_BOOT = {
    (BIOS, ""): "undionly.kpxe",
    (BIOS, "iPXE"): SCRIPT,
    (X64, ""): "snponly.efi",
    (X64, "iPXE"): SCRIPT,
    (X64_MISPRINTED, ""): "snponly.efi",
    (X64_MISPRINTED, "iPXE"): SCRIPT,
    (X64_HTTP, ""): f"http://{GATEWAY}:8081/snponly.efi",
    (ARM64, ""): "",
    (ARM64_HTTP, ""): "",
    (IA32, ""): "",
    (None, ""): "",  # an installed system
}
UNDER_SECURE_BOOT = {(client, ""): "00-00-5e-00-53-02/none/amd64/shimx64.efi" for client in (X64, X64_MISPRINTED)}
UNDER_SECURE_BOOT |= {(X64_HTTP, ""): "", (None, ""): ""}
ON_ARM = {(ARM64, ""): "00-00-5e-00-53-03/none/arm64/shimaa64.efi", (ARM64_HTTP, ""): "", (None, ""): ""}


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@pytest.fixture
def ask(tmp_path, server):
    site, rack = (f"temper-{uuid.uuid4().hex[:8]}" for _ in range(2))

    def ask(options, clients):
        command = command_of(server, tmp_path, "--port", "8081", *options, interface="eth0")
        with subprocess.Popen(["ip", "netns", "exec", site, *command]) as running:
            try:
                client = [sys.executable, "-m", "tests.peers.dhcp_client", "eth0", json.dumps(clients)]
                return json.loads(subprocess.check_output(["ip", "netns", "exec", rack, *client], cwd=ROOT))
            finally:
                running.terminate()

    with contextlib.ExitStack() as cleanup:
        for namespace in (site, rack):
            ip(f"netns add {namespace}")
            cleanup.callback(ip, f"netns delete {namespace}")
        ip(f"-n {site} link add eth0 type veth peer name eth0 netns {rack}")
        for namespace, address in ((site, "192.0.2.1/24"), (rack, "192.0.2.3/24")):
            ip(f"-n {namespace} address add {address} dev eth0")
            ip(f"-n {namespace} link set eth0 up")
        yield ask


@for_both
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], {PLAIN: WITHOUT_SECURE_BOOT}),
        (
            [
                f"--secure-boot-mac={SIGNED}",
                f"--arm-mac={ARM}",
                *(f"--secure-boot-mac=02000000{n:04x}" for n in range(1000)),
            ],
            {PLAIN: WITHOUT_SECURE_BOOT, SIGNED: UNDER_SECURE_BOOT, ARM: ON_ARM},
        ),
    ],
)
def test_each_kind_of_client_gets_its_file(ask, options, expected):
    wanted = {(mac, *client): file for mac, files in expected.items() for client, file in files.items()}
    told = dict(zip(wanted, ask(options, list(wanted)), strict=True))
    assert {client: file for client, (file, _, _) in told.items()} == wanted
    for (_, client_type, _), (file, next_server, vendor) in told.items():
        assert (next_server == GATEWAY) == bool(file)
        assert vendor == ("HTTPClient" if file and client_type == X64_HTTP else "")


@for_both
def test_beside_the_proxy_the_site_names_the_gateway_and_no_file(ask):
    told = ask(["--next-server-only"], [(PLAIN, client, "") for client in (BIOS, X64, ARM64)])
    assert told == [["", GATEWAY, ""]] * 3
