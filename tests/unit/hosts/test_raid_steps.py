"""The steps of a change of RAID, against a BMC and an agent that do not always do their part."""

import asyncio
import contextlib
import inspect
from datetime import timedelta
from unittest.mock import AsyncMock, Mock

import pytest

from activities.hosts import raid as steps
from activities.operations.guard import Server
from temper.agent.main import ABILITIES
from temper.api.base import now
from temper.api.host import Hardware, Power, Request
from temper.api.problems import Blocked, Reason, Transient
from temper.api.reports import OrderResult
from temper.commands import holds, hosts
from temper.drivers.bmc.protocol import ChangeRefused
from temper.rules.hosts import data_disks, raid, raid_disks, raid_layout, raid_progress, registration, restores
from temper.rules.hosts.install_ids import new_install_id
from temper.rules.machines.lifecycle import after_deletion, may_hand_over
from temper.rules.operations import transitions
from temper.state.bmc_readings import Update, UpdateState
from temper.state.claim import DataOwner, KeptData
from temper.state.hold import Hold, TakeOver
from temper.state.operation import Operation
from temper.state.raid import RaidWork
from temper.state.record import HostRecord
from tests.unit import builders
from tests.unit.builders import CLAIM, class_spec, disk, facts, host, install, profile
from tests.unit.raid import controller, disk_of, drive, volume, wanted

OLD, NEW = volume("RAID0", "a", "b"), volume("RAID1", "a", "b", wwn="6B0")
OWNER = DataOwner(namespace="default", kind="NodeSet", name="ceph")
WANTED = wanted(("RAID1", 2))


def report(*disks):
    return builders.report(*disks).model_copy(update={"abilities": ABILITIES})


class Bench:
    """A server whose agent runs, and whose RAID0 is to become a RAID1. Each attempt comes ten seconds later."""

    def __init__(self, monkeypatch, type_, *disks, volumes=(OLD,), **known):
        self.clock, self.volumes, self.disks, self.sent, self.erased = now(), list(volumes), list(disks), [], []
        self.profile, self.residue = profile(raid=WANTED), "Blank"
        operation = Operation(type=type_, id="o", since=self.clock, host_uid="uid", agent=report(*disks))
        if type_ != "Provision":
            operation.raid = RaidWork(approved=raid_layout.consent(raid_layout.lay_out(WANTED, self._read()).changes))
        if type_ != "Configure":
            before = {"earlier": ["before"], "disk": "V6A0"} if type_ == "Reprovision" else {}
            known |= {"claim": CLAIM.model_copy(update={"owner": OWNER}), "install": install(**before)}
        self.server = Mock(Server, scope=Mock(), host=host(), facts=facts(operation=operation, **known))
        type(self.server).operation = property(lambda server: server.facts.operation)
        self.server.update = AsyncMock(side_effect=lambda change: change(self.facts, self.facts.operation))
        self.bmc = Mock(power=Power.ON, destroy=AsyncMock(side_effect=lambda send: send()), power_off=AsyncMock())
        self.configurator = self.bmc.driver.configurator
        self.configurator.controllers.side_effect = self._read
        self.configurator.change_volume.side_effect = self.carry_out
        self.configurator.tasks.return_value = []
        for name, stand_in in {
            "exclusively_for": lambda *_: contextlib.nullcontext(self.server),
            "control": lambda _: contextlib.nullcontext(self.bmc),
            "read_profile": AsyncMock(side_effect=lambda *_: self.profile),
            "now": lambda: self.clock,
        }.items():
            monkeypatch.setattr(steps, name, stand_in)

    @property
    def facts(self):
        return self.server.facts

    def _read(self):
        return [controller("a", "b", volumes=self.volumes)]

    def carry_out(self, change):
        self.sent.append("delete" if change.deletes else "make")
        others = [one for one in self.disks if not (one.wwn or one.serial in "ab")]
        self.volumes = [] if change.deletes else [NEW]
        self.disks = others + [disk_of(found, self.residue) for found in self.volumes]

    def call(self, step):
        return asyncio.run(inspect.getclosurevars(step).nonlocals["body"](Mock(), Mock()))

    def run(self, until=lambda: False):
        """Returns what it stops at, or None."""
        for _ in range(100):
            self.clock += timedelta(seconds=10)
            if until():
                return None
            try:
                turn = self.call(steps.advance_raid).next
            except Blocked as blocked:
                if blocked.problem.reason not in (Reason.CHANGING_RAID, Reason.BMC_ERROR):
                    return blocked.problem
                continue
            if turn == "Done":
                return None
            self._act_as_agent(turn)
        raise AssertionError("it does not end")

    def _act_as_agent(self, turn):
        operation = self.facts.operation
        boot_id = operation.agent.boot_id + "+" * (turn == "Restart")
        if turn == "AwaitErase":
            paths = [operation.order.disk, *operation.order.others]
            self.erased += paths
            blank = {"content": disk().content}
            self.disks = [one.model_copy(update=blank) if one.path in paths else one for one in self.disks]
            operation.result = OrderResult(order=operation.order.id)
            self.call(steps.await_raid_erase)
        if turn != "GoOn":
            operation.agent = report(*self.disks).model_copy(update={"boot_id": boot_id})


