"""Servers that have only IPMI, a BIOS or Arm processors, as each source describes them."""

import json

import pytest

from tests.unit.importers.test_import_whole import one_row
from tests.unit.importing import by_command, imported, saved

MAC = "00:00:5e:00:53:01"


def bare_metal_host(tmp_path, address="ipmi://192.0.2.1", status=None, **spec):
    bmc = {"address": address, "credentialsName": "login", "disableCertificateVerification": True}
    host = {"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": "a"}, "status": status}
    return imported(saved(tmp_path, "a.json", json.dumps(host | {"spec": {"bmc": bmc, "bootMACAddress": MAC} | spec})))


def hardware(tmp_path, connection=None, dhcp=({},), **options):
    interfaces = [{"dhcp": {"mac": f"00:00:5e:00:53:0{number}"} | more} for number, more in enumerate(dhcp, 1)]
    connection = {"host": "192.0.2.1", "port": 623, "insecureTLS": True} | (connection or {})
    objects = [
        ("tinkerbell.org/v1alpha1", "Hardware", {"bmcRef": {"name": "a"}, "interfaces": interfaces}),
        ("bmc.tinkerbell.org/v1alpha1", "Machine", {"connection": connection}),
    ]
    listed = [{"apiVersion": api, "kind": kind, "metadata": {"name": "a"}, "spec": spec} for api, kind, spec in objects]
    return imported(saved(tmp_path, "a.json", json.dumps(listed)), **options)


@pytest.mark.parametrize(
    ("address", "url"),
    [
        ("192.0.2.1", "ipmi://192.0.2.1"),
        ("192.0.2.1:623", "ipmi://192.0.2.1"),
        ("192.0.2.1:6233", "ipmi://192.0.2.1:6233"),
        ("BMC.example.com", "ipmi://bmc.example.com"),
        ("[2001:db8::623]", "ipmi://[2001:db8::623]"),
        ("[2001:db8::1]:6233", "ipmi://[2001:db8::1]:6233"),
        ("ipmi:192.0.2.1", "ipmi://192.0.2.1"),
        ("ipmi://192.0.2.1:6230?privilegelevel=ADMINISTRATOR", "ipmi://192.0.2.1:6230"),
        ("libvirt://192.0.2.1:6233/?abc=def", "ipmi://192.0.2.1:6233"),
    ],
)
def test_each_form_of_metal3s_ipmi_address_is_read(tmp_path, address, url):
    printed = bare_metal_host(tmp_path, address)
    assert printed.spec("Host", "a") == {
        "bmc": {"address": url, "credentialsSecret": {"name": "login"}},
        "bootMAC": MAC,
    }
    assert not printed.said("dropped")


def test_a_lower_privilege_level_is_reported(tmp_path):
    assert bare_metal_host(tmp_path, "ipmi://192.0.2.1?privilegelevel=OPERATOR").said("dropped", "privilegelevel")


def test_a_login_in_an_address_is_refused_and_not_quoted(tmp_path):
    printed = bare_metal_host(tmp_path, "ipmi://root:acorn@192.0.2.1")
    assert printed.said("error", "user or password")
    assert "acorn" not in "".join(printed.lines)


@pytest.mark.parametrize(
    ("scheme", "by_network"),
    [("redfish", True), ("idrac-redfish+https", True), ("redfish-uefihttp", True), ("redfish-virtualmedia", False)],
)
def test_a_redfish_host_that_metal3_boots_from_the_network_is_left_to_choose_and_says_so(tmp_path, scheme, by_network):
    printed = bare_metal_host(tmp_path, f"{scheme}://192.0.2.1/redfish/v1/Systems/1")
    assert "boot" not in printed.spec("Host", "a")
    assert bool(printed.said("note", "network boot")) == by_network


