"""Variables, drift, plans, and a rollout's progress."""

import gzip
import json

import pytest

from temper.api.base import ZONE, digest, now
from temper.api.commands import Command
from temper.api.machine import MetalMachine
from temper.api.node_rollout import FailedMachine, NodeRollout, NodeRolloutSpec, RolloutPhase
from temper.api.plays import HostResult, PlayResult
from temper.api.problems import Blocked, Problem, UserError, Waiting
from temper.clients.revisions import pack
from temper.commands.rollouts import spec_in
from temper.rules.fleet import drift, rollout_progress
from temper.rules.fleet.budget import Budget
from temper.rules.fleet.inventory import play_host, surroundings
from temper.rules.fleet.members import Member
from temper.rules.fleet.rollout_plan import MAX_TARGETS, NEEDS_FORCE, is_rolled_out, plan, summary
from temper.rules.fleet.rollout_targets import SetView
from temper.rules.fleet.status import set_status
from temper.rules.verdicts import Moment
from temper.state.fleet_record import MemberFacts, RolloutFacts, SetFacts, StoredRevision
from temper.state.operation import Note, Operation
from temper.state.revision import Revision
from temper.state.service_record import Reading
from tests.unit.builders import class_spec
from tests.unit.fleets import KEY, frozen, member, node_set

MOTD = {"services": [{"name": "motd"}]}


def from_map(name, **more):
    return {"configMapRef": {"name": name}, **more}


def test_variables_have_their_order_and_only_vars_are_templates():
    of_set = {"varsFrom": [from_map("one"), from_map("two", prefix="p_")], "vars": {"b": "set", "c": "set", "d": "set"}}
    own = {"varsFrom": [from_map("own")], "vars": {"d": "member", "e": "member", "temper_set": "mine"}}
    maps = {"one": {"a": "007", "b": "map", "p_x": "first"}, "two": {"x": "second"}, "own": {"c": "own", "d": "own"}}
    revision = frozen(node_set(ansible=of_set, members={"web-0": {"ansible": own}}), maps=maps)
    host = play_host(revision, member("web-0"))
    wanted = {"a": "007", "p_x": "second", "b": "set", "c": "own", "d": "member", "e": "member", "temper_set": "web"}
    assert host.variables.items() >= wanted.items()
    assert host.templated == {"b", "d", "e"}


def test_every_fault_is_named_at_once_and_quotes_no_secret():
    sources = [from_map("gone"), from_map("spare", optional=True), {"secretRef": {"name": "blob"}}]
    faults = frozen(node_set(ansible={"varsFrom": sources}, **MOTD), secrets={"blob": {"k": b"\xffhunter2"}})
    assert [fault.reason for fault in faults] == ["InputMissing", "InputInvalid", "InputMissing"]
    assert "hunter2" not in str(faults)


def test_a_key_that_was_saved_on_windows_is_the_same_key():
    saved = "\ufeff" + KEY.replace("\n", "\r\n").strip()
    assert frozen(node_set(), secrets={"ssh": {"ssh-privatekey": saved}}).private_key == KEY


def test_a_revision_keeps_binary_files_and_null_variables():
    services = {"motd": {"files": [{"secretRef": {"name": "blob"}}]}}
    revision = frozen(
        node_set(ansible={"vars": {"a": None}}, **MOTD), services=services, secrets={"blob": {"k": b"\xff\0"}}
    )
    stored, pieces = pack(revision)
    assert stored.pieces == 1
    assert Revision.model_validate_json(gzip.decompress(pieces[0])) == revision.model_copy(update={"shown": {}})


def test_digests_are_the_same_in_every_release():
    """If this fails, an upgrade would put every machine out of date."""
    sources = [from_map("site"), {"secretRef": {"name": "s"}}]
    spec = {"version": "1", "images": {"a": "b"}, "services": [{"name": "motd"}, {"name": "update-os"}]}
    given = {
        "services": {"motd": {"files": [from_map("site")]}},
        "maps": {"site": {"a": "1"}},
        "secrets": {"s": {"b": "2"}},
    }
    fingerprint = frozen(node_set(ansible={"vars": {"a": 1}, "varsFrom": sources}, **spec), **given).fingerprint
    parts = [
        drift.wanted_parts(fingerprint, service, member("m"), surroundings(member("m")))
        for service in fingerprint.services
    ]
    assert digest(parts, drift.class_parts(class_spec(networks=[{"network": "a"}]))) == "24aaa7779f341c754f57"