def test_a_volume_is_erased_before_it_is_deleted_and_a_new_one_that_shows_data_afterwards(monkeypatch):
    old, other = disk_of(OLD, "Unknown"), disk("Unknown")
    kept = KeptData(owner=OWNER, disks={one.key: one.content.fingerprint for one in (old, other)})
    bench = Bench(monkeypatch, "Configure", old, other, kept=kept)
    bench.residue = "Unknown"
    bench.run(until=lambda: bench.sent)
    assert (bench.erased, bench.facts.hardware.disks) == ([old.path], None)
    assert bench.run() is None
    assert (bench.sent, bench.erased) == (["delete", "make"], [old.path, disk_of(NEW).path])
    assert (list(bench.facts.kept.disks), bench.facts.hardware.raid[0].volumes) == ([other.key], [NEW])


def test_work_that_is_cut_short_leaves_no_machine_what_a_new_volume_shows(monkeypatch):
    bench = Bench(monkeypatch, "Configure", disk("Unknown"), volumes=())
    bench.run(until=lambda: bench.sent)
    assert data_disks.kept_on(bench.facts) == KeptData()
    assert (bench.run(), bench.facts.kept) == (None, None)


@pytest.mark.parametrize(
    ("seen", "known", "says"),
    [
        ([disk_of(OLD)], {}, None),
        ([disk_of(OLD, "Installed", "gone")], {"leftover": "gone"}, None),
        ([disk_of(OLD, "Installed", "other")], {"leftover": "gone"}, "holds data"),
        ([disk_of(OLD, "Unknown")], {"kept": KeptData(owner=OWNER)}, "holds data of NodeSet ceph"),
        ([disk_of(OLD, "Unknown")], {"take_over": TakeOver(uid="uid", running=False)}, "holds data"),
    ],
)
def test_an_install_destroys_only_what_it_could_have_erased_anyway(monkeypatch, seen, known, says):
    bench = Bench(monkeypatch, "Provision", *seen, **known)
    problem = bench.run()
    assert (problem.reason == Reason.RAID_NEEDS_CONSENT and says in problem.message) if says else problem is None
    assert bench.sent == ([] if says else ["delete", "make"])
    assert says or bench.facts.leftover is None


def test_an_install_does_not_take_drives_that_no_agent_can_see_for_blank(monkeypatch):
    assert "cannot see what is on the drive a" in Bench(monkeypatch, "Provision", volumes=()).run().message