@pytest.mark.parametrize(
    ("given", "mode"), [("legacy", "Legacy"), ("UEFISecureBoot", "UEFISecureBoot"), ("UEFI", None)]
)
def test_metal3s_boot_mode_is_kept(tmp_path, given, mode):
    assert bare_metal_host(tmp_path, bootMode=given).spec("Host", "a").get("boot", {}).get("mode") == mode


def test_what_metal3s_inspection_found_fills_the_gaps_of_the_spec(tmp_path):
    nics = [{"name": "eno1", "mac": "00:00:5e:00:53:09"}, *[{"name": "eno2", "mac": MAC, "pxe": True}] * 2]
    status = {"hardware": {"cpu": {"arch": "aarch64"}, "nics": nics}}
    spec = bare_metal_host(tmp_path, status=status, bootMACAddress=None).spec("Host", "a")
    assert (spec["architecture"], spec["bootMAC"]) == ("arm64", MAC)
    assert bare_metal_host(tmp_path, status=status, architecture="x86_64").spec("Host", "a")["architecture"] == "amd64"
    assert bare_metal_host(tmp_path, bootMACAddress=None).said("note", "Give the Host a bootMAC")


@pytest.mark.parametrize("spelling", ["arm64", "ARM 64", "aarch64", "amd64", "x86_64", "x64"])
def test_no_spelling_of_a_known_architecture_is_taken_for_another(tmp_path, spelling):
    assert one_row(tmp_path, arch=spelling).spec("Host", "a")["architecture"] == (
        "arm64" if "r" in spelling.lower() else "amd64"
    )


def test_a_server_with_other_processors_is_skipped(tmp_path):
    for printed in (
        bare_metal_host(tmp_path, architecture="ppc64le"),
        bare_metal_host(tmp_path, status={"hardware": {"cpu": {"arch": "s390x"}}}),
        hardware(tmp_path, dhcp=[{"arch": "riscv64"}]),
        one_row(tmp_path, arch="POWER9"),
    ):
        assert printed.said("skipped", "neither amd64 nor arm64")
        assert not printed.objects
        assert not printed.said("dropped")


@pytest.mark.parametrize(
    ("options", "url"),
    [
        ({"ipmitool": {}}, "ipmi://192.0.2.1"),
        ({"ipmitool": {"port": 6230}}, "ipmi://192.0.2.1:6230"),
        ({"preferredOrder": ["IPMITool", "gofish"], "redfish": {"port": 443}}, "ipmi://192.0.2.1"),
        ({"preferredOrder": ["gofish", "ipmitool"]}, "https://192.0.2.1"),
        ({"ipmitool": {"port": 6230}, "redfish": {"port": 8443}}, "https://192.0.2.1:8443"),
        ({"intelAMT": {"port": 16992}, "ipmitool": {"port": 623}}, "ipmi://192.0.2.1"),
    ],
)
def test_tinkerbells_options_choose_the_protocol(tmp_path, options, url):
    printed = hardware(tmp_path, {"providerOptions": options})
    bmc = printed.spec("Host", "a")["bmc"]
    assert (bmc["address"], "insecureSkipVerify" in bmc) == (url, url.startswith("https"))
    assert not printed.said("note", "--bmc ipmi")
    assert not printed.said("dropped", "connection.port")


def test_where_tinkerbell_tries_every_protocol_a_person_can_choose(tmp_path):
    printed = hardware(tmp_path)
    assert printed.spec("Host", "a")["bmc"]["address"] == "https://192.0.2.1"
    assert printed.said("note", "--bmc ipmi")
    printed = hardware(tmp_path, {"port": 6230}, bmc_scheme="ipmi")
    assert printed.spec("Host", "a")["bmc"]["address"] == "ipmi://192.0.2.1"
    assert printed.said("dropped", "connection.port", "providerOptions")