@pytest.mark.parametrize(
    ("state", "changed", "whole", "had", "has"),
    [
        ("Ok", 1, True, "old", "new"),
        ("Ok", 1, False, "old", None),
        ("Ok", 1, False, "new", "new"),
        ("Failed", 0, True, "old", None),
        ("NotReached", 0, True, "new", None),
        ("Unreachable", 0, True, "old", "old"),
        ("Unreachable", 1, True, "old", None),
    ],
)
def test_a_run_marks_only_what_it_really_did(state, changed, whole, had, has):
    after = drift.after_play(
        {"s": {"v": had}}, "s", {"v": "new"}, HostResult(state=state, changed=changed), whole=whole
    )
    assert after == ({"s": {"v": has}} if has else {})


def view(members, defined=None, **spec):
    of = node_set(**MOTD | spec)
    revision = frozen(of, services=defined or {"motd": {}})
    return SetView(of, revision, members, [], {"c": class_spec()}, Budget([of], members, []))


def bring_up_to_date(of, *members):
    fingerprint = of.revision.fingerprint
    for service in fingerprint.services:
        service.installed = {members[0].site: Reading(content="role")}
    for machine in members:
        machine.facts.applied = {
            service.name: drift.wanted_parts(fingerprint, service, machine, surroundings(machine))
            | {drift.CONTENT: "role"}
            for service in fingerprint.services
        }


def planned(of, **spec):
    return plan(NodeRolloutSpec(node_sets=["web"], **spec), [of])


def waves(found):
    grouped = {}
    for batch in found.batches:
        grouped.setdefault(batch.wave, []).extend(name.removeprefix("web-") for name in batch.machines)
    return ["".join(numbers) for numbers in grouped.values()]


def test_batches_follow_the_spec_and_a_disruption_narrows_them_to_the_budget():
    members = [member(f"web-{number}", "abc"[number % 3]) for number in range(9)]
    of = view(members, disruption={"maxUnavailable": 2, "topologyKey": ZONE})
    assert waves(planned(of)) == ["012345678"]
    assert waves(planned(of, batches=[1, "50%"])) == ["0", "1234", "5678"]
    assert waves(planned(of, disruption="Reboot", batches=[1, "100%"])) == ["0", "36", "14", "7", "25", "8"]
    bring_up_to_date(of, *members[2:])
    assert (waves(planned(of)), waves(planned(of, force=True, limit=["*-7", "web-8"]))) == (["01"], ["78"])


def test_a_plan_does_not_match_after_a_boot_an_install_or_an_edit_of_what_it_would_erase():
    of, seen = view([member("web-0")]), set()
    edits = [
        lambda: None,
        lambda: setattr(of.members[0].server, "epoch", 9),
        lambda: setattr(of.members[0].server.install, "id", "another"),
        lambda: of.classes.update(c=class_spec(erase={"onReimage": "AllDisks"})),
    ]
    for edit in edits:
        edit()
        seen.add(planned(of, disruption="Reimage", force=True).digest)
    assert len(seen) == len(edits)
    assert planned(of, disruption="Reimage", force=True, plan="any").digest in seen


def test_a_reinstalled_machine_is_out_of_date_and_a_protected_one_is_not_reimaged():
    of = view([member("web-0"), member("web-1", metadata={"annotations": {"temper.metal/protect": "true"}})])
    bring_up_to_date(of, *of.members)
    of.members[0].server.install.id = "another"
    assert planned(of).targets["web-0"].why == ["motd is not applied"]
    assert planned(of, disruption="Reimage", force=True).left_out == {"web-1": "it is protected"}


def test_a_plan_s_digest_is_the_same_in_every_release():
    """If this fails, an upgrade would void the approvals that manifests hold."""
    assert planned(view([member("web-0"), member("web-1")]), disruption="Reboot").digest == "463ccfe08f059ef7a71e"


def with_another_image(machine):
    machine.server.install.class_digests = drift.class_parts(class_spec()) | {"image": "another"}


@pytest.mark.parametrize("services", [{"motd": {}}, {"motd": {"allNodeSets": True}}])
def test_a_reimage_erases_only_the_machines_that_need_one_unless_it_is_forced(services):
    of = view([member(f"web-{number}") for number in range(4)], services)
    changed, current, unconfigured, adopted = of.members
    bring_up_to_date(of, changed, current, adopted)
    with_another_image(changed)
    with_another_image(adopted)
    adopted.server.install.adopted = True

    _, facts = started(of, disruption="Reimage")
    treated = [(*batch.machines, rollout_progress.disruption_of(facts, batch)) for batch in facts.plan.batches]
    assert [entry for entry in treated if entry[-1] != "None"] == [
        (changed.name, "Reimage"),
        (unconfigured.name, "Drain"),
    ]
    assert summary(facts.spec, facts.plan).startswith("It would ERASE and reinstall 1 machine, and configure ")
    assert planned(of, disruption="Reimage", force=True).disrupted == {machine.name for machine in of.members}


def test_a_reimage_says_why_it_spares_a_machine_that_was_named():
    of = view([member("web-0"), member("web-1")])
    bring_up_to_date(of, *of.members)
    assert planned(of, disruption="Reimage", limit=["web-0"]).left_out == {"web-0": NEEDS_FORCE}


