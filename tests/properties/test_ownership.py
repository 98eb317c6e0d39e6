"""One server has one owner, and so has one Node. Temper takes from a Node only what it put there."""

from uuid import UUID

from hypothesis import given
from hypothesis import strategies as st

from temper.api.base import ID, PAUSED, PROTECT
from temper.api.core import Node
from temper.api.host import Hardware, Serials
from temper.api.machine import MetalMachine
from temper.api.machine_class import NodeTemplate
from temper.api.reports import FirstBoot
from temper.rules.hosts import choice, identity
from temper.rules.hosts.choice import Candidate, Demand
from temper.rules.nodes import marks as node_marks
from temper.rules.nodes import matching
from temper.state.record import ServerFacts
from tests.properties.strategies import HOLD, decided, merged, node, one, zones
from tests.properties.strategies import nodes as any_node
from tests.unit.builders import CLAIM, MACHINE, OTHER_UUID, class_spec, facts, host, install, machine
from tests.unit.builders import UUID as OWN_UUID

UNFIT = {
    "claimed": ({}, {"claim": CLAIM}),
    "held": ({}, {"hold": HOLD}),
    "unregistered": ({}, {"access": None}),
    "small": ({}, {"hardware": Hardware(uuid=OWN_UUID, cpus=2)}),
    "paused": ({"annotations": {PAUSED: "true"}}, {}),
    "protected": ({"annotations": {PROTECT: "yes"}}, {}),
    "maintenance": ({"maintenance": True}, {}),
    "uncached": ({"site": "far"}, {}),
}
CLASS_SPEC = class_spec(hardware={"minCPUs": 8})


@given(st.lists(st.tuples(one(*["free"] * 4, *UNFIT), zones), max_size=6), one(None, "h0", "h1"), one(None, "h2"))
def test_machines_get_every_host_that_is_free_once_and_no_other(rack, reserved, earlier):
    pool = [
        Candidate(host(f"h{n}", zone, **of_host), facts(f"h{n}", **of_record))
        for n, (state, zone) in enumerate(rack)
        for of_host, of_record in [UNFIT.get(state, ({}, {}))]
    ]
    demand, taken = Demand(machine(), CLASS_SPEC, frozenset({"default"}), frozenset({reserved})), []
    while chosen := decided(choice.choose_host, demand, pool, earlier):
        assert chosen is choice.choose_host(demand, pool[::-1], earlier)
        assert chosen.host.name not in taken
        taken.append(chosen.host.name)
        chosen.facts.claim = CLAIM
    assert set(taken) == {f"h{n}" for n, (state, _) in enumerate(rack) if state == "free"} - {reserved}


spellings = one(str, lambda uuid: f" {str(uuid).upper()}\n", lambda uuid: uuid.hex, "{{{}}}".format)


@given(st.uuids(version=4), st.integers(0, 127), spellings, st.booleans())
def test_a_server_is_known_in_any_spelling_and_is_taken_for_no_other(uuid, bit, spell, swapped):
    pinned = identity.server_uuid(spell(uuid))
    assert identity.same_server(pinned, spell(UUID(bytes=uuid.bytes_le) if swapped else uuid))
    assert not identity.same_server(pinned, spell(UUID(int=uuid.int ^ 1 << bit)))


guid_orders = one(lambda uuid: uuid.bytes_le, lambda uuid: uuid.bytes[::-1], lambda uuid: uuid.bytes)
serial_numbers = st.from_regex(r"[A-Z]{2}7K2[0-9]{1,4}", fullmatch=True)


@given(st.uuids(version=4) | st.uuids(), guid_orders, st.booleans(), st.uuids(version=4))
def test_a_server_is_one_identity_whatever_order_its_bmc_sends_the_uuid_in(uuid, order, old_kernel, other):
    guid = identity.uuid_of_guid(order(uuid))
    by_ipmi, by_redfish = Hardware(uuid=guid), Hardware(uuid=str(uuid))
    shown = str(UUID(bytes=uuid.bytes_le) if old_kernel else uuid)
    assert identity.is_server(by_ipmi, shown, None)
    assert identity.may_be_server(by_ipmi, shown)
    assert identity.identify(by_redfish, guid, Serials) == by_redfish.uuid
    assert identity.as_known(guid, by_redfish.uuid) == guid
    for one_host, another in ((by_ipmi, by_redfish), (by_redfish, by_ipmi)):
        assert another.uuid in (one_host.uuid, *identity.other_names(one_host))
    assert identity.may_be_server(by_ipmi, str(other)) == (other == uuid)