def test_the_hold_ends_with_an_edit_of_the_profile_or_with_the_machine(monkeypatch):
    bench = Bench(monkeypatch, "Provision", volumes=())
    bench.facts.hold = Hold(problem=bench.run(), since=now())
    assert not raid.ends_hold(host(), bench.facts, bench.profile)
    assert raid.ends_hold(host(), bench.facts, profile())
    bench.facts.power = Power.OFF
    assert after_deletion(host(), bench.facts, class_spec(), now()).hold is None
    bench.facts.power = Power.ON  # a deletion powers off no Held server, so this one is not free
    assert after_deletion(host(), bench.facts, class_spec(), now()).hold.problem.reason == Reason.POWERED_ON


@pytest.mark.parametrize("since", [None, "other data", "other profile", "keep"])
def test_a_take_over_covers_only_what_the_hold_named(monkeypatch, since):
    bench = Bench(monkeypatch, "Provision", disk_of(OLD, "Unknown"))
    bench.run()
    named = bench.server.hold.call_args.args[1]
    bench.facts.take_over = TakeOver(uid="uid", running=True, named=named, data_disks={"keep": "Keep"}.get(since))
    if since == "other data":
        bench.facts.operation.agent = report(disk_of(OLD, "Installed", "x"))
    elif since == "other profile":
        bench.profile = profile(raid=wanted(("RAID0", 1)))
    assert (bench.run() is None, bool(bench.erased)) == (since is None, since is None)


@pytest.mark.parametrize(
    ("type_", "seen", "says"),
    [
        ("Configure", [disk_of(OLD, "Installed", "new")], "newer than the request"),
        ("Configure", [disk("Unknown", size=OLD.size)], "nothing shows whether it is /dev/S1"),
        ("Configure", [], "the agent does not see it"),
        ("Reprovision", [disk_of(OLD, "Unknown")], "no disk bears the machine's stamp"),
        ("Reprovision", [disk_of(OLD, "Installed", "x"), disk("Installed", "before")], "another Temper install"),
    ],
)
def test_what_an_approval_does_not_cover(monkeypatch, type_, seen, says):
    bench = Bench(monkeypatch, type_, *seen)
    if "newer" in says:
        bench.facts.operation.agent = report(disk_of(OLD, "Installed", new_install_id()))
    assert says in bench.run().message
    assert (bench.sent, bench.erased) == ([], [])


def test_an_edit_of_the_profile_gets_no_consent_and_does_not_divert_work_that_has_begun(monkeypatch):
    bench = Bench(monkeypatch, "Configure", disk_of(OLD))
    bench.profile = profile(raid=wanted(("RAID0", 1)))
    assert (bench.run().reason, bench.sent) == (Reason.REFUSED, [])
    bench.profile = profile(raid=WANTED)
    bench.run(until=lambda: bench.sent)
    bench.profile = None
    assert (bench.run(), bench.volumes) == (None, [NEW])


def test_a_rollout_hands_a_machine_only_the_changes_that_were_approved_and_drains_none_whose_drives_differ(monkeypatch):
    bench = Bench(monkeypatch, "Reprovision")
    bench.facts.hardware.raid, approved = [controller(*"ab", volumes=[OLD])], bench.facts.operation.raid.approved
    for edited in (None, profile(), profile(raid=wanted(("RAID0", 1))), profile(raid=wanted(("RAID0", 2)))):
        assert raid.as_approved(host(), bench.facts, edited, approved) is None
    bench.facts.operation.raid = raid.as_approved(host(), bench.facts, bench.profile, approved)
    asyncio.run(steps.require_planned_drives(bench.server, bench.bmc))
    bench.volumes = [volume("RAID0", "a", wwn="6C")]
    with pytest.raises(Blocked, match="is in another volume"):
        asyncio.run(steps.require_planned_drives(bench.server, bench.bmc))


