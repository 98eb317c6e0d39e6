"""Volumes, timeouts and dead Nodes in a drain, and what an abandoned server keeps."""

from datetime import timedelta

from activities.nodes.fencing import power_off_machine
from temper.api.base import now
from temper.api.problems import Stop
from tests.lab.nodes.scenes import NETWORK, RUNNING, add_subnet, is_untouched
from tests.lab.workloads import (
    CONTAINERS,
    attach,
    attachments,
    budget,
    create,
    guarded_pod,
    pods,
    until_pods_run,
    url_of,
)
from tests.lab.world import condition
from tests.support import assert_one_line_error, eventually


def test_replicas_with_volumes_go_one_at_a_time_and_a_volume_that_sticks_is_named(world):
    _, machine = world.running_machine(drain={"volumeDetachTimeout": "1h"})
    create(world, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "db"}})
    uid = world.get("ConfigMap", "db")["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "db", "uid": uid, "controller": True}
    volumes = [attach(world, machine, f"db-{number}") for number in range(3)]

    def add_replica(name, node, app="db"):
        spec = {"nodeName": node, "containers": CONTAINERS}
        spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
        metadata = {"name": name, "labels": {"app": app}, "ownerReferences": [owner]}
        create(world, {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    world.add_host()
    (elsewhere,) = world.running_machines("other")
    for name in ("db-0", "db-1", "db-2"):
        add_replica(name, machine)
    until_pods_run(world, "db", 3)
    guarded_pod(world, machine, "web")

    def left():
        return [pod["metadata"]["name"] for pod in pods(world, "db")]

    world.delete("MetalMachine", machine, wait=False)
    world.until("MetalMachine", machine, says=f"to detach: {volumes[0]}.")
    assert world.api.delete(url_of(world, "storage.k8s.io/v1", "VolumeAttachment", volumes[0])).ok
    eventually(lambda: "to detach" not in condition(world.get("MetalMachine", machine))["message"])
    assert left() == ["db-1", "db-2"]
    add_replica("replacement", elsewhere, "moved")
    world.until("MetalMachine", machine, says=f"to detach: {volumes[1]}.")
    assert left() == ["db-2"]

    world.add_class(drain={"volumeDetachTimeout": "1s"})
    world.until("MetalMachine", machine, says=f"did not detach in time: {volumes[1]}, {volumes[2]}.")
    assert (left(), attachments(world)) == ([], volumes[1:])
    budget(world, "web", minAvailable=0)
    world.until_gone("MetalMachine", machine)
    assert attachments(world) == []


def test_an_abandoned_server_keeps_all_that_it_has_until_a_person_says_it_is_off(world):
    add_subnet(world)
    host, machine = world.running_machine(**NETWORK)
    pod, volume = guarded_pod(world, machine), attach(world, machine, "data")
    world.lab.fault(host, "bmc-down")
    world.command("delete", machine, "--force")
    world.until("MetalMachine", machine, reason="BMCUnreachable")
    world.command("delete", machine, "--abandon")
    world.until_gone("MetalMachine", machine)
    world.until("Host", host, state="Held", machine=None)
    assert [lease["spec"]["state"] for lease in world.all("AddressLease")] == ["Retained"]
    assert (bool(world.get("Node", machine)), is_untouched(world, pod), attachments(world)) == (True, True, [volume])

    successor = world.add_machine("next")
    world.until("MetalMachine", successor, reason="NoHostFits", says="1 Held")
    spare = world.add_host()
    world.until("MetalMachine", successor, reason="SubnetFull", host=spare)

    assert machine in world.decide("confirm-off", host)
    world.until_running(successor)
    assert (world.get("Node", machine), world.get("Pod", pod), attachments(world)) == (None, None, [])
    assert world.get("Host", host)["status"]["state"] == "Held"
    assert world.account(host) == ("On", 2, 1, 0)
    assert_one_line_error(world.temper("host", "confirm-off", host, "-n", world.namespace), "No deleted machine")


def test_a_word_that_the_server_is_off_may_come_with_the_deletion(world):
    add_subnet(world)
    host, machine = world.running_machine(**NETWORK)
    pod = guarded_pod(world, machine)
    world.lab.fault(host, "bmc-down")
    world.command("delete", machine, "--abandon", "--confirm-off")
    world.until_gone("MetalMachine", machine)
    assert (world.get("Node", machine), world.get("Pod", pod), world.all("AddressLease")) == (None, None, [])
    world.until("Host", host, state="Held")


def test_a_timeout_waits_by_default_and_with_force_powers_off_before_it_takes_the_pods(world):
    host, machine = world.running_machine(drain={"timeout": "1s"})
    pod = guarded_pod(world, machine)
    world.lab.fault(host, "ignores-shutdown")
    world.delete("MetalMachine", machine, wait=False)
    world.until("MetalMachine", machine, phase="Draining", says="longer than its timeout")
    assert world.server(host)["shutdowns"] == 0

    world.add_class(drain={"timeout": "1s", "onTimeout": "Force", "shutdownTimeout": "10m"})
    world.until("MetalMachine", machine, reason="AwaitingShutdown")
    assert (is_untouched(world, pod), world.server(host)["power"]) == (True, "On")
    asked = now() - timedelta(minutes=10)
    world.patch("Record", f"host.{host}", {"spec": {"operation": {"shutdown": f"{asked:%FT%TZ}"}}})
    world.until_gone("MetalMachine", machine)
    assert (world.get("Pod", pod), world.server(host)["shutdowns"]) == (None, 1)


def test_a_dead_node_is_fenced_at_once_only_where_the_class_allows_repair(world):
    host, machine = world.running_machine(health={"repair": "None"})
    pod, _ = guarded_pod(world, machine), attach(world, machine, "data")
    world.lab.fault(host, "node-not-ready")
    world.until("MetalMachine", machine, phase="Unknown")
    world.command("reboot", machine)
    world.until("MetalMachine", machine, phase="Draining", says="temper machine cancel")
    world.command("cancel", machine)
    world.command("reboot", machine, "--force")
    world.until("MetalMachine", machine, reason="AwaitingNode")
    assert (world.get("Pod", pod), world.account(host)) == (None, ("On", 3, 1, 0))
    assert_one_line_error(world.temper("machine", "cancel", machine, "-n", world.namespace), "too late")

    pod, shutdowns = f"{pod}-bare", world.server(host)["shutdowns"]
    attach(world, machine, "more")
    spec = {"nodeName": machine, "containers": CONTAINERS}
    metadata = {"name": pod, "labels": {"app": "db"}, "finalizers": ["example.com/slow"]}
    create(world, {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    world.delete("MetalMachine", machine, wait=False)
    world.until("MetalMachine", machine, phase="Draining", says=pod)
    assert world.account(host) == ("On", 3, 1, 0)

    world.add_class()
    world.until_gone("MetalMachine", machine)
    assert (attachments(world), world.server(host)["shutdowns"]) == ([], shutdowns)


def test_a_node_that_joins_in_mid_deletion_is_drained(world):
    host, machine = world.running_machine()
    node = world.get("Node", machine)
    world.delete("Node", machine)
    world.lab.fault(host, "bmc-down")
    world.delete("MetalMachine", machine, wait=False)
    world.until("MetalMachine", machine, phase="Deprovisioning", reason="BMCUnreachable")

    node["metadata"] = {key: node["metadata"][key] for key in ("name", "labels")}
    assert world.api.post(world.url("Node"), json=node).ok
    guarded_pod(world, machine)
    world.lab.fault(host, "bmc-down", clear=True)
    world.until("MetalMachine", machine, reason="DrainBlocked")
    assert world.account(host) == ("On", 2, 1, 0)


def test_the_power_off_looks_once_more_for_a_node_that_was_uncordoned_after_its_drain(world):
    host, machine = world.running_machine()
    world.delete("MetalMachine", machine, wait=False)
    job = world.until_step(power_off_machine)
    world.patch("Node", machine, {"spec": {"unschedulable": False}})
    outcome = world.step(power_off_machine, job)
    assert (outcome.stop, outcome.problem.message) == (Stop.SUPERSEDE, "The Node has to be drained first.")
    assert (world.account(host), world.server(host)["shutdowns"]) == (RUNNING, 0)
