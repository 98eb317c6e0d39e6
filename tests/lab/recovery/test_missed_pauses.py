"""A worker sees a pause that the watcher misses. The watcher sees no change when it ends, yet the work must go on."""

from contextlib import contextmanager

import pytest

from tests.lab.fleet import SSH, Fleet, named, noting
from tests.lab.world import resource
from tests.support import eventually


@contextmanager
def paused_unseen(world, *objects):
    world.lab.stop("watcher", kill=True)
    for obj in objects:
        world.annotate(*obj, "paused", "true")
    world.lab.start("worker")
    yield
    for obj in objects:
        world.annotate(*obj, "paused", None)
    world.lab.start("watcher")


def until_woken(world, *objects):
    ids = {f"{kind.lower()}/{world.namespace}/{name}" for kind, name in objects}
    eventually(lambda: ids <= {id_ for id_, _ in world.workflows(running=True)})


def until_pause_is_met(world, record):
    """Until the Record notes the pause, or no workflow runs any more."""
    eventually(lambda: "Paused" in str(world.get("Record", record)["spec"]) or not world.workflows(running=True))


@pytest.mark.core
def test_deletions_go_on(world):
    world.add_class()
    world.apply(resource("Subnet", "lan", network="lan", cidr="192.0.2.0/24"))
    world.apply(resource("NodeSet", "web", machineClass="lab", replicas=0, ansible=SSH))
    world.apply(resource("MetalMachine", "db", preProvisioned={"address": "127.0.0.1"}))
    doomed = [("Host", world.add_host()), ("MetalMachine", "db"), ("Subnet", "lan"), ("NodeSet", "web")]
    eventually(lambda: all(world.get(*obj)["metadata"].get("finalizers") for obj in doomed))
    world.until_converged()

    def versions():
        records = (record for record in world.all("Record") if not record["metadata"]["name"].startswith("class."))
        return {(record["metadata"]["name"], record["metadata"]["resourceVersion"]) for record in records}

    world.lab.stop("worker", kill=True)
    for obj in doomed:
        world.delete(*obj, wait=False)
    until_woken(world, *doomed)
    before = versions()
    with paused_unseen(world, *doomed):
        eventually(lambda: not before & versions())
    for obj in doomed:
        world.until_gone(*obj)


def test_maintenance_goes_on_after_a_pause_of_the_host(world):
    host, machine = world.running_machine()
    world.until_converged()
    world.lab.stop("worker", kill=True)
    world.patch("Host", host, {"spec": {"maintenance": True}})
    until_woken(world, ("MetalMachine", machine))
    with paused_unseen(world, ("Host", host)):
        until_pause_is_met(world, f"machine.{machine}")
        assert world.server(host)["power"] == "On"
    eventually(lambda: world.server(host)["power"] == "Off")


def test_a_repair_goes_on_after_a_pause_of_the_host(world):
    host, machine = world.running_machine(health={"unhealthyTimeout": "2s"})
    world.until_converged()
    world.lab.stop("worker", kill=True)
    world.lab.fault(host, "node-not-ready")
    until_woken(world, ("MetalMachine", machine))
    with paused_unseen(world, ("Host", host)):
        until_pause_is_met(world, f"host.{host}")
        assert world.server(host)["boots"] == 2
    eventually(lambda: world.server(host)["boots"] == 3)


def test_a_reinstalled_member_is_configured_after_a_pause_of_its_set(world):
    fleet = Fleet(world, 1)
    world.apply(noting("motd"))
    fleet.apply(replicas=1, services=named("motd"))
    fleet.roll_out()
    world.lab.fault(fleet.hosts[0], "ssh-down")
    world.command("reprovision", fleet[0])
    world.until("MetalMachine", fleet[0], reason="SSHUnreachable")
    with paused_unseen(world, ("NodeSet", fleet.name)):
        until_pause_is_met(world, f"machine.{fleet[0]}")
        world.lab.fault(fleet.hosts[0], "ssh-down", clear=True)
    eventually(lambda: fleet.runs(fleet[0]) == ["motd"])


def test_a_member_follows_its_set_after_a_pause(world):
    def members(address):
        return {"members": {"db": {"preProvisioned": {"address": address}}}}

    world.apply(resource("NodeSet", "web", ansible=SSH, **members("127.0.0.2")))
    world.until("NodeSet", "web", running=1)
    world.until_converged()
    world.lab.stop("worker", kill=True)
    world.patch("NodeSet", "web", {"spec": members("127.0.0.3")})
    until_woken(world, ("NodeSet", "web"))
    with paused_unseen(world, ("MetalMachine", "db")):
        until_pause_is_met(world, "set.web")
    eventually(lambda: world.get("MetalMachine", "db")["spec"]["preProvisioned"]["address"] == "127.0.0.3")