def test_data_that_comes_after_the_erase_is_not_deleted(monkeypatch):
    bench = Bench(monkeypatch, "Configure", disk_of(OLD, "Unknown"))
    bench.run(until=lambda: bench.erased)
    bench.facts.operation.agent = report(disk_of(OLD, "Unknown"))
    assert ("has been written to since" in bench.run().message, bench.sent) == (True, [])


@pytest.mark.parametrize("arrives", [True, False])
def test_a_change_whose_answer_is_lost_is_made_once(monkeypatch, arrives):
    bench, lost = Bench(monkeypatch, "Configure", disk_of(OLD)), []

    def lose_the_first(change):
        if change in lost or arrives:
            bench.carry_out(change)
        if change not in lost:
            lost.append(change)
            raise Transient(Reason.BMC_ERROR, "No answer.")

    bench.configurator.change_volume.side_effect = lose_the_first
    assert (bench.run(), bench.sent) == (None, ["delete", "make"])


ERROR = Transient(Reason.BMC_ERROR, "The BMC failed: HTTP 500.")


@pytest.mark.parametrize("volumes", [(), (OLD,)], ids=["make", "delete"])
def test_a_bmc_that_keeps_failing_is_quoted_in_the_wait_and_then_fails_the_operation(monkeypatch, volumes):
    bench = Bench(monkeypatch, "Configure", *map(disk_of, volumes), volumes=volumes)
    bench.configurator.change_volume.side_effect = ERROR
    bench.run(until=lambda: bench.configurator.change_volume.called)
    with pytest.raises(Blocked, match="HTTP 500") as waits:
        bench.call(steps.advance_raid)
    assert waits.value.problem.reason == Reason.BMC_ERROR
    problem = bench.run()
    assert (problem.reason, "HTTP 500" in problem.message) == (Reason.CHANGE_FAILED, True)
    assert bench.configurator.change_volume.call_count == 2
    assert bench.bmc.power_off.call_count <= raid_progress.extra_boots(bench.facts.operation)


@pytest.mark.parametrize("shows", ["late", "after a POST"])
def test_a_volume_that_is_made_despite_an_error_and_has_no_task_is_not_asked_for_again(monkeypatch, shows):
    bench = Bench(monkeypatch, "Configure", volumes=())
    requests = bench.configurator.change_volume
    requests.side_effect = ERROR
    bench.run(until=lambda: requests.called)
    change, late = requests.call_args.args[0], bench.clock + timedelta(seconds=90)
    if shows == "late":
        bench.run(until=lambda: bench.clock > late)
        bench.carry_out(change)
    else:
        bench.bmc.power_off.side_effect = lambda: bench.volumes or bench.carry_out(change)
    assert (bench.run(), requests.call_count) == (None, 1)


def test_a_staged_change_whose_answer_is_lost_is_found_by_its_task(monkeypatch):
    bench = Bench(monkeypatch, "Configure", volumes=())

    def stage(change):
        bench.configurator.tasks.return_value = ["/task"]
        bench.bmc.power_off.side_effect = lambda: bench.volumes or bench.carry_out(change)
        raise Transient(Reason.BMC_ERROR, "No answer.")

    bench.configurator.change_volume.side_effect = stage
    bench.configurator.update_progress.return_value = Update(UpdateState.AWAITS_POST)
    assert (bench.run(), bench.configurator.change_volume.call_count, bench.volumes) == (None, 1, [NEW])


@pytest.mark.parametrize(
    ("answer", "says", "restarts"),
    [(ChangeRefused("no"), "refused to delete", 0), (["/task"], "It broke.", 0), ([None], "did not take", 1)],
)
def test_a_change_that_does_not_take_fails(monkeypatch, answer, says, restarts):
    bench = Bench(monkeypatch, "Configure", disk_of(OLD))
    bench.configurator.change_volume.side_effect = answer
    bench.configurator.update_progress.return_value = Update(UpdateState.FAILED, "It broke.")
    problem = bench.run()
    assert (problem.reason, says in problem.message) == (Reason.CHANGE_FAILED, True)
    assert bench.bmc.power_off.call_count == restarts


