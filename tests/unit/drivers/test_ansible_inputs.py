import base64
import gzip
import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pytest
from pydantic import ValidationError

from temper.api.node_service import NodeServiceSpec
from temper.api.plays import PlayHost
from temper.api.subnet import AddressLease, Subnet
from temper.drivers.ansible import render_inventory
from temper.rules.fleet.generated_variables import generated_variables, host_names, hosts_file
from temper.rules.fleet.registry_mirrors import REGISTRIES_CONF, MachineConfig, registries_conf
from temper.rules.machines.data_urls import MAX_BYTES
from tests.plays import play_of

MIRRORED = '[[registry]]\nlocation = "example.com"\n[[registry.mirror]]\nlocation = "mirror.example.com"\n'
HOST = {"name": "web-0", "address": "127.1.0.1", "user": "root", "private_key": "the-private-key", "host_keys": []}


def placed(address, network, cidr, **spec):
    metadata = {"name": f"{network}-{len(cidr)}"}
    lease = {"address": address, "subnet": metadata["name"], "network": network, "state": "Bound"}
    return (
        AddressLease(metadata=metadata, spec=lease | {"machine": "web-0", "machineId": "x"}),
        Subnet(metadata=metadata, spec={"network": network, "cidr": cidr, **spec}),
    )


ROUTES = [{"to": "10.0.0.0/8", "via": "203.0.113.1"}]
LEASES, SUBNETS = zip(
    placed("203.0.113.5", "back-end", "203.0.113.0/25", vlan=20, mtu=9000, routes=ROUTES, domain="back.example"),
    placed("2001:db8::5", "mgmt", "2001:db8::/64", domain="mgmt.example"),
    placed("192.0.2.5", "mgmt", "192.0.2.0/24", gateway="192.0.2.1", nameservers=["192.0.2.2"], domain="mgmt.example"),
    strict=True,
)


def test_generated_variables():
    variables = generated_variables("web-0", LEASES, SUBNETS, "mgmt", default_routes=["mgmt"])
    assert {name: value for name, value in variables.items() if "_v6_" not in name} == {
        "mgmt_ip": "192.0.2.5",
        "mgmt_cidr": 24,
        "mgmt_gateway_ip": "192.0.2.1",
        "mgmt_mtu": 1500,
        "mgmt_host_routes": [{"destination": "0.0.0.0/0", "nexthop": "192.0.2.1"}],
        "back_end_ip": "203.0.113.5",
        "back_end_cidr": 25,
        "back_end_gateway_ip": None,
        "back_end_mtu": 9000,
        "back_end_vlan_id": 20,
        "back_end_host_routes": [{"destination": "10.0.0.0/8", "nexthop": "203.0.113.1"}],
        "canonical_hostname": "web-0.mgmt.example",
        "ctlplane_dns_nameservers": ["192.0.2.2"],
        "dns_search_domains": ["mgmt.example", "back.example"],
        "temper_networks": ["mgmt", "mgmt_v6", "back_end"],
    }
    assert (variables["mgmt_v6_ip"], variables["mgmt_v6_cidr"]) == ("2001:db8::5", 64)
    assert generated_variables("web-0", LEASES[1:2], SUBNETS, "mgmt")["mgmt_ip"] == "2001:db8::5"
    assert generated_variables("web-0", LEASES, [], "mgmt")["canonical_hostname"] == "web-0"


def test_host_names_agree_with_the_canonical_one():
    assert hosts_file(host_names("web-0", LEASES, SUBNETS, "mgmt")).splitlines() == [
        "203.0.113.5 web-0.back.example",
        "192.0.2.5 web-0.mgmt.example",
        "2001:db8::5 web-0.mgmt.example",
    ]
    names = [host_name.name for host_name in host_names("db.corp.example", LEASES, SUBNETS, "mgmt")]
    assert names == ["db.corp.example", "db.corp.example", "db.back.example"]
    assert generated_variables("db.corp.example", LEASES, SUBNETS, "mgmt")["canonical_hostname"] == names[0]


def machine_config(source, **contents):
    if isinstance(source, bytes):
        source = f"data:text/plain;charset=utf-8;base64,{base64.b64encode(source).decode()}"
    files = [{"path": "/etc/other"}, {"path": REGISTRIES_CONF, "contents": {"source": source, **contents}}]
    return MachineConfig(metadata={"name": "x"}, spec={"config": {"storage": {"files": files}}})


def test_mirrors_are_read_in_each_of_ignitions_encodings():
    assert registries_conf(machine_config(MIRRORED.encode())) == MIRRORED
    assert registries_conf(machine_config(f"data:,{quote(MIRRORED)}")) == MIRRORED
    assert registries_conf(machine_config(gzip.compress(MIRRORED.encode()), compression="gzip")) == MIRRORED
    for without in (None, MachineConfig(metadata={"name": "x"}), machine_config(b'[[registry]]\nlocation = "a"')):
        assert registries_conf(without) is None


@pytest.mark.parametrize(
    "broken",
    [
        machine_config("https://example.com/a,b"),
        machine_config("data:;base64,!"),
        machine_config(b"[["),
        machine_config(gzip.compress(MIRRORED.encode())[:-4], compression="gzip"),
        machine_config(gzip.compress(b"\n" * (MAX_BYTES + 1)), compression="gzip"),
    ],
)
def test_unreadable_mirrors_are_an_error(broken):
    with pytest.raises(ValueError, match="has an unreadable"):
        registries_conf(broken)


@pytest.mark.parametrize(
    "build",
    [
        lambda: NodeServiceSpec(),
        lambda: NodeServiceSpec(role="a", playbook="b"),
        lambda: NodeServiceSpec(role="{{ a }}"),
        lambda: NodeServiceSpec(role="a", files=[{"optional": True}]),
        lambda: PlayHost(**HOST | {"address": "-V"}),
        lambda: PlayHost(**HOST | {"user": "a b"}),
        lambda: play_of([], "[]", files={"a/..": b""}),
        lambda: play_of([], "[]", files={"a/b/c": b""}),
        lambda: play_of([], "[]", limit=["web-0"]),
    ],
)
def test_bad_input_is_refused(build):
    with pytest.raises(ValidationError):
        build()


def test_plain_ansible_reads_the_inventory(tmp_path):
    variables = {"serial": "{{ 6*7 }}", "zeros": "007", "own": "{{ 6*7 }}"}
    inventory = render_inventory([PlayHost(**HOST, groups=["all", "web"], variables=variables, templated={"own"})])
    assert HOST["private_key"] not in inventory
    (tmp_path / "hosts.yml").write_text(inventory)
    asked = json.dumps({"msg": "{{ [serial, zeros, own, ansible_host] }}"})
    command = [Path(sys.executable).with_name("ansible"), "web", "-i", tmp_path / "hosts.yml", "-mdebug", "-a", asked]
    environment = {"HOME": str(tmp_path), "LC_ALL": "C.UTF-8"}
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert json.loads(done.stdout.partition("=>")[2])["msg"] == ["{{ 6*7 }}", "007", 42, "127.1.0.1"]
