"""One request gives one install, however it is asked for and whatever becomes of its workflow."""

import json

import pytest
from temporalio.client import WorkflowFailureError

from temper.state.work import Step
from tests.lab.workloads import budget, guarded_pod, is_cordoned
from tests.support import PATIENCE, assert_one_line_error, eventually


def start(world, machine, *flags, type_="Reprovision"):
    """The manual's own line. Returns the workflow's id."""
    target = json.dumps({"namespace": world.namespace, "name": machine})
    line = ["workflow", "start", "--type", type_, "--task-queue", "temper", "--input", target]
    return json.loads(world.temporal_cli(*line, *flags, "-o", "json"))["workflowId"]


def ending(world, workflow):
    async def awaited(client):
        try:
            return await client.get_workflow_handle(workflow).result()
        except WorkflowFailureError as error:
            return f"{type(error.cause).__name__}: {error.cause}"

    return world.temporal(awaited)


def step_in(facts):
    return (facts.get("note") or facts.get("operation", {}).get("note", {})).get("step")


@pytest.mark.timeout(900)
@pytest.mark.usual_image
def test_it_gives_one_install_and_two_boots_though_the_workers_are_killed(world, full_size):
    """At every step with --full-size. In tests/steps, its workflows are lost at every step."""
    host, machine = world.running_machine(erase={"onReimage": "RootDisk"})
    world.scribble(host, 1)
    data, node = world.disk_digest(host, 1), world.get("Node", machine)
    guarded_pod(world, machine)
    kill_at = set(Step) if full_size else {Step.DRAIN, Step.BOOT_AGENT}

    # A watch misses no step, and the faults make those at the BMC last until the kill has come.
    world.lab.fault(host, "bmc-slow")
    world.lab.fault(host, "ignores-shutdown")
    watch = {"watch": "true", "resourceVersion": "0"}  # or it waits for the API server's cache, and may time out
    with world.api.get(world.url("Record"), params=watch, stream=True, timeout=PATIENCE) as changes:
        workflow, seen, cut_off = start(world, machine), {None}, set()
        for line in changes.iter_lines(chunk_size=None):
            change = json.loads(line)
            assert change["type"] != "ERROR", change
            facts = change["object"]["spec"]
            if facts.get("claim", {}).get("last", {}).get("type") == "Reprovision":
                break
            if (step := step_in(facts)) in seen:
                continue
            seen.add(step)
            if step in kill_at:
                world.lab.stop("worker", kill=True)
                cut_off.update(step_in(record["spec"]) for record in world.all("Record"))
            if step == Step.DRAIN:
                budget(world, "db", minAvailable=0)
            if step == Step.POWER_OFF:
                world.lab.power(host, "off")
            world.lab.start("worker")

    lasting = {Step.DRAIN, Step.POWER_OFF, Step.BOOT_AGENT, Step.BOOT_DISK}
    assert lasting | {Step.CHECK_CLASS, Step.CLEAR_NODE, Step.CHECK_SERVER} <= seen
    assert lasting & kill_at <= cut_off
    assert ending(world, workflow) in ("The machine is running.", "Done.")
    world.until_done(machine, "Reprovision")
    assert (world.account(host), world.disk_digest(host, 1)) == (("On", 4, 2, 0), data)
    assert world.get("Node", machine)["metadata"]["uid"] != node["metadata"]["uid"]
    assert not is_cordoned(world, machine)
    world.until_converged()


