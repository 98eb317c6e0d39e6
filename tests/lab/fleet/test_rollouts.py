"""Real Ansible, over real SSH, changes just the machines that it should, in order, and once."""

import hashlib
import json
import re

import psutil
import pytest

from tests.lab.fleet import SSH, ZONE, Fleet, Lookout, config_map, named, noting, says, service
from tests.lab.images.test_images import lab_image
from tests.lab.pages import Page
from tests.lab.workloads import is_cordoned, set_condition
from tests.lab.world import resource, secret
from tests.support import assert_one_line_error, eventually

TEMPLATE = "{{ 6*7 }}"
PASSWORD = f"hunter2 {TEMPLATE}"


def outside_system(world):
    """A running server that its machine has left behind. Returns its Host's name, address and port."""
    (host,) = world.add_hosts(1)
    machine = world.add_machine("old", host=host)
    world.until_running(machine)
    world.annotate("MetalMachine", machine, "protect", "true")
    world.delete("MetalMachine", machine)
    address, port = world.server(host)["ssh"].split(":")
    return host, address, int(port)


def test_a_set_is_configured_by_one_rollout_and_then_changes_only_where_an_input_does(world):
    fleet = Fleet(world, 0)
    old, address, port = outside_system(world)
    odd = world.new_server()
    world.lab.fault(odd, "odd-serial")
    world.apply(world.manifest("Host", odd))
    world.add_hosts(4)
    facts = (
        "{{ [greeting, site_ip, site_pin, password, temper_version, temper_images, temper_host.serial | default('')]"
    )
    write = {"ansible.builtin.copy": {"content": f"{facts} | to_json }}}}", "dest": "~/motd"}}
    world.apply(
        service("motd", write),
        noting("extra", "{{ flavour | default('plain') }}"),
        config_map("site-vars", ip="10.0.0.1", pin="007"),
        config_map("special", flavour="mint"),
        secret("site-secrets", password=PASSWORD),
    )
    special = {"varsFrom": [{"configMapRef": {"name": "special"}}]}
    fleet.apply(
        replicas=4,
        members={
            "legacy": {"preProvisioned": {"address": address}, "ansible": {"port": port}},
            fleet[0]: {"host": odd, "ansible": {"vars": {"greeting": "canary"}} | special},
            fleet[2]: {"ansible": special},
        },
        services=named("motd", "extra"),
        version="1.0",
        images={"web": "example.com/web:1"},
        ansible={
            "vars": {"greeting": "hello {{ inventory_hostname }}"},
            "varsFrom": [
                {"configMapRef": {"name": "site-vars"}, "prefix": "site_"},
                {"secretRef": {"name": "site-secrets"}},
            ],
        },
    )
    first = fleet.start(batches=[1, "50%"])  # with the set, as from one manifest
    assert fleet.until_over(first, patience=300)["succeeded"] == 5
    status = fleet.until(reason="Ready", replicas=5, running=5, upToDate=5, deployedVersion="1.0")["status"]
    assert [(rollout["name"], rollout["phase"]) for rollout in status["rollouts"]] == [(first, "Succeeded")]

    def motd(host):
        return json.loads((fleet.home(host) / "motd").read_text())

    rest = ["10.0.0.1", "007", PASSWORD, "1.0", {"web": "example.com/web:1"}]
    assert motd(old) == ["hello legacy", *rest, ""]
    assert motd(odd) == ["canary", *rest, TEMPLATE]
    assert "PLAY RECAP" in fleet.cli("rollout", "logs", first, "--machine", "legacy")

    world.apply(config_map("special", flavour="lime"))
    fleet.until(reason="OutOfDate", upToDate=3, says="ConfigMap special")
    assert fleet.changed() == {fleet[number]: ["ConfigMap special of the member"] for number in (0, 2)}
    plan = fleet.cli("rollout", "plan", fleet.name)
    assert re.findall(r"(\S+) +\S+ +\S+ +motd, extra +kept +ConfigMap special", plan) == [fleet[0], fleet[2]]
    assert f'flavour in ConfigMap special of the member: "mint" -> "lime"  (on {fleet[0]}, {fleet[2]})' in plan
    assert "configure 2 machines. No disk is erased." in plan

    fleet.roll_out(check=True, limit=[fleet[0]])
    fleet.roll_out(tags=["none"], limit=[fleet[2]])
    world.until_converged()
    assert fleet.changed().keys() == {fleet[0], fleet[2]}
    assert "Succeeded 2/2" in fleet.cli("rollout", "start", fleet.name, "--watch")
    fleet.until(reason="Ready", upToDate=5)
    assert [fleet.runs(fleet[number]) for number in (1, 2)] == [["extra plain"], ["extra mint", "extra lime"]]

    # A new member gets what was last rolled out, and not what has been edited since.
    fleet.change(version="2.0", ansible={"vars": {"flavour": "unreleased"}})
    fleet.change(replicas=5)
    fleet.until(reason="OutOfDate", running=6, upToDate=0, deployedVersion="1.0")
    world.until_converged()
    assert (fleet.runs(fleet[4]), motd(fleet.host_of(fleet[4]))[4]) == (["extra plain"], "1.0")
    assert not is_cordoned(world, fleet[4])

    everything = json.dumps([world.all(kind) for kind in ("Record", "NodeSet", "NodeRollout", "Event", "ConfigMap")])
    assert PASSWORD not in everything
    assert "PRIVATE KEY" not in everything
    assert [stored["type"] for stored in world.all("Secret")].count("temper.metal/revision") == 1