def test_a_retry_of_the_last_service_for_all_sets_takes_the_reimaged_machine_and_the_spared_one():
    of = view([member("web-0"), member("web-1")], {"motd": {"allNodeSets": True}})
    bring_up_to_date(of, *of.members)
    with_another_image(of.members[0])
    _, facts = started(of, disruption="Reimage")
    for step in (rollout_progress.OUT, "motd"):
        rollout_progress.mark_done(facts, 0, step)
    rollout_progress.end_batch(facts, 0, now())
    retry = rollout_progress.remainder(facts)
    assert (retry.limit, retry.disruption) == (["web-0", "web-1"], "None")


def test_new_members_get_a_revision_only_once_it_has_been_proved():
    of = view([member("web-0"), member("web-1")])

    def is_latest(**spec):
        return is_rolled_out(NodeRolloutSpec(node_sets=["web"], **spec), of.revision.fingerprint, of.members)

    assert not is_latest()
    bring_up_to_date(of, of.members[0])
    assert (is_latest(), is_latest(limit=["web-0"]), is_latest(check=True)) == (True, False, False)
    bring_up_to_date(of, of.members[1])
    assert is_latest(limit=["web-1"])


def started(of, **spec):
    spec = NodeRolloutSpec(node_sets=["web"], **spec)
    return NodeRollout(metadata={"name": "r"}, spec=spec), RolloutFacts(
        name="r", id="r", spec=spec, plan=plan(spec, [of]), started=now()
    )


def test_a_set_names_the_failed_rollout_even_if_its_canary_was_new():
    failure = Problem(reason="ServiceFailed", message="web-0 failed.")
    members = [member("web-0", fresh=True, service_failure=failure, note=Note(problem=failure, since=now()))]
    of = view(members)
    _, rollout = started(of)
    rollout_progress.fail(rollout, FailedMachine(machine="web-0", message="no such luck"))
    rollout.outcome = RolloutPhase.FAILED
    facts = SetFacts(name="web", id="s", generation=1, members={"web-0": MemberFacts()}, wanted=of.revision.fingerprint)
    status = set_status(node_set(**MOTD), facts, members, [rollout], Moment(now()))
    assert status.condition("Provisioned").reason == "ServiceFailed"
    assert status.condition("Ready").reason == "RolloutFailed"


def test_a_member_in_maintenance_does_not_hide_that_the_set_s_rollout_failed():
    parked = Operation(id="o", type="Maintenance", since=now(), parked=True)
    members = [member("web-0"), member("web-1", operation=parked)]
    of = view(members[:1])
    _, rollout = started(of)
    rollout_progress.fail(rollout, FailedMachine(machine="web-0", message="no such luck"))
    rollout.outcome = RolloutPhase.FAILED
    known = {machine.name: MemberFacts() for machine in members}
    facts = SetFacts(name="web", id="s", generation=1, members=known, wanted=of.revision.fingerprint)
    status = set_status(node_set(**MOTD), facts, members, [rollout], Moment(now()))
    assert [status.condition(type_).reason for type_ in ("Provisioned", "Ready")] == ["Maintenance", "RolloutFailed"]


def test_the_largest_rollout_fits_a_record_though_all_of_it_fails():
    long = "a-machine-with-a-rather-long-name-{}.rack-17.example.com"
    services = {f"service-number-{number}": {} for number in range(16)}
    members = [member(long.format(number)) for number in range(MAX_TARGETS + 1)]
    of = view(members[1:], services, services=[{"name": name} for name in services])
    _, facts = started(of, disruption="Reimage", force=True)
    facts.revisions = {"web": StoredRevision(name="r", pieces=1)}
    facts.plan = facts.plan.in_brief()
    for number, batch in enumerate(facts.plan.batches):
        failure = rollout_progress.failure_in(
            HostResult(state="Failed", message="x" * 5000), None, batch.machines[0], "s"
        )
        rollout_progress.fail(facts, failure)
        rollout_progress.mark_done(facts, number, rollout_progress.OUT)
        rollout_progress.end_batch(facts, number, now())
    assert len(json.dumps(facts.to_json(), separators=(",", ":"))) < 1.4 * 2**20  # etcd takes 1.5 MiB
    with pytest.raises(Blocked, match="at most"):
        planned(view(members))


