"""Reads what has been rendered as each system would, and compares that with the network that it was given."""

import configparser
import re

import yaml

from temper.drivers.firstboot import network_manager, networkd
from tests.networks import KERNEL_NAMES, devices_of

# Each reader returns the devices that are configured, and pairs of a device and one that it is built on.


def _netplan(files):
    config = yaml.safe_load(files["50-cloud-init.yaml"])["network"]
    return _layout(config)


def _eni(files):
    (text,) = (text for text in files.values() if "iface lo" in text)
    stanzas = re.findall(r"^iface (?!lo )(\S+) .*((?:\n    .*)*)", text, re.MULTILINE)
    stacked = set()
    for name, options in stanzas:
        stacked |= {(name, link) for link in re.findall(r"(?:vlan-raw-device|bridge_ports) (\S+)", options)}
        stacked |= {(bond, name) for bond in re.findall(r"bond-master (\S+)", options)}
        for link in re.findall(r"vlan-raw-device (\S+)", options):
            assert name.partition(".")[0] == link, "ifupdown goes by the name"
    return {name for name, _ in stanzas}, stacked


def _sysconfig(files):
    devices = [dict(re.findall(r"(\w+)=(.*)", text)) for name, text in files.items() if name.startswith("ifcfg-")]
    stacked = {(each["DEVICE"], each["PHYSDEV"]) for each in devices if "PHYSDEV" in each}
    stacked |= {(each[key], each["DEVICE"]) for each in devices for key in ("MASTER", "BRIDGE") if key in each}
    return {each["DEVICE"] for each in devices}, stacked


def _network_manager(files):
    keyfiles = {}
    for text in (text for name, text in files.items() if name.endswith(".nmconnection")):
        (keyfile := configparser.ConfigParser()).read_string(text)
        keyfiles[re.sub("^(cloud-init |temper-)", "", keyfile["connection"]["id"])] = keyfile
    names = {keyfile["connection"]["uuid"]: name for name, keyfile in keyfiles.items()}
    stacked = {(name, names[each["vlan"]["parent"]]) for name, each in keyfiles.items() if "vlan" in each}
    stacked |= {
        (names.get(master, master), name)
        for name, each in keyfiles.items()
        if (master := each["connection"].get("master"))
    }
    return set(keyfiles), stacked


def _networkd(files):
    """Up to 25.1 it configures every device, and makes none."""
    return set(re.findall(r"^Name=(\S+)", "\n".join(files.values()), re.MULTILINE)), None


READERS = {
    "netplan": _netplan,
    "eni": _eni,
    "sysconfig": _sysconfig,
    "network-manager": _network_manager,
    "networkd": _networkd,
}


def _layout(config):
    """By the names that the devices have in the system. Without set-name, a NIC keeps the kernel's."""
    devices = devices_of(config)
    names = {
        key: device.get("set-name") or (KERNEL_NAMES[device["match"]["macaddress"]] if "match" in device else key)
        for key, device in devices.items()
    }
    beneath = {key: [each["link"]] if "link" in each else each.get("interfaces", []) for key, each in devices.items()}
    return set(names.values()), {(names[key], names[link]) for key, links in beneath.items() for link in links}


def assert_whole(config, converted):
    assert converted["refusals"] == []
    existing, stacked = _layout(config)
    assert all(len(name) <= 15 for name in existing)
    for renderer, read in READERS.items():
        files = converted["files"][renderer]
        named, built = read(files)
        assert named == existing, renderer
        assert built in (stacked, None), renderer
        _assert_addressed(config, files, renderer)


def _assert_addressed(config, files, renderer):
    text = "\n".join(files.values())
    for device in devices_of(config).values():
        routers = [route["via"] for route in device.get("routes", []) if route["via"] not in ("0.0.0.0", "::")]
        for address in [*(cidr.partition("/")[0] for cidr in device.get("addresses", [])), *routers]:
            assert re.search(rf"{re.escape(address)}\b", text), (renderer, address)
    asking = re.findall(r"dhcp4: true|inet dhcp|BOOTPROTO=dhcp|\[ipv4\]\nmethod=auto|DHCP=ipv4", text)
    assert len(asking) == sum("dhcp4" in device for device in devices_of(config).values()), renderer


def assert_whole_for_ignition(config):
    """Temper's own files. They find each NIC by its MAC, so here it goes by its key."""
    _, stacked = _layout(config)
    units, keyfiles = networkd.files(config), network_manager.files(config)
    assert _network_manager(keyfiles) == (set(devices_of(config)), stacked)
    named = {re.search(r"temper-(.+)\.network$", path)[1]: units[path] for path in units if path.endswith(".network")}
    built = {(vlan, name) for name, text in named.items() for vlan in re.findall(r"^VLAN=(.+)", text, re.MULTILINE)}
    built |= {(on, name) for name, text in named.items() for on in re.findall(r"(?:Bond|Bridge)=(.+)", text)}
    made = {name for path in units if path.endswith(".netdev") for name in re.findall(r"Name=(.+)", units[path])}
    assert (set(named), built, made) == (set(devices_of(config)), stacked, {upper for upper, _ in stacked})
    for renderer, files in {"networkd": units, "network-manager": keyfiles}.items():
        _assert_addressed(config, files, renderer)
        text = "".join(files.values())
        for options in (bond["parameters"] for bond in config.get("bonds", {}).values()):
            assert all(f"={value}" in text for option, value in options.items() if option != "primary"), renderer
            assert "primary" not in options or re.search(f"PrimarySlave=true|primary={options['primary']}", text)
