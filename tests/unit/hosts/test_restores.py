"""What a Record authorises once it has been restored or moved."""

import pytest

from temper.api.base import BLOCK_MOVE, FORCE_DELETION, now
from temper.api.core import Node
from temper.api.host import Power
from temper.api.machine import MetalMachine
from temper.api.node_rollout import RolloutPhase
from temper.clients.kubernetes import parse
from temper.commands.backup.contents import portable
from temper.rules.fleet import membership
from temper.rules.hosts import restores
from temper.state.fleet_record import MemberFacts, RolloutFacts, RolloutRecord, SetFacts, SetRecord
from temper.state.hold import Adoption, TakeOver
from temper.state.operation import Operation
from temper.state.record import HostRecord
from tests.unit.builders import CLAIM, MACHINE, OTHER_UUID, UUID, facts, install
from tests.unit.fleets import member, node_set

CALL = {"bootId": "boot", "machineId": "first", "systemUuid": UUID, "addresses": [], "sshHostKeys": []}
JOINED = MACHINE.model_copy(update={"node": "web"})


def read(model, spec, uid="new"):
    raw = {"metadata": {"name": "r", "uid": uid, "creationTimestamp": now()}, "spec": spec.to_json() | {"uid": "old"}}
    return parse(model, raw)


def running(**changes):
    return facts(**{"claim": CLAIM, "install": install(state="Running", first_boot=CALL)} | changes)


def node(name="web", machine_id="first", uuid=UUID, ready="True", provider_id=MACHINE.provider_id):
    status = {
        "nodeInfo": {"machineID": machine_id, "systemUUID": uuid},
        "conditions": [{"type": "Ready", "status": ready}],
    }
    return Node(metadata={"name": name}, spec={"providerID": provider_id}, status=status)


def test_a_persons_word_is_void_after_a_restore_and_only_then():
    said = running(take_over=TakeOver(uid="uid", running=True), adoption=Adoption(), handled="all")
    assert read(HostRecord, said, uid="old").spec == said.model_copy(update={"uid": "old"})
    back = read(HostRecord, said)
    assert (back.spec.take_over, back.spec.adoption, back.spec.access, back.spec.handled) == (None,) * 4
    assert restores.is_in_doubt(back.spec)

    restores.dispel_doubt(back.spec)
    assert parse(HostRecord, back.manifest()).spec == back.spec


@pytest.mark.parametrize("type_", ["Reboot", "Repair", "Reprovision", "Maintenance", "Drain"])
@pytest.mark.parametrize("committed", [False, True])
def test_an_operation_that_has_not_had_the_server_off_is_called_off(type_, committed):
    under_way = running(operation=Operation(type=type_, id="op", committed=committed))
    assert BLOCK_MOVE in read(HostRecord, under_way, uid="old").manifest()["metadata"]["annotations"]
    back = read(HostRecord, under_way)
    assert (back.spec.operation, back.spec.claim.last.description) == (None, restores.CALLED_OFF)
    assert BLOCK_MOVE not in back.manifest()["metadata"]["annotations"]


def test_a_reboot_that_had_the_server_off_only_powers_it_on():
    back = read(HostRecord, running(operation=Operation(type="Reboot", id="op", committed=True, fenced=True))).spec
    assert (back.operation.fenced, back.operation.cleared) == (True, True)


@pytest.mark.parametrize(
    ("adopted", "type_", "power", "needed"),
    [
        (False, "Reboot", Power.ON, True),
        (False, "Reboot", Power.UNKNOWN, True),
        (False, "Deprovision", Power.OFF, False),
        (True, "Reboot", Power.OFF, False),
        (True, "Deprovision", Power.OFF, True),
        (True, "Reprovision", Power.OFF, True),
    ],
)
def test_a_server_that_is_off_needs_no_proof_if_a_stamp_guards_its_disk(adopted, type_, power, needed):
    before, operation = running(install=install(state="Running", adopted=adopted)), Operation(type=type_, id="op")
    assert not restores.needs_proof(before, operation, power)
    assert restores.needs_proof(read(HostRecord, before).spec, operation, power) == needed


@pytest.mark.parametrize(
    ("found", "confirms", "contradicts"),
    [
        (node(), True, False),
        (node(ready="Unknown"), False, False),
        (node(uuid=OTHER_UUID), False, False),
        (node(machine_id="reinstalled"), False, True),
        (node("db", machine_id="other", provider_id="temper://default/db"), False, True),
        (node("db", machine_id="other", ready="Unknown"), False, False),
    ],
)
def test_a_node_speaks_for_an_install_only_while_it_is_ready_on_that_server(found, confirms, contradicts):
    assert restores.node_confirms(found, JOINED, running()) == confirms
    assert bool(restores.foreign_node([found], JOINED, running())) == contradicts


@pytest.mark.parametrize("started", [None, now()])
def test_a_rollout_that_had_not_ended_comes_back_cancelled(started):
    rollout = RolloutFacts(name="r", id="r", spec={"nodeSets": ["web"]}, approved="plan", started=started)
    back = read(RolloutRecord, rollout).spec
    assert (back.approved, back.cancelled) == (None, True)
    assert not read(RolloutRecord, rollout.model_copy(update={"outcome": RolloutPhase.SUCCEEDED})).spec.cancelled


def test_a_set_that_was_removing_a_member_asks_again():
    members = [member(f"web-{number}") for number in range(4)]
    known = {member.name: MemberFacts(id=member.name) for member in members}
    shrinking = SetFacts(name="web", id="set", members=known, unwanted=["web-3"], approved=["web-3"])
    back = read(SetRecord, shrinking).spec
    changes = membership.decide(node_set(replicas=3), back, members, [])
    assert (changes.delete, changes.proposal.remove) == ([], ["web-3"])

    back.proposal = changes.proposal
    membership.approve(back, membership.proposal_digest(changes.proposal))
    assert [member.name for member in membership.decide(node_set(replicas=3), back, members, []).delete] == ["web-3"]


def test_an_adopted_install_is_confirmed_only_by_the_system_that_was_adopted():
    adopted = running(install=install(state="Running", adopted=True))
    machine = JOINED.model_copy(update={"adopted_system": "first"})
    assert restores.node_confirms(node(), machine, adopted)
    reinstalled = node(machine_id="another owner's")
    assert not restores.node_confirms(reinstalled, machine, adopted)
    assert restores.foreign_node([reinstalled], machine, adopted)


def test_a_deletion_that_was_only_draining_is_called_off_and_its_force_is_not_kept():
    assert read(HostRecord, running(operation=Operation(type="Deprovision", id="op"))).spec.operation is None
    raw = {"metadata": {"name": "web", "namespace": "n", "labels": {FORCE_DELETION: "true", "a": "b"}}}
    assert portable(MetalMachine, raw)["metadata"]["labels"] == {"a": "b"}


def test_a_record_that_was_never_updated_is_doubted_after_a_restore_too():
    raw = {"metadata": {"name": "r", "namespace": "n", "uid": "old"}, "spec": running().to_json()}
    restored = portable(HostRecord, raw)
    restored["metadata"]["uid"] = "new"
    assert restores.is_in_doubt(parse(HostRecord, restored).spec)