@pytest.mark.core
def test_a_failure_on_the_canary_touches_no_other_machine_and_a_retry_takes_the_rest(world):
    fleet = Fleet(world, 3)
    world.apply(noting("first"), service("second", "echo no such luck; false"))
    fleet.apply(replicas=3, services=named("first", "second"))
    broken = fleet.start(batches=[1, "100%"])
    (failure,) = fleet.until_over(broken, "Failed")["failedMachines"]
    assert world.failure_of(f"noderollout/{world.namespace}/{broken}/rollout") == "RolloutFailed"
    assert [failure[key] for key in ("machine", "service", "task")] == [fleet[0], "second", "Do second"]
    assert [fleet.runs(name) for name in fleet.machines()] == [["first"], [], []]
    assert "no such luck" in fleet.cli("rollout", "logs", broken)
    fleet.until(reason="RolloutFailed", says=f"temper rollout retry {broken}", upToDate=0)
    assert world.temper("rollout", "watch", broken, "-n", world.namespace).returncode == 1

    assert_one_line_error(world.ask("rollout", "undo", broken), "Put the old values back")
    world.apply(noting("second"))
    world.patch("NodeRollout", broken, {"spec": {"maxFailures": 5}})
    fleet.cli("rollout", "retry", broken, "--watch")
    fleet.until(reason="Ready", upToDate=3)
    assert [fleet.runs(name) for name in fleet.machines()] == [["first", "second"]] * 3
    assert world.get("NodeRollout", broken)["status"]["phase"] == "Failed"

    world.lab.fault(fleet.host_of(fleet[1]), "ssh-down")
    status = fleet.roll_out(force=True, maxFailures=1, unreachableRetries=1)
    assert (status["succeeded"], status["failedMachines"][0]["message"].startswith("Unreachable")) == (2, True)
    assert [len(fleet.runs(name)) for name in fleet.machines()] == [4, 2, 4]
    assert "try 2" in fleet.cli("rollout", "logs", f"{fleet.name}-r2")


