import pytest

from temper.api.core import Node
from temper.api.problems import Expecting
from temper.rules.nodes import joined_node, own_node
from tests.unit.builders import MACHINE, OTHER_UUID, UUID, facts, install

BOOTED = facts(install=install(first_boot={"bootId": "now", "systemUuid": UUID, "addresses": [], "sshHostKeys": []}))


def node(name="web", uuid=UUID, provider_id="", boot="now", ready="True"):
    status = {"nodeInfo": {"systemUUID": uuid, "bootID": boot}, "conditions": [{"type": "Ready", "status": ready}]}
    return Node(metadata={"name": name}, spec={"providerID": provider_id}, status=status)


@pytest.mark.parametrize("ours", [node(), node("web.example.com"), node("renamed", provider_id=MACHINE.provider_id)])
def test_a_node_is_matched(ours):
    assert joined_node([node("db", OTHER_UUID), ours], MACHINE, BOOTED) == ours


def test_the_system_uuid_alone_is_enough_only_for_an_adopted_server():
    earlier = node("earlier", provider_id="metal3://x")
    assert own_node([earlier], MACHINE, BOOTED) is None
    assert own_node([earlier], MACHINE, facts(install=install(adopted=True))) == earlier


@pytest.mark.parametrize(
    "nodes",
    [
        [node(uuid=OTHER_UUID)],
        [node(provider_id="temper://default/another")],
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
