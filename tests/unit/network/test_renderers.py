"""Every layout of a network, as cloud-init's own `net-convert` renders it for each kind of system."""

import json
import re
from ipaddress import ip_network

import pytest
import yaml

from temper.api.subnet import Subnet
from temper.rules.network.addresses import Assignment
from temper.rules.network.network_config import network_config
from tests import cloud_init
from tests.unit.builders import class_spec, host

NEW = cloud_init.SUITES[-1]
RENDERERS = {"eni": "debian", "netplan": "ubuntu", "network-manager": "rhel", "networkd": "arch", "sysconfig": "rhel"}
BOOT = "00:00:5e:00:53:00"
NICS = {name: {"mac": f"00:00:5e:00:53:1{n}"} for n, name in enumerate(("left", "right", "enp129s0f0np0"))}
V4 = {"cidr": "198.51.100.0/24", "gateway": "198.51.100.1", "nameservers": ["198.51.100.2"]}
V6 = {"cidr": "2001:db8::/64", "gateway": "2001:db8::1"}
OTHER = {"cidr": "192.0.2.0/24", "routes": [{"to": "198.18.0.0/15", "via": "192.0.2.1"}]}


def address_in(cidr):
    network = ip_network(cidr)
    return network[min(9, network.num_addresses - 1)]


def layout(*networks, bond="bond0", boot=BOOT, nics=NICS):
    """Each network is its interface and its Subnets."""
    bonded = any(interface == bond for interface, *_ in networks) or boot != BOOT
    wanted = class_spec(
        interfaces=[{"name": bond, "bond": {"mode": "802.3ad", "members": ["left", "right"]}}] * bonded,
        networks=[
            {"network": f"net-{n}", "interface": interface, "defaultRoute": "gateway" in subnets[0]}
            for n, (interface, *subnets) in enumerate(networks)
        ],
    )
    assignments = [
        Assignment(Subnet(metadata={"name": "s"}, spec={"network": f"net-{n}", **spec}), address_in(spec["cidr"]))
        for n, (_, *subnets) in enumerate(networks)
        for spec in subnets
    ]
    return network_config(host(bootMAC=boot, nics=nics), wanted, assignments)


LAYOUTS = {
    "dhcp": layout(),
    "plain": layout((None, V4)),
    "vlan-on-boot": layout((None, V4 | {"vlan": 30})),
    "vlans-beside-untagged": layout((None, V4 | {"vlan": 4094, "mtu": 9000}), (None, OTHER), (None, V6 | {"vlan": 2})),
    "vlan-on-boot-that-has-a-name": layout((None, V4 | {"vlan": 30}), ("own", OTHER), nics={"own": {"mac": BOOT}}),
    "vlan-beside-a-nic-named-boot": layout((None, V4 | {"vlan": 300}), ("boot", OTHER), nics={"boot": NICS["left"]}),
    "vlan-on-a-long-name": layout(("enp129s0f0np0", V4 | {"vlan": 30}), ("enp129s0f0np0", OTHER | {"vlan": 4})),
    "bond": layout(("bond0", V4 | {"mtu": 9000})),
    "vlan-on-bond": layout(("bond0", V4 | {"vlan": 30, "mtu": 9000}), ("bond0", OTHER)),
    "vlan-on-a-long-bond": layout(("bond-to-spines", V4 | {"vlan": 30}), bond="bond-to-spines"),
    "vlan-on-bonded-boot": layout((None, V4 | {"vlan": 30}), boot=NICS["left"]["mac"]),
    "dual-stack": layout((None, V4, V6)),
    "two-default-routes": layout(("left", V4), ("right", V6)),
    "on-link": layout((None, {"cidr": "198.51.100.10/32", "gateway": "203.0.113.1"})),
}

CONVERT = """
import json, sys
from pathlib import Path
from cloudinit import util
from cloudinit.cmd.devel import net_convert

util.chownbyname = lambda *_: None  # this computer need not have networkd's user
for file in Path(sys.argv[1]).glob("*.json"):
    for renderer, distro in json.loads(sys.argv[2]).items():
        folder = f"{file.with_suffix('')}/{renderer}"
        words = ["-p", str(file), "-k", "yaml", "-d", folder, "-D", distro, "-O", renderer]
        net_convert.handle_args("net-convert", net_convert.get_parser().parse_args(words))
"""
VALIDATE = """
import json, sys
from jsonschema import Draft7Validator
from cloudinit.config import schema

validator = Draft7Validator(schema.get_schema(schema.SchemaType.NETWORK_CONFIG_V2))
for name, layout in json.loads(sys.argv[1]).items():
    for error in validator.iter_errors({"network": layout}):
        print(name)
"""


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    """The text of each file, by its name."""
    folders = {suite: tmp_path_factory.mktemp(suite) for suite in cloud_init.SUITES}
    for suite, folder in folders.items():
        for name, config in LAYOUTS.items():
            (folder / f"{name}.json").write_text(json.dumps(config))
        cloud_init.run(suite, CONVERT, str(folder), json.dumps(RENDERERS))

    def files(suite, name, renderer):
        found = (file for file in (folders[suite] / name / renderer).rglob("*") if file.is_file())
        return {file.name: file.read_text() for file in found}

    return files


