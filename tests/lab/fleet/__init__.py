"""Sets, services and rollouts, and what they left in the homes of the lab's servers."""

import json
import time

import yaml

from tests.lab.seeding import seed_members
from tests.lab.world import condition, resource
from tests.support import Background, eventually

ZONE = "topology.kubernetes.io/zone"
SSH = {"sshKeySecret": {"name": "lab-ssh"}}


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def service(name, *tasks, **spec):
    """A task that is text is a shell line, which needs no Python on the other side."""
    tasks = [{"name": f"Do {name}", "ansible.builtin.raw": task} if isinstance(task, str) else task for task in tasks]
    playbook = yaml.safe_dump([{"hosts": "all", "gather_facts": False, "tasks": tasks}])
    return resource("NodeService", name, playbookContents=playbook, **spec)


def noting(name, text="", **spec):
    return service(name, f"echo {name} {text} >> runs", **spec)


def held_until(gate):
    return f"until test -e {gate}; do echo; sleep 0.2; done"


def named(*names):
    return [{"name": name} for name in names]


def hook(name, log, test="true"):
    """It notes its name, the machine that is disrupted, and the machine that it runs on."""
    return service(name, f"{test} && echo {name} {{{{ temper_disrupted }}}} {{{{ inventory_hostname }}}} >> {log}")


def hooks_run(log):
    return [tuple(line.split()) for line in log.read_text().splitlines()]


def applied(world, machine):
    return world.get("Record", f"machine.{machine}")["spec"].get("applied", {})


def record_kinds(world):
    return {record["spec"]["kind"] for record in world.all("Record")}


class Fleet:
    """One set. It has the namespace's name, since Nodes have no namespace."""

    def __init__(self, world, hosts, *, suffix="", real=False, **class_changes):
        self.world, self.name, self._rollouts = world, world.namespace + suffix, 0
        self.hosts, self._seeds = world.add_hosts(hosts, real=real), world.seeds and not real
        world.add_class(**class_changes)

    def __getitem__(self, number):
        return f"{self.name}-{number}"

    def apply(self, **spec):
        """The set's first members are seeded. Those that come later are installed."""
        spec = {"machineClass": "lab", **spec, "ansible": SSH | spec.get("ansible", {})}
        node_set = resource("NodeSet", self.name, **spec)
        if self._seeds:
            seed_members(self.world, node_set)
        self._seeds = False
        self.world.apply(node_set)

    def change(self, **spec):
        self.world.patch("NodeSet", self.name, {"spec": spec})

    def until(self, **wanted):
        return self.world.until("NodeSet", self.name, **wanted)

    def changed(self):
        members = self.world.get("NodeSet", self.name)["status"]["members"]
        return {member["name"]: member["changed"] for member in members if "changed" in member}

    def machines(self):
        return sorted(machine["metadata"]["name"] for machine in self.world.all("MetalMachine"))

    def host_of(self, machine):
        return self.world.get("MetalMachine", machine)["status"]["host"]

    def home(self, host):
        homes = (self.world.lab.folder / "data/rack/homes").glob(f"{host}-{'?' * 36}")
        return max(homes, key=lambda home: home.stat().st_mtime_ns)

    def runs(self, machine):
        file = self.home(self.host_of(machine)) / "runs"
        return [line.strip() for line in file.read_text().splitlines()] if file.exists() else []

    def hosts_by_machine(self):
        return {machine: self.host_of(machine) for machine in self.machines()}

    def start(self, **spec):
        self._rollouts += 1
        name = f"{self.name}-r{self._rollouts}"
        self.world.apply(resource("NodeRollout", name, **{"nodeSets": [self.name], **spec}))
        return name

    def roll_out(self, phase="Succeeded", **spec):
        return self.until_over(self.start(**spec), phase)

    def until_over(self, rollout, phase="Succeeded", **patience):
        def over():
            status = self.world.get("NodeRollout", rollout)["status"]
            assert status.get("finished"), status
            return status

        status = eventually(over, **patience)
        assert status["phase"] == phase, status
        return status

    def cli(self, *arguments):
        done = self.world.temper(*arguments, "-n", self.world.namespace, *["--yes"] * ("approve" in arguments))
        assert done.returncode == 0, done.stderr or done.stdout
        return done.stdout


def says(world, kind, name, type_):
    found = condition(world.get(kind, name), type_)
    return found["status"], found["reason"]


class Lookout(Background):
    """Notes each set of machines that were out of service together, by the rack and the Nodes alone."""

    def __init__(self, world, hosts):
        super().__init__()
        self._world, self._hosts, self.seen = world, hosts, set()
        self._nodes, self._began = world.api.get(world.url("Node")).json(), time.time()

    def run(self):
        serving = {node["metadata"]["name"]: _serves(node) for node in self._nodes["items"]}
        version = self._nodes["metadata"]["resourceVersion"]
        while not self._ending.is_set():
            query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": 2}
            for event in map(json.loads, self._world.api.get(self._world.url("Node"), params=query).iter_lines()):
                node, version = event["object"], event["object"]["metadata"]["resourceVersion"]
                serving[node["metadata"]["name"]] = event["type"] != "DELETED" and _serves(node)
                self.seen.add(frozenset(name for name in self._hosts if not serving.get(name)))

    def __exit__(self, *failure):
        super().__exit__(*failure)
        is_off = {}
        for deed in self._world.lab.rack_log():
            if deed["at"] >= self._began and deed["what"] in ("off", "boot", "agent"):
                is_off[deed["server"]] = deed["what"] == "off"
                self.seen.add(frozenset(name for name, host in self._hosts.items() if is_off.get(host)))


def _serves(node):
    ready = any((c["type"], c["status"]) == ("Ready", "True") for c in node["status"].get("conditions", []))
    return ready and not node["spec"].get("unschedulable")
