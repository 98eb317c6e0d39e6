"""What a rollout brings to which machine, what it plans, and how it ends."""

import hashlib
import json
import re

from tests.lab.fleet import (
    ZONE,
    Fleet,
    config_map,
    named,
    noting,
    record_kinds,
    service,
)
from tests.lab.pages import Page
from tests.lab.workloads import is_cordoned
from tests.lab.world import secret
from tests.support import assert_one_line_error, eventually

TEMPLATE = "{{ 6*7 }}"
PASSWORD = f"hunter2 {TEMPLATE}"


def outside_system(world):
    """A running server that its machine has left behind. Returns its Host's name, address and port."""
    (host,) = world.add_hosts(1)
    (machine,) = world.running_machines("old", host=host)
    world.annotate("MetalMachine", machine, "protect", "true")
    world.delete("MetalMachine", machine)
    address, port = world.server(host)["ssh"].split(":")
    return host, address, int(port)


def assert_no_secret_shows(world):
    everything = json.dumps([world.all(kind) for kind in ("Record", "NodeSet", "NodeRollout", "Event", "ConfigMap")])
    assert PASSWORD not in everything
    assert "PRIVATE KEY" not in everything
    assert [stored["type"] for stored in world.all("Secret")].count("temper.metal/revision") == 1


def test_a_set_is_installed_and_configured_from_one_manifest_and_its_variables_arrive_as_they_are(world):
    fleet = Fleet(world, 0)
    old, address, port = outside_system(world)
    odd = world.new_server()
    world.lab.fault(odd, "odd-serial")
    world.apply(world.manifest("Host", odd))
    facts = (
        "{{ [greeting, site_ip, site_pin, password, temper_version, temper_images, temper_host.serial | default('')]"
    )
    write = {"ansible.builtin.copy": {"content": f"{facts} | to_json }}}}", "dest": "~/motd"}}
    world.apply(
        service("motd", write),
        config_map("site-vars", ip="10.0.0.1", pin="007"),
        secret("site-secrets", password=PASSWORD),
    )
    fleet.apply(
        replicas=1,
        members={
            "legacy": {"preProvisioned": {"address": address}, "ansible": {"port": port}},
            fleet[0]: {"host": odd, "ansible": {"vars": {"greeting": "canary"}}},
        },
        services=named("motd"),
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
    assert fleet.until_over(first)["succeeded"] == 2
    status = fleet.until(reason="Ready", replicas=2, running=2, upToDate=2, deployedVersion="1.0")["status"]
    assert [(rollout["name"], rollout["phase"]) for rollout in status["rollouts"]] == [(first, "Succeeded")]

    def motd(host):
        return json.loads((fleet.home(host) / "motd").read_text())

    rest = ["10.0.0.1", "007", PASSWORD, "1.0", {"web": "example.com/web:1"}]
    assert motd(old) == ["hello legacy", *rest, ""]
    assert motd(odd) == ["canary", *rest, TEMPLATE]
    assert "PLAY RECAP" in fleet.cli("rollout", "logs", first, "--machine", "legacy")
    assert_no_secret_shows(world)


def test_a_set_changes_only_where_an_input_does_and_neither_a_check_nor_tags_count(world):
    fleet = Fleet(world, 3)
    world.apply(service("motd", "true"), noting("extra", "{{ flavour | default('plain') }}"))
    world.apply(config_map("special", flavour="mint"), secret("site", password=PASSWORD))
    special = {"ansible": {"varsFrom": [{"configMapRef": {"name": "special"}}]}}
    fleet.apply(
        replicas=3,
        members={fleet[0]: special, fleet[2]: special},
        services=named("motd", "extra"),
        ansible={"varsFrom": [{"secretRef": {"name": "site"}}]},
    )
    fleet.roll_out()

    world.apply(config_map("special", flavour="lime"))
    fleet.until(reason="OutOfDate", upToDate=1, says="ConfigMap special")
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
    fleet.until(reason="Ready", upToDate=3)
    assert [fleet.runs(fleet[number]) for number in (1, 2)] == [["extra plain"], ["extra mint", "extra lime"]]
    assert_no_secret_shows(world)


def test_a_new_member_gets_what_was_last_rolled_out_and_not_what_has_been_edited_since(world):
    fleet = Fleet(world, 2)
    world.apply(noting("base", "{{ temper_version }}"), noting("extra", "{{ flavour | default('plain') }}"))
    world.apply(secret("site", password=PASSWORD))
    ansible = {"varsFrom": [{"secretRef": {"name": "site"}}]}
    fleet.apply(replicas=1, services=named("base", "extra"), version="1.0", ansible=ansible)
    fleet.roll_out()
    fleet.change(version="2.0", ansible={"vars": {"flavour": "unreleased"}})
    fleet.change(replicas=2)
    fleet.until(reason="OutOfDate", running=2, upToDate=0, deployedVersion="1.0")
    world.until_converged()
    assert fleet.runs(fleet[1]) == ["base 1.0", "extra plain"]
    assert not is_cordoned(world, fleet[1])
    assert_no_secret_shows(world)


def test_a_machine_that_stays_unreachable_is_tried_again_alone_and_then_left_out(world):
    fleet = Fleet(world, 2)
    world.apply(noting("first"), noting("second"))
    fleet.apply(replicas=2, services=named("first", "second"))
    world.lab.fault(fleet.host_of(fleet[1]), "ssh-down")
    status = fleet.roll_out(maxFailures=1, unreachableRetries=1)
    assert (status["succeeded"], status["failedMachines"][0]["message"].startswith("Unreachable")) == (1, True)
    assert [fleet.runs(name) for name in fleet.machines()] == [["first", "second"], []]
    assert "try 2" in fleet.cli("rollout", "logs", f"{fleet.name}-r1")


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


def test_after_a_class_is_put_back_an_undo_takes_only_the_machine_that_had_the_change(world, origin, tmp_path):
    fleet = Fleet(world, 2)
    world.apply(noting("hello"))
    fleet.apply(replicas=2, services=named("hello"))
    fleet.roll_out()
    old, new = world.get("MachineClass", "lab")["spec"]["image"], f"{origin}/new.raw"
    (tmp_path / "new.raw").write_bytes(raw := world.image.read_bytes())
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


def test_a_rollout_ends_though_a_machine_is_unreachable_and_its_set_goes(world):
    fleet = Fleet(world, 2)
    world.apply(service("ready", "false"))
    fleet.apply(replicas=2, disruption={"hooks": {"before": named("ready")}})
    fleet.until(reason="Ready")

    silent, other = fleet.host_of(fleet[0]), fleet.host_of(fleet[1])
    world.lab.fault(silent, "ssh-down")
    rollout = fleet.start(disruption="Reboot", maxFailures=1, unreachableRetries=1)
    world.until("NodeRollout", rollout, reason="AwaitingApproval")
    fleet.cli("rollout", "approve", rollout)
    world.until("NodeRollout", rollout, reason="HookFailed", says=fleet[1], failed=1)
    world.delete("NodeSet", fleet.name)
    assert fleet.until_over(rollout)["skipped"] == 1
    world.until_converged()
    assert [world.account(host) for host in (silent, other)] == [("On", 2, 1, 0)] * 2
    assert "Budget" not in record_kinds(world)