def test_a_controller_that_is_not_shown_is_not_one_whose_volume_is_gone(monkeypatch):
    bench = Bench(monkeypatch, "Configure", disk_of(OLD))
    bench.run(until=lambda: bench.sent)
    bench.configurator.controllers.side_effect = list
    with pytest.raises(Blocked, match="does not show the RAID controller"):
        bench.call(steps.advance_raid)


def test_a_reinstall_forgets_the_root_disk_that_is_gone_and_keeps_the_owner_of_the_others(monkeypatch):
    data = disk("Unknown")
    bench = Bench(monkeypatch, "Reprovision", disk_of(OLD, "Installed", "before"), data)
    assert (bench.run(), bench.facts.install.disk) == (None, None)
    assert data_disks.is_as_its_owner_left_it(data_disks.left_by(bench.facts), OWNER, [data])


@pytest.mark.parametrize("type_", ["Configure", "Provision", "Reprovision"])
@pytest.mark.parametrize("event", ["restore", "new board"])
def test_a_restore_or_a_new_board_voids_all_consent(monkeypatch, type_, event):
    bench = Bench(monkeypatch, type_, disk_of(OLD, "Installed", "before"), leftover="before", uid="earlier")
    bench.run(until=lambda: bench.facts.operation.order)
    bench.facts.operation.committed = bench.facts.operation.fenced = True
    if event == "restore":
        record = HostRecord(metadata={"name": "host.h", "namespace": "default", "uid": "later"}, spec=bench.facts)
        restores.take_in(record)
        after = record.spec
    else:
        after = registration.replaced(host(), bench.facts, Hardware(uuid=bench.facts.hardware.uuid), now())
    if type_ == "Configure":
        assert after.operation is None
        return
    assert after.operation.order is None
    bench.server.facts, after.operation.agent = after, report(disk_of(OLD))
    assert ("was restored, or the board replaced" in bench.run().message, bench.sent) == (True, [])


def test_protection_keeps_the_erase_of_a_configure_from_the_agent(monkeypatch):
    bench = Bench(monkeypatch, "Configure", disk_of(OLD, "Unknown"))
    bench.run(until=lambda: bench.facts.operation.order)
    assert may_hand_over(None, host(), bench.facts)
    assert not may_hand_over(None, host(annotations={"temper.metal/protect": "true"}), bench.facts)


def test_no_reinstall_changes_raid_unasked_and_no_install_that_has_begun_to_write():
    own = profile(raid=WANTED)
    for type_, disk_name, is_due in (
        ("Provision", None, True),
        ("Provision", "S1", False),
        ("Reprovision", None, False),
    ):
        known = facts(operation=Operation(type=type_, id="o"), install=install(disk=disk_name))
        assert raid.is_due(host(), known, known.operation, own) == is_due


@pytest.mark.parametrize("type_", ["Configure", "Provision", "Reprovision"])
def test_an_old_agent_which_erases_only_signatures_has_no_volume_deleted(monkeypatch, type_):
    old = disk_of(OLD, "Installed", "before")
    bench = Bench(monkeypatch, type_, old, leftover="before")
    bench.facts.operation.agent = builders.report(old)
    assert (bench.run().reason, bench.erased, bench.sent) == (Reason.AGENT_OUTDATED, [], [])


def test_nor_does_one_take_up_work_that_has_begun_but_it_may_install_where_nothing_is_to_change(monkeypatch):
    bench = Bench(monkeypatch, "Configure", disk_of(OLD, "Unknown"))
    bench.run(until=lambda: bench.facts.operation.raid.cleared)
    bench.facts.operation.agent = builders.report(*bench.disks)
    assert (bench.run().reason, bench.erased) == (Reason.AGENT_OUTDATED, [])
    bench = Bench(monkeypatch, "Provision", volumes=[NEW])
    bench.facts.operation.agent = builders.report(disk_of(NEW))
    assert bench.run() is None


