"""`temper network-boot dhcp-config`. tests/peers/test_site_dhcp.py asks the running servers for each client's file."""

import os
import re
import shutil
import subprocess

import pytest

from temper.runtime.settings import GatewaySettings
from tests.site_dhcp import GATEWAY, command_of, printed
from tests.support import assert_one_line_error, in_process

MACS = ["--secure-boot-mac", "00-00-5E-00-53-01", "--arm-mac", "0000.5e00.5302"]


@pytest.mark.parametrize("options", [[], MACS, ["--next-server-only"]])
@pytest.mark.skipif(not shutil.which("dnsmasq") and not os.environ.get("CI"), reason="needs dnsmasq")
def test_dnsmasq_accepts_the_lines(tmp_path, options):
    done = subprocess.run([*command_of("dnsmasq", tmp_path, *options), "--test"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_default_port_is_the_gateways():
    assert f"http://{GATEWAY}:{GatewaySettings.model_fields['network_boot_port'].default}/" in printed("dnsmasq")


def test_only_the_given_macs_get_a_shim_and_by_a_path_that_names_them():
    assert re.findall(r"[^,]*shim[^,]*", printed("dnsmasq", *MACS)) == [
        "00-00-5e-00-53-01/none/amd64/shimx64.efi",
        "00-00-5e-00-53-02/none/arm64/shimaa64.efi",
    ]
    assert "shim" not in printed("dnsmasq")


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["isc", "--address", GATEWAY], "dnsmasq"),
        (["kea"], "--address"),
        (["kea", "--address", "gateway.example.com"], "IPv4"),
        (["kea", "--address", "2001:db8::2"], "IPv4"),
        (["kea", "--address", "0.0.0.0"], "reach the gateway"),
        (["kea", "--address", GATEWAY, "--port", "0"], "--port"),
        (["dnsmasq", "--address", GATEWAY, "--secure-boot-mac", "00:00:5e:00:53:01\nport=53"], "MAC"),
        (["dnsmasq", "--address", GATEWAY, *MACS, "--next-server-only"], "takes no MACs"),
    ],
)
def test_bad_input_gets_one_line_and_no_configuration(arguments, says):
    done = in_process("network-boot", "dhcp-config", *arguments, env={})
    assert_one_line_error(done, says)
    assert done.stdout == ""
