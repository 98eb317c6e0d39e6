"""Any process may die at any moment, and anything but the Records may be lost."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from temper.api.base import now
from temper.rules.hosts.restores import rollback_mark
from tests.lab.conftest import PARTS
from tests.support import eventually

INSTALLED = ("On", 2, 1, 0)


@pytest.mark.parametrize("part", ["worker", "watcher", "gateway", "temporal", "kubernetes"])
@pytest.mark.usual_image
def test_installs_finish_unaided_after_sigkill(world, part):
    writing, booting = hosts = world.add_hosts(2)
    world.add_class()
    world.lab.fault(booting, "no-boot")  # so that the second kill finds work under way too
    world.lab.fault(writing, "disk-hangs")
    machines = [world.add_machine(host, host=host) for host in hosts]

    world.until_writing(writing)
    world.lab.stop(part, kill=True)
    world.lab.fault(writing, "disk-hangs", clear=True)
    world.lab.start(part)
    world.lab.fault(booting, "no-boot", clear=True)
    eventually(lambda: world.server(booting)["installs"], every=0.05)
    world.lab.stop(part, kill=True)
    world.lab.start(part)

    for machine in machines:
        world.until_running(machine)
    assert [world.account(host) for host in hosts] == [INSTALLED] * 2
    world.until_converged()


@pytest.mark.core
def test_unfinished_work_restarts_from_the_records_when_temporal_is_wiped(world):
    old_host, old = world.running_machine()
    host = world.add_host()
    world.lab.fault(old_host, "no-boot")
    world.lab.fault(host, "no-boot")
    world.delete("MetalMachine", old, wait=False)
    machine = world.add_machine("new", host=host)
    for name in (old, machine):
        world.until("MetalMachine", name, reason="AwaitingAgent")

    world.lab.stop("temporal", kill=True, wipe=True)
    world.until("MetalMachine", machine, reason="TemporalUnreachable")
    world.lab.fault(old_host, "no-boot", clear=True)
    world.lab.fault(host, "no-boot", clear=True)
    world.lab.start("temporal")
    world.until_running(machine)
    world.until_gone("MetalMachine", old)
    assert (world.account(old_host), world.account(host)) == (("Off", 3, 1, 1), INSTALLED)


@pytest.mark.core
def test_losing_status_history_and_annotations_asks_for_nothing(world):
    hosts = world.add_hosts(2)
    world.add_class()
    machines = world.running_machines("a", "b")
    world.until_converged()
    before = [world.until_running(name) for name in machines]

    for part in ("watcher", "worker", "gateway"):
        world.lab.stop(part, kill=True)
    world.lab.stop("temporal", kill=True, wipe=True)
    manifests = [obj for (kind, _), obj in world.applied.items() if kind != "Namespace"]
    for obj in manifests:
        if obj["kind"] != "Secret":
            world.patch(obj["kind"], f"{obj['metadata']['name']}/status", {"status": None})
    world.kubectl("replace", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}))
    stripped = world.get("MetalMachine", machines[0])
    assert stripped["status"] == {"observedGeneration": -1}
    assert not {"annotations", "finalizers"} & stripped["metadata"].keys()
    world.lab.stop("kubernetes")
    for part in PARTS:
        world.lab.start(part)

    for old in before:
        name = old["metadata"]["name"]
        eventually(lambda name=name: world.get("MetalMachine", name)["metadata"]["finalizers"])
        new = world.until_running(name)
        assert new["metadata"]["annotations"] == old["metadata"]["annotations"]
        assert new["status"] | {"conditions": None} == old["status"] | {"conditions": None}
    world.until("MachineClass", "lab", specValid=True)
    for host in hosts:
        world.until("Host", host, state="Claimed", reason="Claimed", power="On")
    world.until_converged()
    assert [world.account(host) for host in hosts] == [INSTALLED] * 2


def test_a_restarted_watcher_sends_only_what_changed_while_it_was_down(world):
    world.running_machine()
    edited = world.add_host()
    world.until_converged()

    world.lab.stop("watcher", kill=True)
    # Temporal's listing lags, so a run that is new in it may have started long before.
    since_the_kill = f"WorkflowType != 'NeedsPerson' AND StartTime >= '{datetime.now(UTC).isoformat()}'"

    async def started(client):
        return [run.id async for run in client.list_workflows(since_the_kill) if f"/{world.namespace}/" in run.id]

    world.patch("Host", edited, {"spec": {"maintenance": True}})
    world.lab.start("watcher")
    world.until("Host", edited, state="Maintenance", observedGeneration=2)
    world.until_converged()
    assert eventually(lambda: world.temporal(started)) == [f"host/{world.namespace}/{edited}"]


def test_join_timeout_does_not_run_while_the_gateway_is_down(world):
    host, machine = world.machine_awaiting_agent(health={"joinTimeout": "15s"})
    world.lab.stop("gateway", kill=True, wipe=True)
    world.lab.fault(host, "no-boot", clear=True)
    world.until_warned("MetalMachine", machine, "GatewayUnreachable")

    async def has_outlasted_the_timeout(client):
        events = (await client.get_workflow_handle(provision).fetch_history()).events
        return events[-1].event_time.ToDatetime() - events[0].event_time.ToDatetime() > timedelta(seconds=28)

    provision = f"metalmachine/{world.namespace}/{machine}/provision"
    eventually(lambda: world.temporal(has_outlasted_the_timeout), every=3)
    world.lab.start("gateway")
    world.until_running(machine)
    assert "JoinTimeout" not in {event["reason"] for event in world.all("Event")}
    assert world.account(host) == INSTALLED


def test_terminating_cancelling_or_resetting_a_workflow_repeats_nothing(world):
    host = world.add_host()
    world.lab.fault(host, "no-boot")
    world.add_class()
    machine = world.add_machine()
    parent = f"metalmachine/{world.namespace}/{machine}"
    provision = f"{parent}/provision"
    for workflow_id, verb in [
        (provision, "terminate"),
        (parent, "terminate"),
        (provision, "cancel"),
        (parent, "cancel"),
    ]:
        world.until("MetalMachine", machine, reason="AwaitingAgent")
        run = eventually(lambda: dict(world.workflows(running=True))[provision])
        world.temporal_cli("workflow", verb, "-w", workflow_id)
        eventually(lambda run=run: dict(world.workflows(running=True))[provision] != run)
    world.lab.fault(host, "no-boot", clear=True)
    world.until_running(machine)
    world.until_converged()

    # To just before the agent was booted, with every earlier result replayed as it was.
    events = json.loads(world.temporal_cli("workflow", "show", "-w", provision, "-o", "json"))["events"]
    scheduled = [event.get("activityTaskScheduledEventAttributes") for event in events]
    boot = next(
        attributes for attributes in scheduled if attributes and attributes["activityType"]["name"] == "boot_agent"
    )
    world.temporal_cli(
        "workflow", "reset", "-w", provision, "-e", boot["workflowTaskCompletedEventId"], "--reason=test"
    )
    assert "no longer holds the server" in world.temporal_cli("workflow", "result", "-w", provision)
    assert world.account(host) == INSTALLED
    world.until_converged()


def test_a_record_of_a_newer_format_is_left_untouched(world):
    host = world.add_host()
    world.until_converged()
    world.patch("Record", f"host.{host}", {"spec": {"format": 2}})
    version = world.get("Record", f"host.{host}")["metadata"]["resourceVersion"]
    world.until_warned("Host", host, "RecordUnreadable", "newer release")

    world.add_class()
    other = world.add_host()
    world.lab.fault(other, "no-boot")
    world.until("MetalMachine", world.add_machine(), host=other, reason="AwaitingAgent")
    assert world.get("Record", f"host.{host}")["metadata"]["resourceVersion"] == version


def test_status_says_when_no_worker_runs(world):
    host, machine = world.machine_awaiting_agent()
    world.lab.stop("worker", kill=True)
    world.lab.fault(host, "no-boot", clear=True)
    world.until_warned("MetalMachine", machine, "NoWorker", "temper-worker")
    world.lab.start("worker")
    world.until_running(machine)


def test_a_machine_says_again_what_it_waits_for_after_a_restore_has_dropped_its_note(world):
    world.add_class()
    machine = world.add_machine()
    world.until("MetalMachine", machine, reason="NoHostFits")
    world.patch("Record", f"machine.{machine}", {"spec": {"uid": rollback_mark(now())}})

    eventually(
        lambda: (record := world.get("Record", f"machine.{machine}"))["spec"]["uid"] == record["metadata"]["uid"]
    )
    world.until("MetalMachine", machine, reason="NoHostFits")
