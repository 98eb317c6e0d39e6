import pytest

from temper.api.core import Node
from temper.api.problems import Expecting, Polling
from temper.rules.nodes.matching import is_left_by, joined_node, node_to_drain, own_node
from tests.unit.builders import MACHINE, OTHER_UUID, UUID, facts, install

BOOTED = facts(install=install(first_boot={"bootId": "now", "systemUuid": UUID, "addresses": [], "sshHostKeys": []}))


def node(name="web", uuid=UUID, provider_id="", boot="now", ready="True"):
    status = {"nodeInfo": {"systemUUID": uuid, "bootID": boot}, "conditions": [{"type": "Ready", "status": ready}]}
    return Node(metadata={"name": name}, spec={"providerID": provider_id}, status=status)


@pytest.mark.parametrize(
    "ours",
    [
        node(),
        node("web.example.com"),
        node("renamed", provider_id=MACHINE.provider_id),
        node("renamed"),
        *(node(provider_id=given) for given in ("k3s://web", "rke2://web", "aws:///a/i-1", "temper://default/another")),
    ],
)
def test_a_node_is_matched(ours):
    assert joined_node([node("db", OTHER_UUID), ours], MACHINE, BOOTED) == ours


def test_the_system_uuid_alone_is_enough_only_for_an_adopted_server():
    earlier = node("earlier", provider_id="metal3://x", boot="earlier")
    assert own_node([earlier], MACHINE, BOOTED) is None
    assert own_node([earlier], MACHINE, facts(install=install(adopted=True))) == earlier


@pytest.mark.parametrize(
    "nodes",
    [
        [node(uuid=OTHER_UUID)],
        [node(provider_id="temper://default/another", boot="earlier")],
        [node(), node("web.example.com")],
        [node("a", provider_id=MACHINE.provider_id), node("b", provider_id=MACHINE.provider_id)],
    ],
)
def test_a_node_in_doubt_is_nobody_s(nodes):
    with pytest.raises(Expecting, match="leaves it alone"):
        own_node(nodes, MACHINE, BOOTED)


@pytest.mark.parametrize(("stale", "says"), [(node(boot="earlier"), "this boot"), (node(ready="Unknown"), "not Ready")])
def test_only_a_ready_node_from_this_boot_is_proof(stale, says):
    with pytest.raises(Expecting, match=says):
        joined_node([stale], MACHINE, BOOTED)


JOINED = MACHINE.model_copy(update={"node": "web", "provider_id": "k3s://web", "node_system": "ours"})
OURS = node(provider_id="k3s://web")


@pytest.mark.parametrize(
    ("nodes", "drained"),
    [
        ([], None),
        ([node("db", OTHER_UUID)], None),
        ([OURS, node("db", OTHER_UUID)], "web"),
        ([OURS, node("old", boot="earlier", ready="Unknown")], "web"),
        ([node("renamed", provider_id="k3s://renamed")], "renamed"),
        ([node(uuid=OTHER_UUID, provider_id="k3s://web")], "web"),  # its board was swapped
    ],
)
def test_the_node_to_drain_is_found_or_surely_absent(nodes, drained):
    found = node_to_drain(nodes, JOINED, BOOTED)
    assert (found and found.name) == drained


@pytest.mark.parametrize(
    "nodes",
    [
        [OURS, node("second")],
        [OURS, node("second", ready="Unknown")],
        [OURS, node("second", boot="another")],
        [node("unknown", boot="another")],
        [node("unknown", boot="another", ready="Unknown")],
        [node(uuid=OTHER_UUID, provider_id="k3s://web", boot="another")],
        [node(uuid=OTHER_UUID, boot="another"), node("renamed")],
        [node(uuid="")],
    ],
)
def test_any_doubt_about_the_node_to_drain_is_a_wait(nodes):
    with pytest.raises(Polling, match="Node"):
        node_to_drain(nodes, JOINED, BOOTED)


def test_a_later_machine_s_node_is_not_taken_for_what_a_deleted_one_left():
    left, later = (OURS.model_copy(deep=True) for _ in range(2))
    left.status.node_info.machine_id, later.status.node_info.machine_id = "ours", "later"
    assert (is_left_by(left, JOINED), is_left_by(later, JOINED)) == (True, False)