def test_an_unreachable_machine_is_retried_then_fails_and_the_next_batch_does_not_begin():
    rollout, facts = started(view([member(f"web-{number}") for number in range(3)]), batches=[2], unreachableRetries=1)
    assert rollout_progress.begin_wave(rollout, facts, "web", now()) == [0]
    silent = {"web-1": HostResult(state="Unreachable")}
    rollout_progress.after_play(facts, 0, "motd", PlayResult(hosts={"web-0": HostResult(state="Ok")} | silent))
    assert (facts.plan.batches[0].unreachable, facts.failures) == (["web-1"], [])
    rollout_progress.after_play(facts, 0, "motd", PlayResult(hosts=silent))
    rollout_progress.end_batch(facts, 0, now())
    assert [target.state for target in facts.plan.targets.values()] == ["Succeeded", "Failed", "Pending"]
    assert (rollout_progress.targets_now(facts), rollout_progress.outcome(facts)) == ([], "Failed")


def test_a_batch_that_has_no_slot_yet_stops_with_the_first_failure_too_many():
    rollout, facts = started(
        view([member("web-0"), member("web-1")], disruption={"maxUnavailable": 2}), disruption="Reimage", force=True
    )
    assert rollout_progress.begin_wave(rollout, facts, "web", now()) == [0, 1]
    rollout_progress.mark_done(facts, 0, rollout_progress.SLOT)
    rollout_progress.fail(facts, FailedMachine(machine="web-0", message="No."))
    assert [rollout_progress.is_at_work(facts, number) for number in (0, 1)] == [True, False]


def test_a_retry_does_not_reimage_a_machine_that_only_lacks_the_last_service_for_all_sets():
    _, facts = started(
        view([member("web-0"), member("web-1")], {"motd": {"allNodeSets": True}}), disruption="Reimage", force=True
    )
    for step in (rollout_progress.OUT, "motd"):
        rollout_progress.mark_done(facts, 0, step)
    rollout_progress.end_batch(facts, 0, now())
    rollout_progress.fail(facts, FailedMachine(machine="web-1", message="No."))
    assert rollout_progress.remainder(facts).limit == ["web-1"]


def test_a_resume_counts_though_it_comes_in_the_second_that_the_batch_ended():
    rollout, facts = started(view([member("web-0"), member("web-1")]), batches=[1], pauseAfterBatch="Manual")
    moment = now()
    rollout_progress.end_batch(facts, 0, moment)
    with pytest.raises(Blocked, match="pauses after each"):
        rollout_progress.begin_wave(rollout, facts, "web", moment)
    rollout_progress.obey(facts, Command(id="c", action="Resume", uid="u"))
    assert rollout_progress.begin_wave(rollout, facts, "web", moment) == [1]


def test_another_address_makes_a_pre_provisioned_member_out_of_date():
    def at(address):
        return Member(MetalMachine(metadata={"name": "db"}, spec={"preProvisioned": {"address": address}}))

    assert surroundings(at("192.0.2.1")) != surroundings(at("192.0.2.2"))


BOMB = ", ".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12))
MANIFEST = (
    "kind: NodeSet\n---\nkind: NodeRollout\nmetadata: {namespace: n}\nspec: {nodeSets: [web], batches: [1, 50%]}\n"
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_is_read_however_it_was_saved(encoding):
    spec, namespace = spec_in(MANIFEST.replace("\n", "\r\n").encode(encoding), "f")
    assert (spec.batches, namespace) == ([1, "50%"], "n")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "exactly one NodeRollout"),
        ("a: [", "not valid YAML at line"),
        (MANIFEST.replace("50%", "0"), "batches is not valid"),
        (MANIFEST.replace("batches", "batch"), "batch is not a field"),
        (MANIFEST.replace("batches: [1, 50%]", f"extraVars: {{a0: &a0 x, {BOMB}}}"), "too large"),
        ("[" * 100_000, "not valid YAML"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_manifest_is_refused_with_its_fault(text, says):
    with pytest.raises(UserError, match=says):
        spec_in(text.encode(), "f")


def test_a_wave_keeps_to_the_topology_key_of_every_set_in_the_group():
    members = [member(f"web-{number}") for number in range(4)]
    for machine, feed in zip(members, "xyxy", strict=True):
        machine.host.metadata.labels["feed"] = feed
    of = view(members, disruption={"maxUnavailable": 4, "topologyKey": ZONE})
    of.budget.sets.append(node_set("db", disruption={"maxUnavailable": 4, "topologyKey": "feed"}))
    assert waves(planned(of, disruption="Reboot")) == ["02", "13"]


def test_an_approval_covers_the_image_that_a_class_has_pinned():
    moving = class_spec()
    moving.image.checksum = "https://example.com/SHA256SUMS"
    planned = drift.as_planned(moving, "sha256:a")
    assert planned != drift.as_planned(moving, "sha256:b")
    drift.require_as_planned("c", moving, planned, "sha256:a")
    drift.require_as_planned("c", moving, drift.class_digest(moving), "sha256:b")  # a plan from before any pin
    with pytest.raises(Waiting, match="moved on"):
        drift.require_as_planned("c", moving, planned, "sha256:b")
