"""What Temper cannot read or cannot run holds up nothing else, and shows."""

import json

import pytest

from temper.state.work import MAIN_QUEUE
from tests.invariants import check_invariants
from tests.invariants.observer import Observer
from tests.lab.world import PLURALS, World, resource
from tests.reliability.scenes import INSTALLED
from tests.support import eventually

MANY = 25
"""More than a worker has slots for workflow tasks."""


@pytest.fixture(scope="module")
def new_world(own_lab):
    with own_lab(10, expected_traceback="Failed decoding arguments") as lab:
        unused = [server["name"] for server in lab.servers()]
        yield lambda namespace: World(lab, namespace, unused)


def test_a_record_full_of_nonsense_stops_only_its_own_object(new_world, tmp_path):
    world = new_world("record")
    host, machine = world.running_machine()
    world.until_converged()
    name = f"machine.{machine}"
    class_snapshot = world.get("Record", name)["spec"]["recipe"]
    world.patch("Record", name, {"spec": {"recipe": "nonsense"}})
    world.until_warned("MetalMachine", machine, "RecordUnreadable", "recipe")
    assert f"Record record/{name} cannot be read" in world.ask("backup", str(tmp_path / "backup")).stderr
    world.delete("Record", name)
    assert "comes back as it was" in world.temper("restore", str(tmp_path / "backup")).stderr
    world.until("MetalMachine", machine, reason="RecordUnreadable")

    other = world.add_host()
    world.until_running(world.add_machine("other"))
    world.patch("Record", name, {"spec": {"recipe": class_snapshot}})
    world.until_running(machine)
    assert [world.account(host), world.account(other)] == [INSTALLED] * 2


def test_a_record_whose_values_are_nonsense_stops_no_neighbour_and_its_object_says_so(new_world):
    world = new_world("values")
    world.apply(resource("Subnet", "lan", network="lan", cidr="192.0.2.0/24"))
    poisoned, sound = world.add_hosts(2)
    idle = world.add_machine("idle", machineClass="absent")
    world.until("MetalMachine", idle, reason="ClassMissing")
    world.patch("Record", f"machine.{idle}", {"spec": {"leased": {"nonsense": "lan"}}})
    hold = {"problem": {"reason": "NotErased", "message": "m"}, "since": "2020-01-01T00:00:00"}  # in no time zone
    world.patch("Record", f"host.{poisoned}", {"spec": {"hardware": {"memory": "plenty"}, "hold": hold}})
    world.until("Host", poisoned, reason="InternalError", says="refuses the status")

    world.add_class(networks=[{"network": "lan"}], hardware={"minMemory": "1Gi"})
    world.until_running(world.add_machine())
    assert [world.account(poisoned), world.account(sound)] == [("Off", 0, 0, 0), INSTALLED]


def write_what_only_a_newer_crd_allows(world, manifest, field):
    path = f"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/{field}"
    anything = [{"op": "replace", "path": path, "value": {"x-kubernetes-preserve-unknown-fields": True}}]
    world.kubectl(
        "patch", "crd", f"{PLURALS[manifest['kind']]}.temper.metal", "--type=json", "-p", json.dumps(anything)
    )
    eventually(lambda: world.try_apply(manifest | {"spec": manifest["spec"] | {field: "next week"}}).ok)


def test_what_only_a_newer_crd_allows_says_so_stops_no_install_and_can_be_deleted(new_world, tmp_path):
    world = new_world("newer")
    poisoned, sound = world.add_hosts(2)
    spare = resource("Subnet", "spare", network="lan", cidr="198.51.100.0/24")
    idle = resource("MetalMachine", "idle", machineClass="absent")
    world.apply(resource("Subnet", "lan", network="lan", cidr="192.0.2.0/24"), spare, idle)
    world.until("MetalMachine", "idle", reason="ClassMissing")
    world.until("Subnet", "spare", reason="Valid")
    held = {"address": "192.0.2.1", "subnet": "lan", "network": "lan", "machine": "other", "machineId": "other"}
    write_what_only_a_newer_crd_allows(world, resource("AddressLease", "192.0.2.1", **held), "state")
    unreadable = [(world.manifest("Host", poisoned), "maintenance"), (spare, "cidr"), (idle, "addresses")]
    for manifest, field in unreadable:
        write_what_only_a_newer_crd_allows(world, manifest, field)
        world.until_warned(manifest["kind"], manifest["metadata"]["name"], "SpecUnreadable", f"spec.{field}")

    world.add_class(networks=[{"network": "lan"}])
    addresses = world.until_running(world.add_machine())["status"]["addresses"]
    assert {"type": "InternalIP", "address": "192.0.2.2"} in addresses
    assert world.ask("status").stdout.count("SpecUnreadable") == 3
    assert world.ask("backup", str(tmp_path / "backup")).stderr.count("cannot be read") == 4
    for manifest, _ in unreadable:
        world.delete(manifest["kind"], manifest["metadata"]["name"])
    assert [world.account(poisoned), world.account(sound)] == [("Off", 0, 0, 0), INSTALLED]


def test_a_workflow_task_that_keeps_failing_stops_only_its_own_object_and_shows_in_its_status(new_world):
    world = new_world("task")
    observer = Observer(world)
    ids = [f"metalmachine/task/task-{number}" for number in range(MANY)]

    async def poison(client):
        for id_ in ids:
            await client.start_workflow("MetalMachine", "nonsense", id=id_, task_queue=MAIN_QUEUE)

    async def terminate(client):
        for id_ in ids:
            await client.get_workflow_handle(id_).terminate()

    world.temporal(poison)
    stuck = world.add_machine("0")
    sound, _ = world.running_machine()
    host = world.add_host()
    world.until_warned("MetalMachine", stuck, "InternalError", ids[0])
    assert world.account(host) == ("Off", 0, 0, 0)

    world.temporal(terminate)
    world.until_running(stuck)
    assert [world.account(sound), world.account(host)] == [INSTALLED] * 2
    world.until_converged()
    assert check_invariants(observer.finish(calm=True)) == []
