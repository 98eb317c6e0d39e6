"""The API server itself refuses a bad value, and names the field."""

import copy

import pytest
import yaml

from tests.lab.world import World, resource
from tests.support import ROOT

GOOD = {
    "Host": {"bmc": {"address": "https://192.0.2.7", "credentialsSecret": {"name": "a"}, "caSecret": {"name": "ca"}}},
    "MachineClass": {"image": {"url": "https://example.com/a.raw", "checksum": "sha256:" + "0" * 64}},
    "HostProfile": {},
    "MetalMachine": {"machineClass": "a"},
    "Subnet": {"network": "a", "cidr": "198.51.100.0/24"},
    "NodeRollout": {"nodeSets": ["a"]},
}

pytestmark = pytest.mark.core


@pytest.fixture(scope="module")
def world(lab, supply):
    unused, namespaces = supply
    return World(lab, next(namespaces), unused)


def bonded(mode, **options):
    return [{"name": "bond0", "bond": {"mode": mode, "members": ["a", "b"], **options}}]


def dry_run(world, kind, field, value, name="x"):
    spec = inner = copy.deepcopy(GOOD[kind])
    *parents, last = field.split(".")
    for parent in parents:
        inner = inner.setdefault(parent, {})
    inner[last] = value
    return world.try_apply(resource(kind, name, **spec), dryRun="All")


@pytest.mark.parametrize(
    ("kind", "field", "value", "cure"),
    [
        ("Host", "bootMAC", "00:00:5e:00:53", "such as 00:00:5e:00:53:07"),
        ("Host", "bootMAC", "00:00:5e:00:53:07\n", "such as 00:00:5e:00:53:07"),
        ("Host", "nics.uplink0.mac", "zz:00:5e:00:53:07", "must be a MAC"),
        ("Host", "bmc.address", "192.0.2.7", "https://"),
        ("Host", "bmc.sshHostKey", "ssh-ed25519 AAAA", "ssh-keygen -l"),
        ("Host", "bmc.address", "ipmi://192.0.2.7/path", "ipmi://HOST[:PORT]"),
        ("Host", "bmc.address", "https://192.0.2.7:99999", "https://"),
        ("Host", "bmc.address", "https://root:calvin@192.0.2.7", "password"),
        ("Host", "bmc.insecureSkipVerify", True, "not both"),
        ("Host", "bmc.credentialsSecret.name", "../other", "name of an object"),
        ("Host", "rootDisk.minSize", "lots", "64Gi"),
        ("Host", "site", "Fra 1", "lower-case"),
        ("NodeRollout", "batches", [0], "greater than or equal to 1"),
        ("NodeRollout", "batches", ["150%"], "100)%"),
        ("NodeRollout", "batches", ["2"], "100)%"),
        ("MachineClass", "image.url", "file:///etc/passwd", "https://"),
        ("MachineClass", "image.url", "oci://registry.example.com/Debian:13", "lower case"),
        ("MachineClass", "image", {"url": "https://example.com/a"}, "is required"),
        ("MachineClass", "image.checksum", "sha256:abc", "64 hex digits"),
        ("MachineClass", "image.checksum", "md5:" + "0" * 32, "sha256:"),
        ("MachineClass", "health.joinTimeout", "20 minutes", "such as 90s"),
        ("MachineClass", "health.joinTimeout", "0s", "such as 90s"),
        ("MachineClass", "drain.timeout", "2", "such as 90s"),
        ("MachineClass", "health.repair", "Pray", "Reboot"),
        ("MachineClass", "hardware.minCPUs", 0, "1"),
        ("MachineClass", "hardware.minGPUs", 0, "1"),
        ("MachineClass", "rootDisk.pick", "Fastest", "Smallest"),
        ("HostProfile", "expect.memory", "lots", "64Gi"),
        ("HostProfile", "expect.nics", [{"minSpeed": "25Gi"}], "such as 25G"),
        ("HostProfile", "raid.volumes", [{"level": "RAID10", "count": 5}], "an even number of drives"),
        ("HostProfile", "raid.volumes", [{"level": "RAID0", "count": 1, "root": True}] * 2, "only one can be the root"),
        ("HostProfile", "nics", [{"name": "../a"}], "such as bond0"),
        ("MachineClass", "kubernetes.cluster", {}, "either kubeconfigSecret or local"),
        ("MachineClass", "hostSelector.matchExpressions", [{"key": "a", "operator": "In"}], "need values"),
        ("MachineClass", "networks", [{"network": name, "defaultRoute": True} for name in "abc"], "only one"),
        ("MachineClass", "networks", [{"network": "a", "vlan": 7}], "needs dhcp: true; or set it on the Subnet"),
        ("MachineClass", "interfaces", bonded("active-backup", lacpRate="fast"), "needs the mode 802.3ad"),
        ("MachineClass", "interfaces", bonded("active-backup", primary="c"), "one of the members"),
        ("MachineClass", "interfaces", [bonded("802.3ad")[0] | {"bridge": {}}], "either bond or bridge"),
        ("MetalMachine", "addresses", {"a": ["198.51.100.256"]}, "IP address"),
        ("Subnet", "cidr", "198.51.100.0", "such as 198.51.100.0/24"),
        ("Subnet", "gateway", "198.51.100.01", "IP address"),
        ("MetalMachine", "host", "Not A Name", "name of an object"),
    ],
)
def test_a_bad_value_is_refused_with_its_field_and_the_cure(world, kind, field, value, cure):
    response = dry_run(world, kind, field, value)
    assert response.status_code == 422
    assert f"spec.{field}" in response.json()["message"].replace("[uplink0]", ".uplink0")
    assert cure in response.json()["message"]


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        ("Host", "bootMAC", "00:00:5E:00:53:07"),
        ("NodeRollout", "batches", [1, "25%", "100%"]),
        ("Host", "bmc.address", "https://[2001:db8::7]:8443/redfish/v1/Systems/System.Embedded.1"),
        ("MachineClass", "image.url", "http://example.com/a%20b.raw?signature=x&y=1"),
        ("MachineClass", "health.joinTimeout", "1h30m0s"),
        ("MachineClass", "hardware.minMemory", "1.5Ti"),
    ],
)
def test_a_good_value_is_taken(world, kind, field, value):
    assert dry_run(world, kind, field, value).ok