def test_a_killed_worker_leaves_no_ansible_and_repeats_no_finished_service_and_inputs_stay_frozen(world, tmp_path):
    fleet, gate = Fleet(world, 2), tmp_path / "gate"
    hold = f"touch {tmp_path}/{{{{ inventory_hostname }}}}; until test -e {gate}; do echo; sleep 0.2; done"
    world.apply(
        noting("first"), service("slow", hold), noting("last", "{{ colour }}"), config_map("site", colour="red")
    )
    fleet.apply(
        replicas=2, services=named("first", "slow", "last"), ansible={"varsFrom": [{"configMapRef": {"name": "site"}}]}
    )
    rollout = fleet.start()

    def until_held(count):
        eventually(lambda: len(list(tmp_path.glob(f"{fleet.name}-*"))) == count)
        for file in tmp_path.glob(f"{fleet.name}-*"):
            file.unlink()
        workers = [
            process for process in psutil.process_iter(["cmdline"]) if is_worker(process.info["cmdline"] or [""])
        ]
        playing = [child for worker in workers for child in worker.children(recursive=True)]
        assert any("ansible-playbook" in " ".join(process.cmdline()) for process in playing)
        return playing

    def is_worker(line):
        return any(part.endswith("temper-worker") for part in line[:2]) and str(world.lab.folder.root) in " ".join(line)

    def until_ended(processes):
        eventually(lambda: not any(process.is_running() and process.status() != "zombie" for process in processes))

    playing = until_held(2)
    assert says(world, "NodeSet", fleet.name, "Deployed") == ("False", "RollingOut")
    assert_one_line_error(world.temper("machine", "reboot", fleet[0], "-n", world.namespace), f"the rollout {rollout}")
    world.apply(config_map("site", colour="blue"))
    rival = fleet.start(services=["last"], limit=[fleet[1]])
    world.until("NodeRollout", rival, says=f"busy with the rollout {rollout}")
    world.lab.stop("worker", kill=True)
    until_ended(playing)
    world.lab.start("worker")
    until_held(2)
    gate.touch()
    fleet.until_over(rollout)
    fleet.until_over(rival)
    assert [fleet.runs(name) for name in fleet.machines()] == [
        ["first", "last red"],
        ["first", "last red", "last blue"],
    ]
    fleet.until(reason="OutOfDate", upToDate=0, says="ConfigMap site")

    stepwise = fleet.start(batches=[1], pauseAfterBatch="Manual")
    world.until("NodeRollout", stepwise, phase="Paused", succeeded=1, says="temper rollout resume")
    (tmp_path / fleet[0]).unlink()
    gate.unlink()
    fleet.cli("rollout", "resume", stepwise)
    playing = until_held(1)
    fleet.cli("rollout", "cancel", stepwise)
    assert fleet.until_over(stepwise, "Cancelled")["succeeded"] == 1
    until_ended(playing)
    world.delete("NodeRollout", stepwise)
    world.until_converged()
    assert fleet.changed().keys() == {fleet[1]}
    assert [record["spec"].get("reservation") for record in world.all("Record")] == [None] * len(world.all("Record"))


def test_sets_wait_for_a_service_that_runs_once_over_all_of_them(world, tmp_path):
    log = tmp_path / "order"
    a, b = Fleet(world, 1, suffix="a"), Fleet(world, 1, suffix="b")
    once = {"ansible.builtin.raw": f"echo shared {{{{ ansible_play_hosts | length }}}} >> {log}", "run_once": True}
    world.apply(
        *(service(name, f"echo {name} >> {log}") for name in ("early", "late")),
        service("shared", once, allNodeSets=True),
    )
    a.apply(replicas=1, services=named("early", "shared", "late"))
    b.apply(replicas=1, services=named("shared", "late"))
    assert a.roll_out(nodeSets=[a.name, b.name])["succeeded"] == 2
    assert log.read_text().split("\n") == ["early", "shared 2", "late", "late", ""]

    # A reboot comes after the services, and its plan is good once.
    world.apply(service("late", f"echo changed >> {log}"))
    digest = re.search(r"Plan: (\w+)", b.cli("rollout", "plan", b.name, "--disruption", "Reboot"))[1]
    rollout = b.start(disruption="Reboot", plan=digest)
    b.until_over(rollout)
    world.until_converged()
    assert (world.account(b.host_of(b[0])), is_cordoned(world, b[0])) == (("On", 3, 1, 0), False)
    world.delete("NodeRollout", rollout)
    world.apply(world.applied["NodeRollout", rollout])
    world.until("NodeRollout", rollout, phase="Pending", reason="AwaitingApproval", says="no longer the one")


