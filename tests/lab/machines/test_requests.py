"""A request shows, and can be withdrawn, as soon as it is made. What was confirmed is the most that happens."""

import io

from temper.lab.parts import parts_of
from tests.lab.fleet import Fleet
from tests.lab.machines.test_reprovision import ending, start
from tests.lab.workloads import budget, guarded_pod
from tests.lab.world import condition
from tests.support import assert_one_line_error, eventually, in_process, suspended

WIDE = {"onRelease": "AllDisks", "onReimage": "AllDisks"}


def until_requested(world, kind, name, *words):
    def shown():
        requested = condition(world.get(kind, name), "Requested")
        return all(word in requested["message"] for word in words)

    eventually(shown)
    for command in (["why", f"{kind}/{name}"], ["status"]):
        assert words[0] in world.ask(*command).stdout


def until_not_requested(world, kind, name):
    eventually(lambda: all(entry["type"] != "Requested" for entry in world.get(kind, name)["status"]["conditions"]))


def succeeds(world, *arguments):
    done = world.ask(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_machine_s_request_is_withdrawn_while_temporal_is_down(world):
    host, machine = world.running_machine()
    world.until_converged()
    world.lab.stop("temporal")
    succeeds(world, "machine", "reprovision", machine, "--yes")
    until_requested(world, "MetalMachine", machine, "Reprovision", f"temper machine cancel {machine}")
    assert "withdrawn" in succeeds(world, "machine", "cancel", machine)
    until_not_requested(world, "MetalMachine", machine)

    world.lab.start("temporal")
    succeeds(world, "machine", "reboot", machine)
    world.until_done(machine, "Reboot")
    assert world.account(host) == ("On", 3, 1, 0)
    assert_one_line_error(world.ask("machine", "cancel", machine), "Nothing is under way")


def test_a_workflow_that_no_worker_has_seen_shows_and_is_withdrawn(world):
    host, machine = world.running_machine()
    world.until_converged()
    world.lab.stop("worker", kill=True)
    workflow = start(world, machine)
    until_requested(world, "MetalMachine", machine, "Reprovision", workflow)
    assert "withdrawn" in succeeds(world, "machine", "cancel", machine)
    until_not_requested(world, "MetalMachine", machine)
    later = start(world, machine)
    world.add_class(erase=WIDE)

    world.lab.start("worker")
    assert "withdrawn" in ending(world, workflow)
    assert "edited since" in ending(world, later)

    # However soon a worker sees the request.
    world.add_class()
    with suspended(*parts_of(world.lab.folder)["worker"].processes):
        last = start(world, machine)
        world.add_class(erase=WIDE)
    assert "edited since" in ending(world, last)
    assert ending(world, start(world, machine, type_="Reboot")) == "The machine is back."
    assert world.account(host) == ("On", 3, 1, 0)


def test_a_take_over_and_approvals_are_withdrawn_while_no_worker_runs(world):
    fleet = Fleet(world, 1)
    fleet.apply(replicas=1)
    fleet.until(running=1)
    rollout = fleet.start(disruption="Reimage", force=True)
    world.until("NodeRollout", rollout, reason="AwaitingApproval")
    held = world.new_server()
    world.lab.power(held, "on")
    world.apply(world.manifest("Host", held))
    world.until("Host", held, reason="PoweredOn")

    world.lab.stop("worker", kill=True)
    succeeds(world, "host", "take-over", held, "--yes")
    succeeds(world, "rollout", "approve", rollout, "--yes")
    until_requested(world, "Host", held, "take-over", f"temper host cancel {held}")
    until_requested(world, "NodeRollout", rollout, "Approve", f"temper rollout withdraw {rollout}")
    assert "withdrawn" in succeeds(world, "host", "cancel", held)
    assert "withdrawn" in succeeds(world, "rollout", "withdraw", rollout)
    assert_one_line_error(world.ask("set", "cancel", fleet.name), "No request")

    world.lab.start("worker")
    succeeds(world, "rollout", "cancel", rollout)
    assert "started" not in fleet.until_over(rollout, "Cancelled")
    world.until_converged()
    world.until("Host", held, state="Held", reason="PoweredOn")
    assert world.account(fleet.hosts[0]) == ("On", 2, 1, 0)


def test_a_rollout_powers_nothing_off_while_its_cancel_waits(world):
    fleet = Fleet(world, 1)
    fleet.apply(replicas=1)
    fleet.until(running=1)
    guarded_pod(world, fleet[0])
    rollout = fleet.start(disruption="Reimage", force=True)
    world.until("NodeRollout", rollout, reason="AwaitingApproval")
    succeeds(world, "rollout", "approve", rollout, "--yes")
    world.until("MetalMachine", fleet[0], reason="DrainBlocked")

    world.lab.stop("worker", kill=True)
    world.annotate("NodeRollout", rollout, "paused", "true")  # so that the machine's workflow goes on first
    succeeds(world, "rollout", "cancel", rollout)
    budget(world, "db", minAvailable=0)
    world.lab.start("worker")
    world.until("MetalMachine", fleet[0], says="is being cancelled")
    world.annotate("NodeRollout", rollout, "paused", None)
    fleet.until_over(rollout, "Cancelled")
    world.until_running(fleet[0])
    assert world.account(fleet.hosts[0]) == ("On", 2, 1, 0)


class Terminal(io.StringIO):
    """A person who says yes, but only after something else has happened."""

    def __init__(self, meanwhile):
        super().__init__("y\n")
        self._meanwhile = meanwhile

    def isatty(self):
        return True

    def readline(self, *_):
        self._meanwhile()
        return super().readline()


def confirmed(world, action, machine, meanwhile):
    arguments = ("machine", action, machine, "-n", world.namespace)
    done = in_process(*arguments, env=world.lab.environment(), stdin=Terminal(meanwhile))
    assert done.returncode == 0, done.stderr
    return done.stderr


def has_data(world, host):
    return b"somebody" in world.disk(host, 1).read_bytes()


def test_a_class_that_changes_during_the_prompt_erases_no_more_than_the_prompt_said(world):
    host, machine = world.running_machine()
    world.scribble(host, 1)
    assert "its root disk" in confirmed(world, "reprovision", machine, lambda: world.add_class(erase=WIDE))
    world.until_done(machine, "Reprovision")
    assert has_data(world, host)

    def widen():
        world.add_class(erase=WIDE)
        eventually(lambda: "AllDisks" in str(world.get("Record", f"machine.{machine}")))

    world.add_class()
    assert "its root disk" in confirmed(world, "delete", machine, widen)
    world.until_gone("MetalMachine", machine)
    assert (has_data(world, host), world.server(host)["erases"]) == (True, 1)


def test_what_changes_while_a_deletion_waits_does_not_widen_it(world):
    names = ("edited-after", "edited-before", "stale", "protected")
    world.add_class()
    world.add_hosts(len(names))
    machines = dict(zip(names, world.running_machines(*names), strict=True))
    hosts = {name: world.get("MetalMachine", machines[name])["status"]["host"] for name in names}
    for host in hosts.values():
        world.scribble(host, 1)
    world.annotate("MetalMachine", machines["protected"], "protect", "true")
    world.until_converged()

    world.lab.stop("worker", kill=True)
    world.delete("MetalMachine", machines["edited-after"], wait=False)
    world.add_class(erase=WIDE)
    prompt = succeeds(world, "machine", "delete", machines["stale"], "--yes")
    assert "left as it is" in succeeds(world, "machine", "delete", machines["protected"], "--yes")
    world.annotate("MetalMachine", machines["protected"], "protect", None)
    world.until_older(world.get("MetalMachine", machines["stale"])["metadata"]["deletionTimestamp"], seconds=0)
    world.delete("MetalMachine", machines["edited-before"], wait=False)
    world.lab.start("worker")

    for machine in machines.values():
        world.until_gone("MetalMachine", machine)
    kept = {name for name in names if has_data(world, hosts[name])}
    assert (kept, "ALL its local disks" in prompt) == ({"edited-after", "protected"}, True)
    assert world.account(hosts["protected"]) == ("On", 2, 1, 0)
