"""No server is started, stopped or given up unless someone asked."""

import json

from hypothesis import given
from hypothesis import strategies as st

from temper.api.base import REQUEST, Metadata
from temper.api.host import Hardware, Power, Request
from temper.api.reports import FirstBoot
from temper.rules.hosts import booting, registration, restores
from temper.rules.hosts.booting import Move
from temper.rules.machines import lifecycle
from temper.rules.network import addresses
from temper.state.fleet_record import RolloutFacts, RolloutRecord
from temper.state.operation import Boot, BootSource, Operation
from temper.state.record import HostRecord
from tests.properties.strategies import PROBLEM, T0, decided, hosts, nodes, one, operations, powers, servers
from tests.unit.builders import CLAIM, MACHINE, OTHER_UUID, UUID, facts, host, install

sources = one(*BootSource)
actions = one("take-over", "adopt", "replace", "confirm-off")


def read_with(uid, server):
    record = HostRecord(metadata=Metadata(name="host.h", uid=uid, creation_timestamp=T0), spec=server)
    restores.take_in(record := record.model_copy(deep=True))
    return record.spec


@given(servers(), operations(), sources, powers)
def test_a_running_server_is_restarted_only_if_temper_started_or_adopted_it_or_was_given_it(
    server, operation, source, power
):
    server.claim = server.claim and server.claim.model_copy(update={"started": False})
    move = decided(booting.next_move, host(), server, operation, source, power, T0)
    if power != Power.OFF and move not in (None, Move.NOTHING):
        given_up = server.take_over and server.take_over.uid == "uid" and server.take_over.running
        assert given_up or (server.install and server.install.adopted)


@given(st.lists(st.tuples(sources, one("stays on", "loses power", "command lost", "reply lost")), min_size=6))
def test_an_operation_boots_a_server_a_few_times_at_most_and_a_repeated_step_never_does(attempts):
    server, operation = facts(claim=CLAIM.model_copy(update={"started": True})), Operation(type="Provision", id="o")
    running, boots = None, 0
    for source, fate in attempts:
        move = decided(booting.next_move, host(), server, operation, source, Power.ON if running else Power.OFF, T0)
        assert running != source or move == Move.NOTHING
        if move in (None, Move.NOTHING):
            continue
        if move != Move.FINISH_START:
            operation.boot = Boot(source=source, number=operation.boot.number + 1 if operation.boot else 1)
        boots += fate != "command lost"
        running = source if fate in ("stays on", "reply lost") else None
        operation.boot.accepted = fate in ("stays on", "loses power")
    assert boots <= booting.MAX_BOOTS


@given(servers(), powers)
def test_a_sighting_never_lifts_a_hold_and_holds_a_server_that_nobody_accounts_for(server, power):
    hold = registration.hold_after_sighting(host(), server, power, T0)
    given_up = server.take_over and server.take_over.uid == "uid" and server.take_over.running
    if server.hold:
        assert hold == server.hold
    elif not (server.claim or server.adoption or given_up):
        assert (hold is None) == (power == Power.OFF)


@given(servers(), actions, powers, st.booleans())
def test_a_request_counts_once_and_gives_away_only_what_the_person_saw(server, action, power, claimant_exists):
    request = Request(id="r", action=action, uid="uid")
    asked = host(annotations={REQUEST: json.dumps(request.to_json())})
    server.take_over, before = None, server.model_copy(deep=True)
    assert registration.new_request(asked, server) == request.model_copy(update={"by": "someone (unverified)"})
    after = registration.grant(request, host(), server, power, T0, claimant_exists=claimant_exists)
    assert registration.new_request(asked, after) is None
    assert action == "take-over" or after.take_over is None
    assert not (power == Power.OFF and registration.may_power_off_stranger(asked, after))
    if claimant_exists and before.install and before.install.disk and not before.hold:
        assert (after.take_over, after.install) == (None, before.install), "it is a machine's, in good standing"


@given(servers())
def test_nothing_that_was_said_of_a_server_counts_for_its_replacement(server):
    after = registration.replaced(host(), server, Hardware(uuid=OTHER_UUID), T0)
    assert (after.take_over, after.adoption) == (None, None)
    assert not (after.install and after.install.state == "Running" and not after.install.unconfirmed)


@given(servers())
def test_a_record_that_has_not_moved_is_read_as_it_is(server):
    assert read_with("record", server) == server


@given(servers(), operations(), powers)
def test_a_restored_record_authorises_nothing_on_a_running_server(server, asked, power):
    after = read_with("restored", server)
    assert (after.take_over, after.adoption) == (None, None)
    assert after.epoch > server.epoch
    assert after.install == server.install
    assert not after.claim or power == Power.OFF or restores.needs_proof(after, asked, power)
    assert read_with("restored", after) == after, "every reader comes to the same, however often"


@given(servers(), operations())
def test_a_restore_revives_no_request_to_take_a_running_machine_down(server, operation):
    operation.committed = operation.fenced = False
    server.claim, server.install, server.operation = CLAIM, install(state="Running"), operation
    left = read_with("restored", server).operation
    assert left is None or left.type == "Provision"


@given(servers(), operations())
def test_an_install_that_had_not_begun_in_the_snapshot_may_have_inserted_its_iso_since(server, operation):
    operation.type, operation.media = "Provision", False
    server.claim, server.install, server.operation = CLAIM.model_copy(update={"started": False}), None, operation
    assert read_with("restored", server).operation.media


@given(one(None, "digest"), one(None, T0), st.booleans())
def test_a_restored_rollout_that_had_not_ended_never_goes_on(approved, started, paused):
    known = {"name": "r", "id": "r", "uid": "record", "spec": {"nodeSets": ["web"], "disruption": "Reimage"}}
    rollout = RolloutFacts(approved=approved, started=started, paused=paused, **known)
    restores.take_in(record := RolloutRecord(metadata=Metadata(name="rollout.r", uid="restored"), spec=rollout))
    assert (record.spec.cancelled, record.spec.approved) == (True, None)


@given(nodes, one("system", ""))
def test_only_a_ready_node_of_this_very_install_confirms_it(node, system):
    call = FirstBoot(boot_id="boot", machine_id=system, system_uuid=UUID, addresses=[], ssh_host_keys=[])
    if restores.node_confirms(node, MACHINE, facts(install=install(state="Running", first_boot=call))):
        info = node.status.node_info
        assert (node.ready, info.system_uuid) == (True, UUID)
        assert info.boot_id == "boot" or info.machine_id == "system" == system


@given(servers(), st.booleans())
def test_addresses_that_reached_a_disk_are_released_only_once_the_server_is_off(server, bound):
    on_a_disk = (server.install.disk or server.install.adopted) if server.install else bound
    if on_a_disk and addresses.may_release(server, bound=bound):
        assert server.power == Power.OFF
        assert server.operation.fenced, "an Off from before the operation may be out of date"


@given(servers(), hosts(), one("Abandon", "ConfirmOff"))
def test_abandoning_a_server_leaves_it_held_and_only_a_persons_word_counts_as_off(server, resource, word):
    server.claim, server.power = CLAIM.model_copy(update={"started": True}), Power.ON
    server.operation = Operation(type="Deprovision", id="o")
    lifecycle.abandon(server, word, PROBLEM, T0)
    once = server.model_copy(deep=True)
    lifecycle.abandon(server, word, PROBLEM, T0)
    assert server == once
    assert booting.is_fenced(server) == (word == "ConfirmOff")
    assert registration.hold_after_edit(resource, server)
