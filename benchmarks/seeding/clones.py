"""Thousands of Running machines, each a clone of one that Temper has installed, on another server of the rack.

`seeder` takes some twenty requests and a disk write for each. Here the objects go straight into the lab's etcd, and
the server is only switched on: its disks are blank, and no kubelet runs. Stop Temper first, since no order is kept.
"""

import base64
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import cast
from urllib.parse import urlsplit

import aiohttp

from benchmarks.seeding import facts
from temper.api.base import GROUP, Json, Object, digest
from temper.api.core import Node, Secret
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass
from temper.clients.kubernetes import Kube, parse
from temper.clients.many import map_concurrently
from temper.drivers.bmc.credentials import read_credentials
from temper.lab.folder import Folder
from temper.lab.rack.server import Server
from temper.state.record import HostRecord, MachineRecord, ServerRecord

NAMESPACE = "default"
ORIGINAL = "seeded-0"
"""The machine to clone. It is on the rack's first server."""
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"

Objects = dict[type[Object], Json]


async def add_clones(folder: Folder, kube: Kube, manifests: list[Json], numbers: Iterable[int]) -> None:
    """Machine `seeded-N` on each server `lab-N`. `manifests` are those of the lab's hosts.yaml."""
    by_name = {manifest["metadata"]["name"]: manifest for manifest in manifests}
    original = await _read_original(kube)
    machine_class = await kube.get(MachineClass, NAMESPACE, original[MetalMachine]["spec"]["machineClass"])
    ca = await kube.get(Secret, NAMESPACE, "lab-bmc-ca")
    assert machine_class
    assert ca
    text = json.dumps(list(original.values()))
    own = [*_marks(0, by_name["lab-0"]), original[Node]["status"]["nodeInfo"]["machineID"]]
    pattern = re.compile("|".join([*map(re.escape, own), _UUID]))

    async def add(number: int) -> None:
        marks = dict(zip(own, [*_marks(number, by_name[f"lab-{number}"]), digest(number)], strict=True))
        # An install's id begins with its time, which must stay.
        cloned = pattern.sub(lambda found: marks.get(found[0]) or f"{found[0][:-12]}{number:012x}", text)
        objects = dict(zip(original, json.loads(cloned), strict=True))
        secret, login = objects.pop(Secret), by_name[f"lab-{number}-bmc"]["stringData"]
        secret["data"] = {key: _encoded(value) for key, value in login.items()}
        secret["metadata"]["resourceVersion"] = await _store(session, folder, {Secret: secret})
        await _settle(objects, _Secrets(parse(Secret, secret), ca), machine_class)
        await _store(session, folder, objects)
        for control in ("faults/no-boot", "power/on"):
            async with session.put(f"http://{folder.address('rack')}/servers/lab-{number}/{control}"):
                pass

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await map_concurrently(numbers, add)


async def _read_original(kube: Kube) -> Objects:
    async def read(model: type[Object], namespace: str, name: str) -> Json:
        raw = await kube.get_raw(model.KIND, namespace, name)
        assert raw, f"There is no {model.KIND.name} {name}"
        del raw["metadata"]["resourceVersion"]
        return raw

    host = await read(HostRecord, NAMESPACE, HostRecord.name_for("lab-0"))
    assert host["spec"]["claim"]["machine"] == ORIGINAL
    return {
        Secret: await read(Secret, NAMESPACE, "lab-0-bmc"),
        Host: await read(Host, NAMESPACE, "lab-0"),
        HostRecord: host,
        ServerRecord: await read(ServerRecord, facts.HOME, ServerRecord.name_for(host["spec"]["sought"])),
        MetalMachine: await read(MetalMachine, NAMESPACE, ORIGINAL),
        MachineRecord: await read(MachineRecord, NAMESPACE, MachineRecord.name_for(ORIGINAL)),
        Node: await read(Node, "", ORIGINAL),
    }


def _marks(number: int, host: Json) -> list[str]:
    """Whatever tells one server and its machine from another."""
    bmc = urlsplit(host["spec"]["bmc"]["address"])
    server = Server(number, [], _never_boots, system_id=bmc.path.rpartition("/")[2])
    names = [f"seeded-{number}", server.name, server.zone, server.uuid, *server.serials.values()]
    return [*names, bmc.netloc, server.mac, server.second_mac, server.address]


async def _never_boots(_server: Server, _iso: Path | None) -> None:
    raise AssertionError("It only lends its names.")


class _Secrets:
    """Stands in for the API server, which may not have seen a clone's Secret yet."""

    def __init__(self, *secrets: Secret) -> None:
        self.by_name = {secret.name: secret for secret in secrets}

    async def get(self, _model: type[Secret], _namespace: str, name: str) -> Secret:
        return self.by_name[name]


async def _settle(objects: Objects, secrets: _Secrets, machine_class: MachineClass) -> None:
    """Gives the Records the digests that say that the login is checked, and that no workflow has anything to do."""
    host, machine = parse(Host, objects[Host]), parse(MetalMachine, objects[MetalMachine])
    objects[HostRecord]["spec"]["access"] = (await read_credentials(cast(Kube, secrets), host)).version
    others = [parse(model, objects[model]) for model in (HostRecord, ServerRecord, MachineRecord, Node)]
    others += [host, machine, machine_class, *secrets.by_name.values()]
    objects[HostRecord]["spec"]["handled"] = facts.handled(host, others)
    objects[MachineRecord]["spec"]["handled"] = facts.handled(machine, others)


async def _store(session: aiohttp.ClientSession, folder: Folder, objects: Objects) -> str:
    """Returns their resourceVersion. The API server reads JSON for any kind, though it writes some as Protobuf."""
    puts = []
    for model, raw in objects.items():
        place = {Node: "minions", Secret: "secrets"}.get(model, f"{GROUP}/{model.KIND.plural}")
        key = "/".join(filter(None, ["/registry", place, raw["metadata"].get("namespace"), raw["metadata"]["name"]]))
        puts.append({"requestPut": {"key": _encoded(key), "value": _encoded(json.dumps(raw))}})
    async with session.post(f"http://{folder.address('etcd')}/v3/kv/txn", json={"success": puts}) as answer:
        return str((await answer.json())["header"]["revision"])


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
