"""No one object stops a process, a command or its neighbours. It says why, and can be mended or deleted."""

import json
import re

import pytest

from temper.commands.backup import archive
from tests.lab.fleet import Fleet
from tests.lab.shared import logging_no_traceback
from tests.lab.world import condition, resource
from tests.support import eventually

RUNNING = ("On", 2, 1, 0)
LONGEST = "999999h999999m999999s"
YEAR_ZERO = "0000-01-01T00:00:00Z"


def send_nested(world, manifest, levels):
    """Sends the manifest with "NESTED" made `levels` deep. Python's JSON stops at 1,000, so no answer is parsed."""
    text = json.dumps(manifest).replace('"NESTED"', '{"a":' * levels + "1" + "}" * levels)
    kind, name = manifest["kind"], manifest["metadata"]["name"]
    if world.api.get(world.url(kind, name)).ok:
        answer = world.api.patch(world.url(kind, name), text, headers={"Content-Type": "application/merge-patch+json"})
    else:
        answer = world.api.post(world.url(kind), text, headers={"Content-Type": "application/json"})
    assert answer.ok, answer.text[:500]


def until_unreadable(world, kind, name, says):
    def reported():
        text = world.api.get(world.url(kind, name)).text
        status = text.rpartition('"status":{')[2]  # the last key, and so beyond what nests
        wait, _ = json.JSONDecoder().raw_decode(status.partition('"waiting":')[2] or "{}")
        assert (wait["reason"], says in wait["message"]) == ("SpecUnreadable", True), wait
        return True

    eventually(reported)


def delete(world, kind, name):
    assert world.api.delete(world.url(kind, name)).ok
    eventually(lambda: world.api.get(world.url(kind, name)).status_code == 404)


def write_status(world, kind, name, status):
    headers = {"Content-Type": "application/merge-patch+json"}
    answer = world.api.patch(f"{world.url(kind, name)}/status", json.dumps({"status": status}), headers=headers)
    assert answer.ok, answer.text


@pytest.fixture
def world(lab, new_world, workers):
    """With no observer, which could not parse these objects."""
    for part in ("worker", "watcher"):
        lab.start(part)
    world = new_world()
    with logging_no_traceback(lab):
        yield world
        for kind in ("NodeRollout", "NodeSet"):
            world.api.delete(world.url(kind))
            eventually(lambda kind=kind: '"items":[]' in world.api.get(world.url(kind)).text)
        world.clear_away()


def test_impossible_times_and_the_greatest_numbers_stop_nothing(world):
    health = ("joinTimeout", "unhealthyTimeout", "powerPollInterval", "repairCooldown")
    drain = ("timeout", "volumeDetachTimeout", "shutdownTimeout")
    number = {"key": "n", "number": {"offset": 2**63 - 1, "step": 2**63 - 1}}
    text = {"key": "t", "value": "\x00\x1b[2J\u2028\u202e\ufeff"}
    world.add_class("odd", metaData=[number, text], hardware={"minCPUs": 2**63 - 1, "minMemory": f"{'9' * 19}Pi"})
    host, machine = world.running_machine(
        real=True, health=dict.fromkeys(health, LONGEST), drain=dict.fromkeys(drain, LONGEST)
    )
    world.until("MetalMachine", world.add_machine("1", machineClass="odd"), reason="NoHostFits")
    world.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": (node := f"{world.namespace}-odd")}})
    write_status(
        world, "Node", node, {"conditions": [{"type": "A", "status": "True", "lastTransitionTime": YEAR_ZERO}]}
    )
    write_status(world, "MetalMachine", machine, {"waiting": {"reason": "R", "message": "m", "since": YEAR_ZERO}})
    assert condition(world.until("MetalMachine", machine, waiting=None))["status"] == "True"
    world.delete("MetalMachine", machine)
    assert world.account(host) == ("Off", 3, 1, 1)


@pytest.fixture
def depths(full_size):
    """Beyond what pydantic takes, and beyond what Python's JSON takes.

    Kubernetes allows 10,000 levels, but near that a busy API server takes longer over a write than its own timeout.
    """
    return {f"deep{levels}": levels for levels in (300, 2000, *[5000] * full_size)}


@pytest.mark.core
def test_deep_variables_stop_only_their_own_object(world, tmp_path, depths):
    for name, levels in depths.items():
        world.apply(resource("NodeSet", name))
        eventually(lambda name=name: world.get("NodeSet", name)["metadata"]["finalizers"])
        send_nested(world, resource("NodeSet", name, ansible={"vars": "NESTED"}), levels)
        send_nested(world, resource("NodeRollout", f"run-{name}", nodeSets=[name], extraVars="NESTED"), levels)
    world.lab.stop("watcher", kill=True)
    world.lab.start("watcher")
    for name in depths:
        until_unreadable(world, "NodeSet", name, "spec.ansible.vars: nests more than 100 levels")
        until_unreadable(world, "NodeRollout", f"run-{name}", "spec.extraVars")

    world.add_class()
    host, sound = world.add_host(), f"{world.namespace}-0"
    world.apply(resource("NodeSet", world.namespace, machineClass="lab", replicas=1))
    world.until_running(sound)
    eventually(lambda: world.ask("doctor").returncode == 0, every=1)  # a worker that is starved of CPU is a fault
    assert world.ask("support-bundle", str(tmp_path / "bundle")).returncode == 0
    status, inventory, saved = (
        world.ask("status"),
        world.ask("inventory"),
        world.ask("backup", str(tmp_path / "backup")),
    )
    assert (sound in inventory.stdout, saved.returncode) == (True, 0)
    in_the_backup = [obj["metadata"]["name"] for obj in archive.read(tmp_path / "backup").objects]
    for name in depths:
        assert re.search(f"nodeset/{name} .*SpecUnreadable", status.stdout)
        assert f"kubectl edit nodeset {name}" in world.ask("why", name).stdout
        assert f"NodeSet {name}" in inventory.stderr
        assert f"NodeSet {world.namespace}/{name}" in saved.stderr
        assert name in in_the_backup
        delete(world, "NodeRollout", f"run-{name}")
        delete(world, "NodeSet", name)

    assert world.temper("restore", str(tmp_path / "backup")).returncode == 0
    for name, levels in depths.items():
        until_unreadable(world, "NodeSet", name, "spec.ansible.vars")
        send_nested(world, resource("NodeSet", name, ansible={"vars": None}), levels)
        eventually(lambda name=name: condition(world.get("NodeSet", name))["status"] == "True")
    world.until_running(sound)
    assert world.account(host) == RUNNING


def test_a_set_that_is_deleted_while_it_cannot_be_read_leaves_its_machines(world, depths):
    fleets = {levels: Fleet(world, 1, suffix=f"-{name}") for name, levels in depths.items()}
    for fleet in fleets.values():
        fleet.apply(replicas=1, deletionPolicy="Delete")
        fleet.until(running=1)
    for levels, fleet in fleets.items():
        host = fleet.host_of(fleet[0])
        send_nested(world, resource("NodeSet", fleet.name, ansible={"vars": "NESTED"}), levels)
        until_unreadable(world, "NodeSet", fleet.name, "spec.ansible.vars")
        delete(world, "NodeSet", fleet.name)
        assert "deletionTimestamp" not in world.until_running(fleet[0])["metadata"]
        assert world.account(host) == RUNNING