@given(serial_numbers, serial_numbers | one("", "Default string"), serial_numbers, one("", OWN_UUID, str(UUID(int=0))))
def test_without_a_uuid_only_the_boards_own_serial_number_shows_the_server(board, shown, product, uuid):
    serials = Serials(board=board, product=product)
    hardware = Hardware(uuid=identity.uuid_of_serials(serials), serials=serials)
    assert identity.is_server(hardware, uuid, Serials(board=shown, product=product)) == (shown == board)
    assert identity.is_server(hardware, uuid, Serials(board=board.lower()))
    assert not identity.is_server(hardware, hardware.uuid, None)
    assert identity.may_be_server(hardware, uuid)


@given(one(None, "machine-id", "other"), one("c", "d"), one(None, "h"), one("MetalMachine", "TemperMachine"))
def test_a_namesake_never_inherits_a_machines_record(id_, class_, named_host, kind):
    metadata = {"name": "web", "annotations": {ID: id_} if id_ else {}}
    resource = MetalMachine(metadata=metadata, spec={"machineClass": class_, "host": named_host})
    same = kind == "MetalMachine" and (id_ == "machine-id" if id_ else (class_, named_host) == ("c", None))
    assert bool(identity.own_facts(resource, MACHINE.model_copy(update={"kind": kind}))) == same


@given(one("gone", None, "host-id", "other"), st.booleans(), one(None, CLAIM))
def test_a_servers_lock_is_not_broken_while_its_host_or_a_machine_on_it_may_be_there(id_, has_record, claim):
    lock = ServerFacts(name=OWN_UUID, id="host-id", host="h", host_namespace="default")
    owner = None if id_ == "gone" else host(annotations={ID: id_} if id_ else {})
    if id_ == "host-id" or (has_record and claim):
        assert not identity.lock_is_abandoned(lock, owner, facts(sought=OWN_UUID, claim=claim) if has_record else None)
    elif id_ == "gone":
        assert identity.lock_is_abandoned(lock, owner, facts(sought=OWN_UUID) if has_record else None)


clusters = st.lists(any_node, max_size=3, unique_by=lambda candidate: candidate.name)


@given(clusters)
def test_no_node_is_two_machines(cluster):
    other = MACHINE.model_copy(update={"name": "db", "id": "db-id", "provider_id": "temper://default/db-id"})
    ours = decided(matching.own_node, cluster, MACHINE, facts())
    assert ours is decided(matching.own_node, cluster[::-1], MACHINE, facts())
    if ours:
        assert ours is not decided(matching.own_node, cluster, other, facts(hardware=Hardware(uuid=OTHER_UUID)))
        assert ours.spec.provider_id == MACHINE.provider_id or ours.status.node_info.system_uuid == OWN_UUID


@given(clusters, one("system", ""))
def test_a_machine_has_joined_only_by_a_ready_node_of_this_install(cluster, system):
    call = FirstBoot(boot_id="boot", machine_id=system, system_uuid=OWN_UUID, addresses=[], ssh_host_keys=[])
    if joined := decided(matching.joined_node, cluster, MACHINE, facts(install=install(first_boot=call))):
        assert joined.ready
        assert joined.status.node_info.boot_id == "boot" or joined.status.node_info.machine_id == "system" == system


@given(any_node)
def test_the_index_finds_every_node_that_concerns_a_machine(candidate):
    if matching.concerns(candidate, MACHINE, facts()):
        assert matching.clues_on(candidate) & matching.clues_to(MACHINE, facts())


def patched(before, patch):
    return Node.model_validate(merged(before.to_json(), patch or {}))


marks = st.dictionaries(one("a", "b"), one("", "1"), max_size=2)
templates = st.builds(
    lambda labels, tainted: NodeTemplate(
        labels=labels,
        annotations=labels,
        taints=[{"key": key, "value": value or None, "effect": "NoSchedule"} for key, value in tainted.items()],
    ),
    marks,
    marks,
)


@given(st.lists(templates, min_size=1, max_size=3))
def test_a_node_follows_each_template_and_is_as_it_was_once_there_is_none(edits):
    original = node(taints=[{"key": "theirs", "effect": "NoExecute"}])
    original.metadata.labels = original.metadata.annotations = {"theirs": "1"}
    current = original
    for template in edits:
        current = patched(current, node_marks.follow_template(current, template))
        assert current.metadata.labels == {"theirs": "1"} | template.labels
        taints = {taint["key"]: taint.get("value") for taint in current.spec.taints}
        assert taints == {"theirs": None} | {taint.key: taint.value for taint in template.taints}
        assert node_marks.follow_template(current, template) is None
    assert patched(current, node_marks.follow_template(current, None)) == original


@given(st.booleans(), st.lists(st.booleans()))
def test_a_persons_cordon_outlasts_any_of_tempers_and_tempers_own_is_lifted(by_a_person, cordons):
    current = original = node(unschedulable=by_a_person)
    for cordon in cordons:
        current = patched(current, (node_marks.cordon if cordon else node_marks.uncordon)(current))
        assert current.spec.unschedulable == (cordon or by_a_person)
    assert patched(current, node_marks.uncordon(current)) == original