def test_a_second_request_names_the_first_and_cancelling_in_time_puts_all_back(world):
    host, machine = world.running_machine()
    guarded_pod(world, machine)
    first = start(world, machine, "--workflow-id", f"{world.namespace}-first")
    world.until("MetalMachine", machine, phase="Draining", reason="DrainBlocked")
    assert first in ending(world, start(world, machine))
    assert first in ending(world, start(world, machine, type_="Reboot"))
    assert_one_line_error(world.temper("machine", "reprovision", machine, "-n", world.namespace), "busy", first)

    world.temporal_cli("workflow", "cancel", "--workflow-id", first)
    assert ending(world, first).startswith("CancelledError")
    assert "cancelled" in world.until_running(machine)["status"]["lastOperation"]["description"]
    world.until_converged()
    assert not is_cordoned(world, machine)

    world.command("reprovision", machine)
    world.until("MetalMachine", machine, reason="DrainBlocked")
    world.temporal_cli("workflow", "cancel", "--workflow-id", f"metalmachine/{world.namespace}/{machine}/reprovision")
    world.until_running(machine)

    paused = start(world, machine)
    world.until("MetalMachine", machine, reason="DrainBlocked")
    world.annotate("MetalMachine", machine, "paused", "true")
    eventually(lambda: "Paused" in world.temporal_cli("workflow", "show", "-w", paused, "--detailed"), every=1)
    budget(world, "db", minAvailable=0)
    world.temporal_cli("workflow", "cancel", "--workflow-id", paused)
    assert ending(world, paused).startswith("CancelledError")
    world.annotate("MetalMachine", machine, "paused", None)
    world.until_running(machine)
    world.until_converged()
    assert (is_cordoned(world, machine), world.account(host)) == (False, ("On", 2, 1, 0))


@pytest.mark.core
def test_once_begun_it_finishes_once_though_cancelled_terminated_and_reset(world):
    host, machine = world.running_machine(erase={"onReimage": "AllDisks"})
    world.scribble(host, 1)
    world.lab.fault(host, "no-boot")
    workflow = start(world, machine)
    world.until("MetalMachine", machine, phase="Provisioning", reason="AwaitingAgent")
    world.temporal_cli("workflow", "cancel", "--workflow-id", workflow)
    world.lab.fault(host, "disk-hangs")
    world.lab.fault(host, "no-boot", clear=True)
    world.until("MetalMachine", machine, reason="AwaitingDisk")

    def operation():
        return world.get("Record", f"host.{host}")["spec"]["operation"]

    def reset():
        why = ["--reason", "test", "--reapply-exclude", "All"]
        world.temporal_cli("workflow", "reset", "--workflow-id", workflow, "--type", "FirstWorkflowTask", *why)

    assert operation()["runner"] == workflow
    world.temporal_cli("workflow", "terminate", "--workflow-id", workflow)
    eventually(lambda: "runner" not in operation())
    reset()
    eventually(lambda: operation()["runner"] == workflow)
    world.lab.fault(host, "disk-hangs", clear=True)
    world.until_done(machine, "Reprovision")
    ending(world, workflow)

    reset()
    assert ending(world, workflow) == "Done."
    world.until_converged()
    assert world.account(host) == ("On", 4, 2, 0)
    assert b"somebody" not in world.disk(host, 1).read_bytes()


def test_bad_input_fails_the_workflow_with_its_cause(world):
    def run(type_, *arguments):
        workflow = f"{world.namespace}-bad"
        world.temporal(lambda client: client.start_workflow(type_, args=arguments, id=workflow, task_queue="temper"))
        return ending(world, workflow)

    assert "There is no MetalMachine nobody" in run("Reprovision", {"namespace": "default", "name": "nobody"})
    assert "namespace: Field required" in run("Reprovision", {"name": "web-0"})
    assert "must be the name of an object" in run(
        "Reprovision", {"namespace": "default", "name": "../x", "force": True}
    )
    assert "one JSON object" in run("Reprovision", "web-0")
    assert "one JSON object" in run("Drain")
    assert "Temper starts Repair itself" in run("Repair", {"namespace": "default", "name": "web-0"})


def test_a_failed_machine_goes_on_from_its_step_when_retried(world):
    host = world.add_host()
    world.lab.fault(host, "no-boot")
    world.add_class(health={"joinTimeout": "2s"})
    machine = world.add_machine()
    world.until("MetalMachine", machine, phase="Failed", says="temper machine retry")
    assert world.failure_of(f"metalmachine/{world.namespace}/{machine}/provision") == "JoinTimeout"
    world.add_class()
    world.command("retry", machine)
    world.until("MetalMachine", machine, phase="Provisioning", reason="AwaitingAgent")
    assert_one_line_error(world.temper("machine", "retry", machine, "-n", world.namespace), "busy")
    world.lab.fault(host, "no-boot", clear=True)
    world.until_running(machine)
    assert world.account(host) == ("On", 2, 1, 0)
