"""No one object stops a process, a command or its neighbours. It says why, and can be mended or deleted."""

import json

import pytest

from temper.commands.backup import archive
from tests.lab.world import World, condition, resource, secret
from tests.support import eventually

RUNNING = ("On", 2, 1, 0)
BAD_HOSTS = ("[:]", "[1.2]", "[192.0.2.1]", "a..invalid", f"{'a' * 64}.invalid")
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
        wait = json.loads(world.kubectl("get", kind, name, "-o", "jsonpath={.status.waiting}") or "{}")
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


@pytest.fixture(scope="module")
def new_world(own_lab):
    """In a separate lab, since the shared lab's observers could not parse these objects."""
    with own_lab(6) as lab:
        unused = [server["name"] for server in lab.servers()]
        yield lambda namespace: World(lab, namespace, unused)


@pytest.mark.parametrize("host", BAD_HOSTS)
def test_a_bad_address_is_called_one(new_world, host):
    world = new_world(f"address{BAD_HOSTS.index(host)}")
    url, image = f"https://{host}/", world.manifest("MachineClass", "lab")["spec"]["image"]
    kubeconfig = (world.lab.folder / "kubeconfig").read_text()
    kubeconfig = kubeconfig.replace(f"https://{world.lab.folder.address('kubernetes')}", f'"{url}"')
    world.apply(secret("login", username="u", password="p"), secret("cluster", value=kubeconfig))
    world.apply(resource("Host", "bad", bmc={"address": url, "credentialsSecret": {"name": "login"}}))
    world.add_class("image", image=image | {"url": url})
    world.add_class("checksum", image=image | {"checksum": url})
    world.add_class("cluster", kubernetes={"cluster": {"kubeconfigSecret": {"name": "cluster"}}})

    world.until("Host", "bad", reason="AddressInvalid", says="spec.bmc.address")
    world.until("MachineClass", "image", reason="AddressInvalid", says="spec.image.url", specValid=False)
    world.until("MachineClass", "checksum", reason="AddressInvalid", says="spec.image.checksum", specValid=False)
    world.until("MachineClass", "cluster", reason="SecretInvalid", says="server")
    world.delete("Host", "bad")


def test_impossible_times_and_the_greatest_numbers_stop_nothing(new_world):
    world = new_world("time")
    health = ("joinTimeout", "unhealthyTimeout", "powerPollInterval", "repairCooldown")
    drain = ("timeout", "volumeDetachTimeout", "shutdownTimeout")
    number = {"key": "n", "number": {"offset": 2**63 - 1, "step": 2**63 - 1}}
    text = {"key": "t", "value": "\x00\x1b[2J\u2028\u202e\ufeff"}
    world.add_class("odd", metaData=[number, text], hardware={"minCPUs": 2**63 - 1, "minMemory": f"{'9' * 19}Pi"})
    host, machine = world.running_machine(health=dict.fromkeys(health, LONGEST), drain=dict.fromkeys(drain, LONGEST))
    world.until("MetalMachine", world.add_machine("1", machineClass="odd"), reason="NoHostFits")
    world.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "odd"}})
    write_status(
        world, "Node", "odd", {"conditions": [{"type": "A", "status": "True", "lastTransitionTime": YEAR_ZERO}]}
    )
    write_status(world, "MetalMachine", machine, {"waiting": {"reason": "R", "message": "m", "since": YEAR_ZERO}})
    assert condition(world.until("MetalMachine", machine, waiting=None))["status"] == "True"
    world.delete("MetalMachine", machine)
    assert world.account(host) == ("Off", 3, 1, 1)


# Kubernetes allows 10,000 levels, but near that a busy API server takes longer over a write than its own timeout.
@pytest.mark.parametrize("levels", [300, pytest.param(2000, marks=pytest.mark.core), 5000])
def test_deep_variables_stop_only_their_own_object(new_world, tmp_path, levels):
    world = new_world(f"deep{levels}")
    world.add_class()
    host, sound = world.add_host(), f"{world.namespace}-0"
    deep_set = resource("NodeSet", "deep", ansible={"vars": "NESTED"})
    world.apply(resource("NodeSet", "deep"))
    eventually(lambda: world.get("NodeSet", "deep")["metadata"]["finalizers"])
    send_nested(world, deep_set, levels)
    send_nested(world, resource("NodeRollout", "run", nodeSets=["deep"], extraVars="NESTED"), levels)
    world.lab.stop("watcher", kill=True)
    world.lab.start("watcher")
    until_unreadable(world, "NodeSet", "deep", "spec.ansible.vars: nests more than 100 levels")
    until_unreadable(world, "NodeRollout", "run", "spec.extraVars")

    world.apply(resource("NodeSet", world.namespace, machineClass="lab", replicas=1, deletionPolicy="Delete"))
    world.until_running(sound)
    assert "SpecUnreadable" in world.ask("status").stdout
    assert "kubectl edit nodeset deep" in world.ask("why", "deep").stdout
    assert world.ask("doctor").returncode == 0
    assert world.ask("support-bundle", str(tmp_path / "bundle")).returncode == 0
    inventory = world.ask("inventory")
    assert (sound in inventory.stdout, "NodeSet deep" in inventory.stderr) == (True, True)
    saved = world.ask("backup", str(tmp_path / "backup"))
    assert (saved.returncode, f"NodeSet {world.namespace}/deep" in saved.stderr) == (0, True)
    assert "deep" in [obj["metadata"]["name"] for obj in archive.read(tmp_path / "backup").objects]

    delete(world, "NodeRollout", "run")
    delete(world, "NodeSet", "deep")
    assert world.temper("restore", str(tmp_path / "backup")).returncode == 0
    until_unreadable(world, "NodeSet", "deep", "spec.ansible.vars")
    send_nested(world, resource("NodeSet", "deep", ansible={"vars": None}), levels)
    eventually(lambda: condition(world.get("NodeSet", "deep"))["status"] == "True")

    send_nested(world, resource("NodeSet", world.namespace, ansible={"vars": "NESTED"}), levels)
    until_unreadable(world, "NodeSet", world.namespace, "spec.ansible.vars")
    delete(world, "NodeSet", world.namespace)
    assert "deletionTimestamp" not in world.until_running(sound)["metadata"]
    assert world.account(host) == RUNNING