@pytest.mark.parametrize(
    ("dhcp", "mode", "architecture", "in_doubt"),
    [
        ([{"uefi": False, "arch": "x86_64"}], "Legacy", "amd64", False),
        ([{"uefi": False}, {"uefi": True}], None, None, False),
        ([{"uefi": False, "arch": "aarch64"}], None, "arm64", False),
        ([{}], None, None, True),
    ],
)
def test_tinkerbells_interfaces_tell_the_mode_and_the_architecture(tmp_path, dhcp, mode, architecture, in_doubt):
    printed = hardware(tmp_path, dhcp=dhcp)
    spec = printed.spec("Host", "a")
    assert (spec.get("boot", {}).get("mode"), spec.get("architecture")) == (mode, architecture)
    assert bool(printed.said("note", "boot.mode")) == in_doubt
    assert not printed.said("dropped")


def test_interfaces_that_differ_in_architecture_are_refused(tmp_path):
    assert hardware(tmp_path, dhcp=[{"arch": "x86_64"}, {"arch": "aarch64"}]).said("error", "differ")


@pytest.mark.parametrize(
    ("cells", "url"),
    [
        ({"bmc_protocol": " IPMI "}, "ipmi://192.0.2.1"),
        ({"bmc_protocol": "lanplus", "bmc_port": "623"}, "ipmi://192.0.2.1"),
        ({"bmc_protocol": "ipmi", "bmc_port": "6230", "bmc_address": "2001:db8::1"}, "ipmi://[2001:db8::1]:6230"),
        ({"bmc_address": "IPMI://192.0.2.1:623/"}, "ipmi://192.0.2.1"),
        ({"bmc_address": "192.0.2.1:623"}, "ipmi://192.0.2.1"),
        ({"bmc_address": "2001:db8::623"}, "https://[2001:db8::623]"),
    ],
)
def test_a_rack_list_may_name_ipmi(tmp_path, cells, url):
    printed = one_row(tmp_path, mac=MAC, **cells)
    assert (printed.spec("Host", "a")["bmc"]["address"], printed.lines) == (url, [])


@pytest.mark.parametrize(
    ("cells", "level", "says"),
    [
        ({"bmc_ca_secret": "ca"}, "dropped", "no certificates"),
        ({"bmc_system": "1"}, "dropped", "Only Redfish"),
        ({"bmc_port": "443"}, "dropped", "port of Redfish"),
        ({"bmc_address": "192.0.2.1:6230", "bmc_port": "623"}, "error", "differs"),
        ({"bmc_address": "https://192.0.2.1"}, "error", "differs"),
        ({"bmc_address": "192.0.2.1/24"}, "error", "ipmi://HOST[:PORT]"),
        ({"boot_method": "Virtual Media"}, "error", "no virtual media"),
        ({"boot_mode": "dual"}, "error", "UEFI, UEFISecureBoot or Legacy"),
        ({"arch": "intel"}, "error", "amd64"),
    ],
)
def test_what_does_not_go_with_ipmi_is_reported(tmp_path, cells, level, says):
    assert one_row(tmp_path, bmc_protocol="ipmi", **cells).said(level, says)


def test_the_command_counts_the_hosts_that_need_network_boot(tmp_path):
    rows = ["a,192.0.2.1,BIOS,,x86-64", "b,https://192.0.2.2,Secure Boot,PXE,AArch64", "c,https://192.0.2.3,,,"]
    file = saved(tmp_path, "rack.csv", "\n".join(["name,IPMI IP,Boot Mode,Boot Method,Arch", *rows]))
    printed = by_command(str(file), "--bmc", "ipmi")
    a, b = printed.spec("Host", "a"), printed.spec("Host", "b")
    assert (a["bmc"]["address"], a["boot"], a["architecture"]) == ("ipmi://192.0.2.1", {"mode": "Legacy"}, "amd64")
    assert (b["boot"], b["architecture"]) == ({"method": "Network", "mode": "UEFISecureBoot"}, "arm64")
    assert printed.lines[-1].startswith("Booted from the network: 2 Hosts.")
    assert by_command(str(file)).lines[-1].startswith("Booted from the network: 1 Host.")