@pytest.mark.timeout(1200)  # it installs thirteen times
@pytest.mark.two_workers
def test_a_reimage_keeps_to_the_budget_beside_a_repair_a_reprovision_and_two_crashes(world):
    fleet = Fleet(world, 6)
    world.apply(noting("base"))
    members = {fleet[number]: {"host": host} for number, host in enumerate(fleet.hosts)}
    fleet.apply(
        replicas=6, members=members, services=named("base"), disruption={"maxUnavailable": 2, "topologyKey": ZONE}
    )
    fleet.until_over(fleet.start(), patience=300)
    hosts = {name: member["host"] for name, member in members.items()}
    zones = {name: world.get("Host", host)["metadata"]["labels"][ZONE] for name, host in hosts.items()}
    canary, broken, *_, manual = sorted(hosts, key=zones.get)

    world.apply(secret("new", value="#!/bin/sh\n"))
    class_snapshot = {"userDataSecret": {"name": "new"}, "health": {"conditions": [{"type": "Smoke", "timeout": "1s"}]}}
    world.add_class(**class_snapshot)
    fleet.until(reason="OutOfDate", upToDate=0, says="userDataSecret of MachineClass lab")
    rollout = fleet.start(disruption="Reimage", batches=[1, 2])
    world.until("NodeRollout", rollout, phase="Pending", reason="AwaitingApproval", says="ERASE and reinstall 6")

    cut_off = set()  # a play that a crash interrupts runs again

    def crash():
        world.lab.stop("worker", kill=True)
        cut_off.update(name for name in hosts if world.get("Record", f"machine.{name}")["spec"]["fresh"])
        world.lab.start("worker")

    with Lookout(world, hosts) as lookout:
        world.lab.fault(hosts[canary], "no-boot")
        assert fleet.cli("rollout", "approve", rollout).count("root disk ERASED") == 6
        world.until("MetalMachine", canary, reason="AwaitingAgent")
        world.command("reprovision", manual)
        world.until("MetalMachine", manual, reason="AwaitingBudget", says=f"{canary} (the rollout {rollout}")
        set_condition(world, broken, "Smoke", "True")
        world.until("MetalMachine", broken, reason="RepairsSpent")
        crash()
        world.add_class(**class_snapshot, erase={"onReimage": "AllDisks"})
        set_condition(world, broken, "Smoke", "False")
        world.lab.fault(hosts[canary], "no-boot", clear=True)
        world.until("NodeRollout", rollout, reason="ClassChanged")
        world.add_class(**class_snapshot)
        eventually(lambda: world.get("NodeRollout", rollout)["status"]["succeeded"] >= 3, patience=300)
        crash()
        assert fleet.until_over(rollout, patience=400)["succeeded"] == 6
        fleet.until(reason="Ready", upToDate=6)
        world.until_converged()

    assert max(map(len, lookout.seen)) == 2
    assert [down for down in lookout.seen if len({zones[name] for name in down}) > 1] == []
    for name, host in hosts.items():
        installs = 3 if name == manual else 2
        assert world.account(host) == ("On", 2 * installs + (name == broken), installs, 0), name
        assert fleet.runs(name) in (["base"], ["base"] * (1 + (name in cut_off))), name
        assert not is_cordoned(world, name)


