"""What the other tests take as given must be what a real registration and a real install leave."""

import json
import re

import pytest

from temper.agent.partitions import partitions
from temper.agent.seed_files import files_in
from temper.agent.stamp import FIRST_BOOT_BYTES, STAMP_BYTES, examine, first_boot_offset
from temper.lab.rack.metal import Metal
from temper.lab.rack.seeds import seed_of
from temper.lab.rack.server import Server
from tests.invariants import check_invariants
from tests.invariants.observer import Observer
from tests.lab.seeding import seed_hosts, seed_machines
from tests.lab.world import resource
from tests.support import eventually

UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
TIME = r"\d{4}-\d\d-\d\dT[\d:.]+Z"
ITS_OWN = ("access", "handled", "resourceVersion", "machineId", "machineID", "nodeSystem", "board", "port", "token")
OF_THE_BMC = ("requests", "logins", "sessions", "bmc", "disks")


def disk_of(world, host):
    path = world.disk(host)
    metal = Metal(Server(0, [path], None))
    with metal.open(str(path)) as disk:
        found = partitions(metal, str(path))
        files = files_in(disk.read(first_boot_offset(disk.size), FIRST_BOOT_BYTES - STAMP_BYTES))
        seed = seed_of(files) if found else None
        told = seed and [sorted(files), seed.meta_data, seed.network, seed.call]
        return [examine(disk) | {"fingerprint": None}, repr(found), told]


def portrait(world, host, machine=None):
    """All that can be seen of them, without what differs between any two servers."""
    record, server = world.get("Record", f"host.{host}"), world.server(host)
    locks = world.url("Record", f"server.{record['spec']['sought']}").replace(world.namespace, "temper-system")
    objects = [world.get("Host", host), record, world.api.get(locks).json()]
    if machine:
        objects += [world.get("MetalMachine", machine), world.get("Record", f"machine.{machine}")]
        objects += [world.get("Node", machine)]
    for obj in objects:
        obj["metadata"].pop("managedFields", None)
        if obj["kind"] == "Record":
            del obj["metadata"]["generation"]  # it counts the writes
            obj["spec"].pop("consoleTurn", None)  # it means nothing from a minute after the boot
            assert obj["spec"].get("uid") in (None, obj["metadata"]["uid"])
    system = world.api.get(server["bmc"], auth=tuple(world.login(host).values())).json()
    rack = {key: value for key, value in server.items() if key not in OF_THE_BMC}
    text = json.dumps([objects, rack, system["Boot"], disk_of(world, host)])
    number, address = int(host.removeprefix("lab-")), server["ssh"].partition(":")[0]
    for pattern, name in (
        (UUID, "UUID"),
        (TIME, "TIME"),
        (rf'"({"|".join(ITS_OWN)})": ("[^"]*"|\d+)', r'"\1": "ITS OWN"'),
        (r"ssh-ed25519 [^\"]+", "KEY"),
        (r"127\.0\.0\.1:\d+/redfish", "BMC"),
        (rf"\b{host}\b", "HOST"),
        (machine or "^$", "MACHINE"),
        (rf"LAB{number:04}", "SERIAL"),
        (rf"(02:00:00:0[01]):{number >> 8:02x}:{number & 0xFF:02x}", r"\1"),
        (rf"{re.escape(address)}\b", "ADDRESS"),
        (rf"rack-{number % 3}", "ZONE"),
    ):
        text = re.sub(pattern, name, text)
    return json.loads(text)


def assert_alike(world, seeded, real):
    def alike():
        first, second = (json.dumps(portrait(world, *one), indent=1, sort_keys=True) for one in (seeded, real))
        assert first.splitlines() == second.splitlines()
        return True

    eventually(alike)  # status, and what Kubernetes adds to a Node, come a little later


@pytest.mark.core
def test_a_seeded_host_and_machine_are_as_real_ones_and_wake_no_workflow(world):
    host, machine = world.running_machine()
    real_host = world.add_host(real=True)
    world.until_running(real_machine := world.add_machine("real"))
    free, real_free = world.add_host(), world.add_host(real=True)
    world.until_converged()
    assert_alike(world, (host, machine), (real_host, real_machine))
    assert_alike(world, (free,), (real_free,))
    assert world.server(free)["requests"] < world.server(real_free)["requests"]
    assert not [id_ for id_, _ in world.workflows() if f"/{machine}/" in id_]

    # A wrong digest would be mended by a workflow at once, so they are seeded while nothing can mend it.
    quiet = world.new_server()
    world.lab.stop("watcher")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(world, "until", lambda *_, **__: None)  # no status is written meanwhile
        assert seed_hosts(world, [world.manifest("Host", quiet)])
        wanted = resource("MetalMachine", f"{world.namespace}-quiet", machineClass="lab", host=quiet)
        (name,) = seed_machines(world, [wanted])
    world.lab.start("watcher")
    world.until_running(name)
    world.until("Host", quiet, state="Claimed")
    world.until_converged()
    assert not [id_ for id_, _ in world.workflows() if id_.split("/")[2] in (quiet, name)]


def test_the_checker_allows_nothing_more_to_a_seeded_server(new_world):
    world = new_world()
    observer = Observer(world)
    host, _ = world.running_machine()
    reset = f"{world.server(host)['bmc']}/Actions/ComputerSystem.Reset"
    assert world.api.post(reset, json={"ResetType": "ForceRestart"}, auth=tuple(world.login(host).values())).ok
    breaches = check_invariants(observer.finish())
    world.clear_away()
    assert [breach.what.partition(" at ")[0] for breach in breaches] == [
        f"{host} was powered off",
        f"{host} was booted from disk",
    ]