def cases(*layouts):
    return [(suite, name, renderer) for name in layouts for suite in cloud_init.SUITES for renderer in RENDERERS]


def devices(name):
    return {
        key: device for part in ("ethernets", "bonds", "vlans") for key, device in LAYOUTS[name].get(part, {}).items()
    }


def test_every_address_and_router_is_rendered(rendered):
    for suite, name, renderer in cases(*LAYOUTS):
        text = "\n".join(rendered(suite, name, renderer).values())
        for device in devices(name).values():
            routers = [route["via"] for route in device.get("routes", [])]
            for address in [*(cidr.partition("/")[0] for cidr in device.get("addresses", [])), *routers]:
                assert re.search(rf"{re.escape(address)}\b", text), (suite, name, renderer, address)


def link_of(vlan, files, renderer):
    """The name of the device that the system would make this VLAN on."""
    if renderer == "eni":
        (text,) = (text for text in files.values() if "iface lo" in text)
        link = re.search(rf"iface {re.escape(vlan)} .*?vlan-raw-device (\S+)", text, re.DOTALL)[1]
        assert vlan.partition(".")[0] == link, "ifupdown goes by the name"
        return link
    if renderer == "sysconfig":
        return re.search(r"PHYSDEV=(\S+)", files[f"ifcfg-{vlan}"])[1]
    if renderer == "netplan":
        return yaml.safe_load(files["50-cloud-init.yaml"])["network"]["vlans"][vlan]["link"]
    parent = re.search(r"parent=(\S+)", files[f"cloud-init-{vlan}.nmconnection"])[1]
    (text,) = (text for text in files.values() if f"uuid={parent}" in text)
    return re.search(r"id=cloud-init (\S+)", text)[1]


def test_a_vlan_is_made_on_a_device_that_the_system_will_have(rendered):
    for suite, name, renderer in cases(*LAYOUTS):
        config, files = LAYOUTS[name], rendered(suite, name, renderer)
        # Without set-name, a NIC keeps the kernel's name, which nobody knows beforehand.
        names = {*config.get("bonds", {}), *(nic.get("set-name") for nic in config["ethernets"].values())}
        for vlan, settings in config.get("vlans", {}).items():
            assert len(vlan) <= 15
            if renderer == "networkd":  # which leaves it to the image to make the VLAN
                assert f"Name={settings['link']}\n" in files[f"10-cloud-init-{settings['link']}.network"]
            else:
                assert link_of(vlan, files, renderer) == settings["link"], (suite, name, renderer)
            assert settings["link"] in names, (suite, name, renderer)


@pytest.mark.parametrize("name", ["bond", "vlan-on-bond"])
def test_a_bond_keeps_its_mtu_and_watches_its_links(rendered, name):
    for suite in cloud_init.SUITES:
        ifcfg = rendered(suite, name, "sysconfig")["ifcfg-bond0"]
        assert ("MTU=9000" in ifcfg, "miimon=100" in ifcfg) == (True, True)
        (interfaces,) = (text for text in rendered(suite, name, "eni").values() if "iface lo" in text)
        stanza = interfaces.partition("iface bond0 ")[2].partition("\n\n")[0]
        assert ("mtu 9000" in stanza, "bond-miimon 100" in stanza) == (True, True)


@pytest.mark.parametrize("suite", cloud_init.SUITES)
def test_each_ip_version_has_a_way_out(rendered, suite):
    files = rendered(suite, "two-default-routes", "networkd")
    assert re.search(r"Destination=0.0.0.0/0\n+Gateway=198.51.100.1", files["10-cloud-init-left.network"])
    assert re.search(r"Destination=(::/0|2000::/3)\n+Gateway=2001:db8::1", files["10-cloud-init-right.network"])


@pytest.mark.parametrize("suite", cloud_init.SUITES)
def test_a_gateway_outside_the_subnet_is_reached_directly(rendered, suite):
    netplan = yaml.safe_load(rendered(suite, "on-link", "netplan")["50-cloud-init.yaml"])["network"]
    assert {"to": "0.0.0.0/0", "via": "203.0.113.1", "on-link": True} in netplan["ethernets"]["boot"]["routes"]
    for renderer, direct in {
        "networkd": "Destination=203.0.113.1/32\n+Gateway=0.0.0.0",
        "network-manager": "route1=203.0.113.1/32,0.0.0.0",
        "sysconfig": "ADDRESS0=203.0.113.1\nGATEWAY0=0.0.0.0",
    }.items():
        assert re.search(direct, "".join(rendered(suite, "on-link", renderer).values()))


def test_cloud_inits_schema_takes_every_layout():
    """But for the key on-link, which is netplan's. Where there is netplan, cloud-init has that check the network."""
    plain = json.dumps(LAYOUTS).replace(', "on-link": true', "")
    assert cloud_init.run(NEW, VALIDATE, plain) == ""
    assert cloud_init.run(NEW, VALIDATE, plain.replace('"100"', "100")), "the schema must be able to refuse"