def test_after_a_class_is_put_back_an_undo_takes_only_the_machine_that_had_the_change(world, origin, tmp_path):
    fleet = Fleet(world, 2)
    world.apply(noting("hello"))
    fleet.apply(replicas=2, services=named("hello"))
    fleet.roll_out()
    old, new = world.get("MachineClass", "lab")["spec"]["image"], f"{origin}/new.raw"
    (tmp_path / "new.raw").write_bytes(raw := lab_image(world))
    world.add_class(image={"url": f"{new}?sig=MARKER", "checksum": f"sha256:{hashlib.sha256(raw).hexdigest()}"})
    world.until("MachineClass", "lab", observedGeneration=2, specValid=True)
    fleet.until(reason="OutOfDate", upToDate=0)
    assert f"Only --disruption Reimage brings {fleet[0]}, {fleet[1]}" in fleet.cli("rollout", "plan", fleet.name)

    flags = (fleet.name, "--disruption", "Reimage", "--pause-after-batch", "Manual")
    shown = fleet.cli("rollout", "plan", *flags)
    zone = world.get("Host", host := fleet.host_of(fleet[0]))["metadata"]["labels"][ZONE]
    assert re.search(rf"{fleet[0]} +{host} +{zone} +hello +root disk ERASED", shown)
    assert (f'"{old["url"]}" -> "{new}"' in shown, "MARKER" in shown) == (True, False)
    fleet.cli("rollout", "start", *flags, "--name", "new-image", "--plan", re.search(r"Plan: (\w+)", shown)[1])
    world.until("NodeRollout", "new-image", phase="Paused", succeeded=1)

    page = Page(world, "rollouts", {"compute-0": fleet[0]}, "Roll back")
    page.run("rollout cancel")
    assert f"=== rollout new-image: hello on {fleet[0]} ===" in page.run("machine logs")
    fleet.until_over("new-image", "Cancelled")
    assert_one_line_error(world.ask("rollout", "undo", "new-image"), "Put the old values back", f'"{old["url"]}" -> ')
    world.add_class()
    world.until("MachineClass", "lab", observedGeneration=3, specValid=True)
    eventually(lambda: fleet.changed().keys() == {fleet[0]})
    assert "ERASE and reinstall 1 machine." in fleet.cli("rollout", "plan", fleet.name, "--disruption", "Reimage")
    assert re.findall(r"(\S+)  +\S+ +\S+ +hello +root disk ERASED", page.run("rollout undo")) == [fleet[0]]
    page.run("rollout approve")
    watched = page.run("rollout watch")
    page.assert_finished()
    assert (f"Batch 1 of 1, {fleet[0]}: Reinstalling." in watched, "Succeeded 1/1" in watched) == (True, True)
    fleet.until(reason="Ready", upToDate=2)
    assert [world.account(fleet.host_of(name)) for name in fleet.machines()] == [("On", 6, 3, 0), ("On", 2, 1, 0)]
    assert "--force" in fleet.cli("rollout", "plan", fleet.name, "--disruption", "Reimage")

    # What a service mends costs no disk.
    world.apply(noting("base"))
    fleet.change(services=named("hello", "base"))
    rollout = fleet.start(disruption="Reimage", limit=[fleet[1]])
    world.until("NodeRollout", rollout, reason="AwaitingApproval", says="reinstall 0 machines, and configure 1")
    fleet.cli("rollout", "approve", rollout)
    assert fleet.until_over(rollout)["succeeded"] == 1
    assert (fleet.runs(fleet[1]), world.account(fleet.host_of(fleet[1]))) == (["hello", "base"], ("On", 2, 1, 0))


def test_a_rollout_ends_though_a_machine_is_unreachable_its_site_has_no_worker_or_its_set_goes(world, tmp_path):
    fleet, gate = Fleet(world, 2), tmp_path / "gate"
    world.apply(noting("base"), service("ready", f"test -e {gate}"))
    fleet.apply(replicas=2, disruption={"hooks": {"before": named("ready")}})
    far = {"members": {"far": {"preProvisioned": {"address": "192.0.2.20"}}}, "site": "nowhere"}
    world.apply(resource("NodeSet", "far", services=named("base"), ansible=SSH, **far))
    stranded = fleet.start(nodeSets=["far"])
    fleet.until(reason="Ready")

    silent, other = fleet.host_of(fleet[0]), fleet.host_of(fleet[1])
    world.lab.fault(silent, "ssh-down")
    rollout = fleet.start(disruption="Reboot", maxFailures=1, unreachableRetries=1)
    world.until("NodeRollout", rollout, reason="AwaitingApproval")
    fleet.cli("rollout", "approve", rollout)
    world.until("NodeRollout", rollout, reason="HookFailed", says=fleet[1], failed=1)
    world.delete("NodeSet", fleet.name)
    assert fleet.until_over(rollout)["skipped"] == 1

    world.until("NodeRollout", stranded, reason="NoWorker", says="temper-ansible-nowhere")
    world.delete("NodeRollout", stranded)
    world.until_converged()
    assert [world.account(host) for host in (silent, other)] == [("On", 2, 1, 0)] * 2
    assert "Budget" not in {record["spec"]["kind"] for record in world.all("Record")}