@pytest.mark.parametrize("architecture", ["amd64", "arm64"])
def test_only_an_amd64_server_has_a_legacy_boot(world, architecture):
    spec = GOOD["Host"] | {"architecture": architecture, "boot": {"mode": "Legacy"}}
    answer = world.try_apply(resource("Host", "x", **spec), dryRun="All")
    assert answer.ok if architecture == "amd64" else "only by UEFI" in answer.json()["message"]


def test_a_machine_cannot_change_its_class_or_host(world):
    name = world.add_machine()
    for field, spec in {"machineClass": {"machineClass": "b"}, "host": {"machineClass": "lab", "host": "h"}}.items():
        response = world.try_apply(resource("MetalMachine", name, **spec))
        assert f"spec.{field}: Invalid value" in response.json()["message"]
        assert "cannot be changed" in response.json()["message"]
    world.delete("MetalMachine", name)


def test_a_machine_name_must_fit_a_host_name(world):
    assert "at most 63" in dry_run(world, "MetalMachine", "site", "a", name="m" * 64).json()["message"]


def test_the_example_is_taken_and_defaults_are_filled_in(world):
    example = yaml.safe_load_all((ROOT / "deploy/examples/machine.yaml").read_text())
    stored = {obj["kind"]: world.try_apply(obj, dryRun="All", fieldValidation="Strict").json() for obj in example}
    assert set(stored) == {obj["kind"] for obj in stored.values()}
    assert stored["Host"]["spec"]["site"] == "default"
    assert stored["MachineClass"]["spec"]["erase"]["onRelease"] == "RootDisk"
