"""Maintenance by command and the audit trail, each as its page says."""

import json

import pytest
import yaml

from temper.api.base import now
from temper.api.host import Host
from temper.api.signatures import annotation_value, key_for
from tests.lab.fleet import Fleet
from tests.lab.pages import Page
from tests.lab.workloads import is_cordoned
from tests.support import assert_one_line_error, eventually

pytestmark = pytest.mark.usefixtures("patient_commands")


def led_of(world, host):
    system = world.manifest("Host", host)["spec"]["bmc"]["address"]
    return world.api.get(system, auth=tuple(world.login(host).values())).json()["IndicatorLED"]


def test_a_server_is_found_and_switched_in_maintenance_which_applying_its_manifest_does_not_end(world):
    host, machine = world.running_machine()
    assert_one_line_error(world.ask("host", "power", host, "off"), f"temper host maintenance {host}")
    page = Page(world, "maintenance", {"r1-u07": host}, "Take a server out of service")
    page.run("host maintenance")
    world.until("Host", host, state="Maintenance")
    manifest = world.manifest("Host", host)
    world.apply(manifest | {"spec": manifest["spec"] | {"maintenance": False}})
    assert "drained and off. The reason: replacing a DIMM" in page.run("why", exit_code=3)
    status = json.loads(world.ask("status", "-o", "json").stdout)
    assert ([found["object"] for found in status["planned"]], status["needsAPerson"]) == ([f"host/{host}"], [])

    page.run("host locate")
    assert led_of(world, host) == "Blinking"
    page.run("host power")
    assert (world.account(host), is_cordoned(world, machine)) == (("On", 3, 1, 0), True)
    page.run("host power")
    assert world.account(host) == ("Off", 3, 1, 0)
    page.run("host locate")
    assert led_of(world, host) == "Off"
    page.run("host maintenance")
    page.assert_finished()
    world.until_done(machine, "Maintenance")
    assert (world.account(host), is_cordoned(world, machine)) == (("On", 4, 1, 0), False)


def test_a_power_command_that_the_bmc_fails_is_answered_and_holds_up_nothing(world):
    host = world.add_host()
    world.decide("maintenance", host, "--reason", "a look")
    world.lab.fault(host, "read-only-account")
    assert_one_line_error(world.ask("host", "power", host, "on"), "forbids the request")
    world.lab.fault(host, "read-only-account", clear=True)
    world.decide("power", host, "on")
    world.until("Host", host, state="Maintenance", power="On")
    world.decide("power", host, "off")
    assert world.account(host) == ("Off", 1, 0, 0)


def as_user(world, name, folder):
    """The environment of a command that another Kubernetes user gives."""
    world.kubectl("create", "serviceaccount", name)
    world.kubectl("create", "role", name, "--verb=*", "--resource=*.temper.metal,secrets")
    world.kubectl("create", "rolebinding", name, f"--role={name}", f"--serviceaccount={world.namespace}:{name}")
    config = yaml.safe_load((world.lab.folder / "kubeconfig").read_text())
    config["users"][0]["user"]["token"] = world.kubectl("create", "token", name).strip()
    (folder / name).write_text(yaml.safe_dump(config))
    return {"KUBECONFIG": str(folder / name)}


def trail_of(world, target):
    """With no Temporal, as after its retention."""
    entries = json.loads(world.ask("history", target, "-o", "json", env={"TEMPORAL_ADDRESS": ""}).stdout)["entries"]
    return [(entry.get("by"), entry["what"].partition(".")[0]) for entry in entries]


def test_history_names_each_kubernetes_user_and_the_scale_down_and_nobody_can_claim_to_be_another(world, tmp_path):
    fleet = Fleet(world, 1)
    (host,), machine = fleet.hosts, fleet[0]
    fleet.apply(replicas=1)
    fleet.until(running=1)
    env, ada = as_user(world, "ada", tmp_path), f"system:serviceaccount:{world.namespace}:ada"
    eventually(lambda: world.ask("pause", machine, env=env).returncode == 0)
    assert world.ask("resume", machine).returncode == 0
    assert world.ask("machine", "reboot", machine, env=env).returncode == 0
    world.until_done(machine, "Reboot")
    commands = [(ada, "Paused it"), ("admin", "Resumed it"), (ada, "Asked for a Reboot")]
    assert [entry for entry in trail_of(world, machine) if ":" not in entry[1]] == commands
    fleet.cli("rollout", "start", fleet.name, "--name", "again", "--disruption", "Reboot")
    world.until("NodeRollout", "again", reason="AwaitingApproval")
    for command in ("pause", "approve", "cancel"):
        assert world.ask("rollout", command, "again", *["--yes"] * (command == "approve"), env=env).returncode == 0
    fleet.until_over("again", "Cancelled")
    fleet.change(replicas=0)
    world.until("MetalMachine", machine, phase="Removed")
    fleet.cli("set", "approve", fleet.name)
    world.until("Host", host, state="Available")
    world.until_gone("MetalMachine", machine)  # it frees its Host first, and until it goes its own trail shows too

    scale_down = f"the set {fleet.name} (scaled from 1 to 0 replicas)"
    assert trail_of(world, machine)[1:] == [
        (ada, "Reboot: Successful"),
        (scale_down, "Deprovision: The machine is gone"),
    ]
    assert [(by, what.split()[0]) for by, what in trail_of(world, "rollout/again")] == [
        *(("admin", "Started"), (ada, "Paused"), (ada, "Approved"), (ada, "Cancelled"))
    ]
    assert [(by, what.split()[0]) for by, what in trail_of(world, f"set/{fleet.name}")] == [
        *((None, "Scaled"), ("admin", "Approved"))
    ]
    page = Page(world, "history", {"web-0": machine, "r1-u07": host}, "Who did what")
    assert f"Reboot, asked for by {ada}" in page.run("history")
    assert json.loads(page.run("history"))["entries"][0]["machine"] == machine
    page.assert_finished()

    live = Host.model_validate(world.get("Host", host))
    epoch = world.get("Record", f"host.{host}")["spec"]["epoch"]
    request = json.dumps({"id": "1", "action": "erase", "uid": live.metadata.uid, "epoch": epoch, "by": ada})
    forged = {"temper.metal/request": request, key_for(request): annotation_value(ada, live, "Asked.", now())}
    merge = {"Content-Type": "application/merge-patch+json"}
    refused = world.api.patch(world.url("Host", host), json={"metadata": {"annotations": forged}}, headers=merge)
    assert (refused.status_code, "the name of the user" in refused.text) == (403, True)
    world.annotate("Host", host, "request", request)
    eventually(lambda: trail_of(world, f"host/{host}")[-1] == (f"{ada} (unverified)", "Erase: Successful"))
    assert world.account(host) == ("Off", 5, 1, 2)


def test_commands_that_are_given_while_no_worker_runs_all_reach_the_trail_which_keeps_fifty(world):
    host = world.add_host()
    world.lab.stop("worker", kill=True)
    for command in ("protect", "unprotect") * 25 + ("pause",):
        assert world.ask(command, f"host/{host}").returncode == 0
    assert len(trail_of(world, f"host/{host}")) == 51
    world.lab.start("worker")
    eventually(lambda: not any("signed-" in key for key in world.get("Host", host)["metadata"]["annotations"]))
    trail = trail_of(world, f"host/{host}")
    assert (len(trail), trail[0], trail[-1]) == (50, ("admin", "Ended its protection"), ("admin", "Paused it"))
    assert world.account(host) == ("Off", 0, 0, 0)
