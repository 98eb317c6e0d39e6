"""A server whose BMC gives no UUID."""

import uuid

import pytest

from temper.agent import first_boot
from temper.api.base import SERVER
from temper.api.core import Node
from temper.api.host import Hardware, Serials
from temper.api.problems import Expecting, Held
from temper.rules.hosts import identity
from temper.rules.hosts.disks import check_identity
from temper.rules.hosts.restores import node_confirms
from temper.rules.nodes.matching import clues_on, clues_to, joined_node, own_node
from tests.unit.builders import CLAIM, MACHINE, OTHER_UUID, UUID, facts, host, install, report

SERIALS = Serials(board="CN7016345600AB", product="7XK2Q52")
BY_SERIAL = Hardware(uuid=identity.uuid_of_serials(SERIALS), serials=SERIALS)
BY_UUID = Hardware(uuid=UUID, serials=SERIALS)
CALL = {"bootId": "first", "machineId": "system", "systemUuid": "", "addresses": [], "sshHostKeys": []}
BOOTED = facts(hardware=BY_SERIAL, claim=CLAIM, install=install(first_boot=CALL))


@pytest.mark.parametrize(
    "text",
    [
        *("", "   ", "N/A", "None", "To be filled by O.E.M.", "Default string", "Not Specified", "Base Board Serial#1"),
        *("0123456789", "123456789", "1234567890AB", "0123456789AB", "00000000", "000000001", "XXXXXXX123", "........"),
    ],
)
def test_a_placeholder_is_no_serial_number(text):
    assert identity.uuid_of_serials(Serials(board=text, product=text)) is None


@pytest.mark.parametrize("guid", [bytes(16), b"\xff" * 16, b" " * 16, bytes(range(1, 17)), b"", b"short"])
def test_a_placeholder_is_no_guid(guid):
    assert identity.uuid_of_guid(guid) is None


@pytest.mark.parametrize("placeholder", sorted(identity.PLACEHOLDERS))
def test_a_placeholder_is_one_in_every_byte_order(placeholder):
    assert {
        identity.uuid_of_guid(raw) for raw in (placeholder.bytes, placeholder.bytes_le, placeholder.bytes[::-1])
    } == {None}
    assert identity.may_be_server(BY_UUID, str(placeholder))


def test_the_identity_that_is_made_of_a_serial_number_never_changes():
    assert BY_SERIAL.uuid == "112f4dd4-0d92-5bb3-8aeb-62dec84e010f"


@pytest.mark.parametrize(
    ("known", "guid", "serials", "found"),
    [
        (None, UUID, SERIALS, UUID),
        (None, None, SERIALS, BY_SERIAL.uuid),
        (None, None, Serials(), None),
        (BY_SERIAL, UUID, SERIALS, BY_SERIAL.uuid),  # the BMC has learnt the UUID
        (BY_UUID, None, SERIALS, UUID),  # or forgotten it
        (BY_UUID, OTHER_UUID, SERIALS, OTHER_UUID),
        (BY_SERIAL, UUID, Serials(board="CN7016345600AC", product=SERIALS.product), UUID),
        (Hardware(uuid=UUID), None, Serials(), None),
    ],
)
def test_a_server_keeps_its_identity_only_while_it_is_the_same_board(known, guid, serials, found):
    assert identity.identify(known, guid, lambda: serials) == found


def test_a_products_serial_number_does_not_stand_in_for_a_forgotten_uuid():
    shared = Serials(product=SERIALS.product)
    assert identity.identify(Hardware(uuid=UUID, serials=shared), None, lambda: shared) not in (None, UUID)


@pytest.mark.parametrize("board", [SERIALS.board, f".{SERIALS.product}.{SERIALS.board}.", f"/7XK2Q52/{SERIALS.board}/"])
def test_the_agent_shows_its_server_by_the_serial_number(board):
    check_identity(host(), BOOTED, report(uuid="").model_copy(update={"serials": Serials(board=board)}))


@pytest.mark.parametrize("serials", [None, Serials(), Serials(board="CN7016345600AC", product=SERIALS.product)])
def test_the_right_mac_on_another_board_holds_the_host(serials):
    shown = report(uuid="").model_copy(update={"serials": serials})
    with pytest.raises(Held, match=f"instead of {SERIALS.board}"):
        check_identity(host(bootMAC=shown.macs[0]), BOOTED, shown)


def test_serial_numbers_do_not_outweigh_a_uuid():
    with pytest.raises(Held, match=OTHER_UUID):
        check_identity(host(), facts(hardware=BY_UUID), report(uuid=OTHER_UUID).model_copy(update={"serials": SERIALS}))


def test_a_system_reports_what_its_firmware_has_set(tmp_path, monkeypatch):
    monkeypatch.setattr(first_boot, "DMI", tmp_path)
    (tmp_path / "board_serial").write_bytes(b"\xff" * 300)
    (tmp_path / "product_serial").write_text("7XK2Q52 \n")
    found = first_boot.dmi_identity()
    assert (found["systemUuid"], Serials(**found["serials"]).product) == ("", "7XK2Q52")


def node(name="web", boot="first", system="system", annotations=None):
    info = {"systemUUID": str(uuid.UUID(int=0)), "bootID": boot, "machineID": system}
    status = {"nodeInfo": info, "conditions": [{"type": "Ready", "status": "True"}]}
    return Node(metadata={"name": name, "annotations": annotations or {}}, status=status)


@pytest.mark.parametrize("ours", [node(), node(boot="later"), node("renamed")])
def test_its_node_is_the_system_that_made_the_first_boot_call(ours):
    assert joined_node([node("db", "other", "other"), ours], MACHINE, BOOTED) == ours
    assert clues_on(ours) & clues_to(MACHINE, BOOTED)
    assert node_confirms(ours, MACHINE, BOOTED)


def test_a_node_from_the_same_uncleaned_image_is_not_its_node():
    assert own_node([node("db", boot="other")], MACHINE, BOOTED) is None


@pytest.mark.parametrize("name", ["web", "other"])
def test_an_adopted_servers_node_is_the_one_that_a_person_names(name):
    adopted = facts(hardware=BY_SERIAL, claim=CLAIM, install=install(adopted=True))
    with pytest.raises(Expecting, match=f"annotate node NODE {SERVER}={BY_SERIAL.uuid}"):
        joined_node([node(name)], MACHINE, adopted)
    named = node(name, annotations={SERVER: BY_SERIAL.uuid})
    assert joined_node([named], MACHINE, adopted) == named
    assert clues_on(named) & clues_to(MACHINE, adopted)
