"""What `temper diff` says is what then happens."""

import copy
import json
import os
import random

import pytest

from tests.lab.commands.test_diff import write
from tests.lab.fleet import SSH, config_map, named, noting
from tests.lab.seeding import seed_members
from tests.lab.world import resource
from tests.support import eventually

EXIT_CODES = {"Nothing": 0, "Changes": 3, "DestroysData": 4}


class Manifests:
    """Two sets of one class, on four servers."""

    def __init__(self, world, seed):
        self._random, self._name = random.Random(seed), world.namespace
        self.machine_class = resource("MachineClass", "lab", **world.manifest("MachineClass", "lab")["spec"])
        self.variables = config_map("site", colour="red")
        ansible = SSH | {"varsFrom": [{"configMapRef": {"name": "site"}}]}
        spec = {
            "machineClass": "lab",
            "replicas": 1,
            "removalGrace": "0s",
            "deletionPolicy": "Delete",
            "ansible": ansible,
        }
        self.sets = [resource("NodeSet", f"{self._name}{suffix}", **copy.deepcopy(spec)) for suffix in "ab"]
        self.sets[0]["spec"]["services"] = named("base")

    @property
    def objects(self):
        return [self.machine_class, self.variables, noting("base"), *self.sets]

    def change(self):
        """It keeps to three members in all, since which of two machines gets the last server is a race."""
        pick, class_spec = self._random.choice, self.machine_class["spec"]
        spec = pick(self.sets)["spec"]
        others = sum(node_set["spec"]["replicas"] for node_set in self.sets) - spec["replicas"]
        changes = [
            *[(spec, "replicas", range(4 - others))] * 3,
            (spec, "removalGrace", ["0s", "1h"]),
            (spec, "version", [None, "1", "2"]),
            (spec["ansible"], "vars", [None, {"a": 1}, {"a": {"b": 2}}]),
            (self.variables["data"], "colour", ["red", "green"]),
            (class_spec, "metaData", [None, [{"key": "rack", "value": "one"}]]),
            (class_spec, "erase", [None, {"onRelease": "AllDisks"}]),
        ]
        for holder, key, values in self._random.sample(changes, 2):
            holder[key] = pick([value for value in values if value != holder.get(key)] or [holder.get(key)])
            if holder[key] is None:
                del holder[key]


def seen(world, hosts):
    """By the rack and by status alone."""
    machines = {machine["metadata"]["name"]: machine["status"] for machine in world.all("MetalMachine")}
    members = [member for node_set in world.all("NodeSet") for member in node_set["status"].get("members", [])]
    return {
        "running": {name for name, status in machines.items() if status["phase"] == "Running"},
        "waiting": {name for name, status in machines.items() if status["phase"] == "Pending"},
        "off": {name for name, status in machines.items() if status["phase"] == "Removed"},
        "stale": {member["name"]: set(member["changed"]) for member in members if "changed" in member},
        "installs": sum(world.server(host)["installs"] for host in hosts),
        "erases": sum(world.server(host)["erases"] for host in hosts),
    }


def as_foretold(before, effects):
    after = copy.deepcopy(before)
    for effect in effects:
        name, fate, later = effect["machine"], effect["effect"], "1h later" in effect["detail"]
        is_delayed = fate == "Installed" and "has left" in effect["detail"]
        for state in ("running", "waiting", "off") if fate not in ("OutOfDate", "UpToDate") else ():
            after[state].discard(name)
        after["stale"].pop(name, None) if fate != "Kept" else None
        if fate == "OutOfDate":
            after["stale"][name] = set(effect["detail"].removeprefix("What differs: ").rstrip(".").split(", "))
        elif fate == "Waiting" or is_delayed:
            after["waiting"].add(name)
        elif fate in ("Installed", "Kept"):
            after["running"].add(name)
            after["installs"] += fate == "Installed"
        elif fate == "Erased":
            after["off"] |= {name} if later else set()
            after["erases"] += not later
    return after


def test_for_generated_changes_to_sets_and_classes_what_it_said_is_what_then_happens(world, tmp_path, full_size):
    """`SEED` and `STEPS` make another, or a longer, run."""
    world.add_class()
    hosts, manifests = world.add_hosts(4), Manifests(world, int(os.environ.get("SEED", "1")))
    for node_set in manifests.sets:
        seed_members(world, node_set)
    world.kubectl("apply", "-f", write(tmp_path, manifests.objects))
    world.until("NodeSet", configured := manifests.sets[0]["metadata"]["name"], running=1)
    assert world.ask("rollout", "start", configured, "--watch").returncode == 0
    fates = set()
    for _ in range(int(os.environ.get("STEPS", 10 if full_size else 6))):
        eventually(lambda: is_at_rest(world))
        before = seen(world, hosts)
        manifests.change()
        done = world.ask("diff", "-f", write(tmp_path, manifests.objects), "-o", "json")
        report = json.loads(done.stdout or pytest.fail(done.stderr))
        print(json.dumps(report))
        assert done.returncode == EXIT_CODES[report["result"]]
        assert (report["result"] == "DestroysData") == any(
            effect["effect"] == "Erased" for effect in report["machines"]
        )
        world.kubectl("apply", "-f", tmp_path)
        foretold, new = (
            as_foretold(before, report["machines"]),
            {e["machine"] for e in report["machines"] if e["effect"] == "Installed"},
        )

        def has_happened(foretold=foretold, new=new):
            now = seen(world, hosts)
            # A new member gets what was last rolled out, which a preview does not follow that far.
            now["stale"] = {name: why for name, why in now["stale"].items() if name not in new}
            assert now == foretold
            return is_at_rest(world)

        eventually(has_happened)
        assert world.ask("diff", "-f", tmp_path).returncode == 0
        fates |= {effect["effect"] for effect in report["machines"]}
    assert fates >= {"Installed", "Erased", "OutOfDate"}


def is_at_rest(world):
    for node_set in world.all("NodeSet"):
        assert node_set["status"]["observedGeneration"] == node_set["metadata"]["generation"]
    for machine in world.all("MetalMachine"):
        (ready,) = (entry for entry in machine["status"]["conditions"] if entry["type"] == "Ready")
        assert ready["reason"] in ("Running", "Removed", "NoHostFits")
    return True


def test_pruning_leaves_the_members_that_a_set_has_made(world, tmp_path):
    world.add_class()
    node_set = resource("NodeSet", world.namespace, machineClass="lab", replicas=1)
    world.kubectl("apply", "-f", write(tmp_path, [node_set, world.applied["MachineClass", "lab"]]))
    world.until("MetalMachine", f"{world.namespace}-0", reason="NoHostFits")
    assert (done := world.ask("diff", "-f", tmp_path, "--prune")).stdout == "Nothing would change.\n", done.stderr