@pytest.mark.parametrize("seen", ["this hold", "an earlier hold", "no hold"])
def test_a_take_over_says_that_raid_erases_and_agrees_only_to_the_hold_that_was_shown(monkeypatch, seen):
    bench = Bench(monkeypatch, "Provision", disk_of(OLD, "Unknown"))

    def hold():
        return Hold(problem=bench.run(), since=now(), named=bench.server.hold.call_args.args[1])

    shown = None if seen == "no hold" else hold()
    target, send = hosts.Target(host(), bench.facts.model_copy(update={"hold": shown}), "web"), AsyncMock()
    loss, word = holds.loss_by_take_over(target, keep_data_disks=False)
    monkeypatch.setattr(hosts, "send", send)
    monkeypatch.setattr(hosts, "is_answered", AsyncMock())
    asyncio.run(holds.take_over(Mock(), target, word))
    if seen == "an earlier hold":
        bench.profile = profile(raid=wanted(("RAID0", 1)))
    bench.facts.hold = hold()
    request = Request(id="r", action="take-over", uid="uid", **send.call_args.kwargs)
    bench.server.facts = registration.grant(request, host(), bench.facts, Power.ON, now(), claimant_exists=True)
    bench.facts.operation.agent = report(*bench.disks)
    bench.run()
    assert (bool(bench.erased), "ERASED" in loss) == (seen == "this hold", seen != "no hold")


def test_a_retry_that_chooses_afresh_leaves_no_erase_that_the_install_would_take_for_its_write(monkeypatch):
    bench = Bench(monkeypatch, "Provision", disk_of(OLD, "Installed", "gone"), leftover="gone")
    bench.run(until=lambda: bench.facts.operation.order)
    transitions._retry(bench.facts)
    assert bench.facts.operation.order is None


def test_no_machine_is_drained_or_erased_for_a_volume_whose_drive_has_begun_to_fail_since_the_plan(monkeypatch):
    bench = Bench(monkeypatch, "Reprovision", disk_of(OLD, "Installed", "before"))
    bench.facts.operation.raid.changes = raid_layout.lay_out(WANTED, [controller(*"ab", volumes=[OLD])]).changes
    bench.configurator.controllers.side_effect = lambda: [
        controller("a", drive("b", unusable="is failing"), volumes=bench.volumes)
    ]
    with pytest.raises(Blocked, match="the drive b is failing"):
        asyncio.run(steps.require_planned_drives(bench.server, bench.bmc))
    assert ("the drive b is failing" in bench.run().message, bench.erased) == (True, [])


def test_a_volume_that_is_kept_is_not_erased_for_sharing_its_wwn_with_one_that_goes(monkeypatch):
    twin = volume("RAID0", "c", id_="1", wwn=OLD.wwn)
    other = disk("Unknown", serial="other", wwn=disk_of(OLD).wwn)
    bench = Bench(monkeypatch, "Configure", disk_of(OLD, "Unknown"), other)
    bench.configurator.controllers.side_effect = lambda: [controller(*"abc", volumes=[*bench.volumes, twin])]
    problem = bench.run()
    assert (bench.erased, bench.sent) == ([], [])
    assert "2 disks" in problem.message


def test_nor_for_sharing_it_with_a_new_one():
    twin, new = volume("RAID0", "c", id_="1", wwn=NEW.wwn), disk_of(NEW, "Unknown")
    other = disk("Unknown", serial="other", wwn=new.wwn, size=NEW.size)
    changes = raid_layout.lay_out(WANTED, [controller(*"abc", volumes=[twin])]).changes
    work, after = RaidWork(changes=changes, known=[other.key]), [controller(*"abc", volumes=[NEW, twin])]
    assert raid_disks.to_erase_last(work, after, report(new, other)) == [new]
