"""Whatever one object holds, the others of its list or watch can be read, and it can say what is wrong with it."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from kubernetes.aio.client.configuration import Configuration

from temper.api.base import now
from temper.api.core import Node
from temper.api.fields import MAX_NESTING, has_sound_host
from temper.api.host import Host
from temper.api.machine_class import MachineClass
from temper.api.node_rollout import NodeRollout
from temper.api.node_service import NodeService
from temper.api.node_set import NodeSet
from temper.api.subnet import AddressLease, Subnet
from temper.clients.informer import Informer
from temper.clients.kubernetes import Kube
from temper.clients.reading import CUT_OFF, Unreadable, decode, parse, parse_or_stand_in
from temper.commands.backup import archive
from temper.commands.diagnose.bundle import Bundle
from temper.state.record import HostRecord
from tests.unit.builders import facts, host


def nested(levels, opening='{"a":', closing="}"):
    return opening * levels + "1" + closing * levels


def manifest(name="odd", /, **spec):
    return {"metadata": {"name": name, "namespace": "default"}, "spec": spec}


@pytest.mark.parametrize("levels", [MAX_NESTING + 1, 199, 300, 2000, 10000])
@pytest.mark.parametrize("brackets", [('{"a":', "}"), ("[", "]")])
def test_deep_nesting_spoils_only_its_own_field(levels, brackets):
    text = 'brackets ]}[{ and "quotes" and a backslash \\'
    odd = manifest(version=text, ansible={"vars": {"deep": "NESTED", "text": text}, "sshKeySecret": {"name": "key"}})
    answer = json.dumps({"items": [odd, manifest("sound", version=text)]})
    first, second = decode(answer.replace('"NESTED"', nested(levels, *brackets)).encode())["items"]
    assert (CUT_OFF in json.dumps(first), parse(NodeSet, second).spec.version) == (levels > 190, text)
    with pytest.raises(Unreadable, match=r"spec\.ansible\.vars: nests more than 100 levels"):
        parse(NodeSet, first)
    stand_in = parse_or_stand_in(NodeSet, first)
    assert (stand_in.paused, stand_in.spec.version, stand_in.spec.ansible.ssh_key_secret.name) == (True, text, "key")


def test_variables_at_the_limit_are_read():
    variables = json.loads(nested(MAX_NESTING))
    assert parse(NodeRollout, manifest(nodeSets=["web"], extraVars=variables)).spec.extra_vars == variables


def test_a_record_that_was_cut_off_is_never_taken_for_whole():
    text = json.dumps(manifest("host.h", **facts().to_json(), addedLater="NESTED")).replace('"NESTED"', nested(300))
    with pytest.raises(Unreadable, match="nests"):
        parse_or_stand_in(HostRecord, decode(text.encode()))


@pytest.mark.parametrize(
    ("model", "spec"),
    [
        (Host, {"bmc": {"address": "ipmi://192.0.2.1", "credentialsSecret": 7}}),
        (MachineClass, {"image": {"url": "oci://a", "checksum": "md5:0"}, "health": {"joinTimeout": "1y"}}),
        (Subnet, {"network": "LAN", "cidr": "wide", "vlan": 10**30}),
        (NodeRollout, {"nodeSets": ["A", "B"], "batches": [0]}),
        (NodeService, {"role": "with spaces"}),
        (NodeSet, {"replicas": -1, "members": {"a": {"preProvisioned": {"address": "a.example.com"}}}}),
    ],
)
def test_every_kind_has_a_stand_in_that_names_its_fault_and_does_nothing(model, spec):
    stand_in = parse_or_stand_in(model, manifest(**spec) | {"status": {"conditions": 7}})
    assert (stand_in.paused, f"{model.KIND.name} odd: spec." in stand_in.fault) == (True, True)


@pytest.mark.parametrize("address", ["192.0.2.1", "2001:db8::1"])
def test_a_lease_that_cannot_be_read_keeps_its_address(address):
    lease = parse_or_stand_in(AddressLease, manifest(AddressLease.name_for(address), state="Lent"))
    assert (lease.spec.address, lease.spec.state) == (address, "Retained")


def test_a_status_that_cannot_be_read_counts_as_none():
    found = parse(Host, host().manifest() | {"status": {"state": "Sideways"}})
    assert (found.status, found.fault) == (None, None)


def test_a_watch_outlives_a_long_line_and_a_reader_that_fails():
    async def answer(request):
        if "watch" not in request.query:
            return web.json_response({"items": [], "metadata": {"resourceVersion": "1"}})
        nodes = [{"name": "long", "annotations": {"a": "\x01" * 2**20}}, {"name": "fatal"}, {"name": "sound"}]
        events = ({"type": "ADDED", "object": {"metadata": node | {"resourceVersion": "2"}}} for node in nodes)
        return web.Response(text="".join(json.dumps(event) + "\n" for event in events))

    async def watch():
        app, seen = web.Application(), asyncio.Queue()
        app.router.add_get("/api/v1/nodes", answer)

        def take_in(key, _):
            assert key[1] != "fatal"
            seen.put_nowait(key[1])

        async with TestServer(app) as server, Kube(Configuration(host=str(server.make_url("")))) as kube:
            running = asyncio.create_task(Informer(kube, Node.KIND, take_in).run())
            async with asyncio.timeout(20):
                names = [await seen.get(), await seen.get()]
            running.cancel()
        return names

    assert asyncio.run(watch()) == ["long", "sound"]


@pytest.mark.parametrize(
    "name",
    [
        "[:]",
        "[1.2]",
        "[192.0.2.1]",
        "[:::]",
        "[.]",
        "a..b",
        "a...",
        f"{'a' * 64}.b",
        "a." * 130 + "b",
        "xn--a.b",
        "xn--",
    ],
)
def test_a_host_that_nothing_could_connect_to_is_a_bad_address(name):
    assert not has_sound_host(f"https://{name}/")


@pytest.mark.parametrize(
    "name",
    [
        "[::1]:443",
        "[::ffff:192.0.2.1]",
        "192.0.2.1",
        "bmc_7",
        "Example.COM.",
        f"{'a' * 63}.b",
        "xn--bcher-kva.b",
        "xn--strae-oqa.b",
    ],
)
def test_other_hosts_are_sound(name):
    assert has_sound_host(f"https://{name}/")


@pytest.mark.parametrize("levels", [195, 196, 197, 2000])
def test_the_deepest_that_is_decoded_fits_in_a_backup_and_a_support_bundle(levels, tmp_path):
    answer = json.dumps({"items": [manifest(ansible={"vars": "NESTED"})]}).replace('"NESTED"', nested(levels))
    objects = decode(answer.encode())["items"]
    archive.write(tmp_path / "backup", archive.sealed(archive.Backup(now(), objects), None))
    assert archive.read(tmp_path / "backup").objects == objects
    assert "name: odd" in Bundle({"sets": objects}).files()["sets.yaml"]
