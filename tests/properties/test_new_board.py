"""On a new board a machine's network changes in its MACs alone, and never to one that is known to be gone."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from temper.api.base import now
from temper.api.host import Hardware
from temper.api.problems import Reason
from temper.api.reports import Order, OrderResult
from temper.rules.hosts.registration import replaced
from temper.rules.network import new_board
from temper.rules.operations.transitions import _retry, begin
from temper.state.operation import Boot
from tests.properties.test_first_boot import obstacle
from tests.unit.builders import CLAIM, MACHINE, OTHER_UUID, UUID, facts, host, install, report
from tests.unit.network.test_renderers import BOOT, LAYOUTS, NICS

OLD = {"spec.bootMAC": BOOT} | {f"spec.nics.{name}": nic["mac"] for name, nic in NICS.items()}
NEW = {field: mac.replace("00:00:5e", "02:00:5e") for field, mac in OLD.items()}
ON_THESE = [name for name in LAYOUTS if not any(word in name for word in ("has-a-name", "named-boot", "bonded-boot"))]
fields = st.sets(st.sampled_from(sorted(OLD)))


def with_macs(macs):
    nics = {field.removeprefix("spec.nics."): {"mac": mac.upper()} for field, mac in macs.items() if "nics" in field}
    return host(bootMAC=macs["spec.bootMAC"], nics=nics)


def installed(layout, *, by_an_earlier_release=False):
    known = {} if by_an_earlier_release else new_board.fields_of(with_macs(OLD), LAYOUTS[layout])
    return MACHINE.model_copy(update={"network": LAYOUTS[layout], "mac_fields": known})


def swapped(listed):
    before = facts(
        hardware=Hardware(uuid=UUID, macs=[OLD[f].upper() for f in listed]), install=install(state="Running")
    )
    return replaced(host(), before, Hardware(uuid=OTHER_UUID, macs=[NEW[f].upper() for f in listed]), now())


@given(st.sampled_from(ON_THESE), fields, fields)
def test_each_field_that_is_wrong_is_named_and_then_only_the_macs_change(layout, listed, corrected):
    machine, server = installed(layout), with_macs(OLD | {field: NEW[field] for field in corrected})
    wrong = {field for field in OLD if OLD[field] in json.dumps(machine.network)} - corrected

    def named(problem):
        return {field for field in OLD if problem and f"({field})" in problem.message and field in problem.remedy}

    assert named(obstacle(new_board.remade, server, swapped(listed), machine)) == wrong & listed
    if not wrong & listed:
        expected = json.dumps(machine.network)
        for field in corrected:
            expected = expected.replace(OLD[field], NEW[field])
        machine.network = new_board.remade(server, swapped(listed), machine)
        assert machine.network == json.loads(expected)
        seen = report().model_copy(update={"macs": list(NEW.values())})
        assert named(obstacle(new_board.require_macs, server, machine, seen)) == wrong


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"spec.nics.left": "02:00:00:00:00:99"}, "99 (spec.nics.left)"),
        ({"spec.nics.left": NEW["spec.nics.right"]}, "share"),
    ],
)
def test_a_slip_in_the_correction_is_named(changes, says):
    assert says in obstacle(new_board.remade, with_macs(NEW | changes), swapped(OLD), installed("bond")).message


def test_a_nic_that_is_still_there_stays_in_use_whatever_the_host_has_been_edited_to():
    server = swapped(OLD)
    server.hardware.macs = [*OLD.values(), *NEW.values()]
    assert new_board.remade(with_macs(NEW), server, installed("bond")) == LAYOUTS["bond"]


def test_a_record_of_an_earlier_release_goes_by_the_names_of_its_interfaces():
    for layout in ("dhcp", "vlan-on-boot", "vlan-on-bond"):
        network = new_board.remade(with_macs(NEW), swapped(OLD), installed(layout, by_an_earlier_release=True))
        assert network == json.loads(json.dumps(LAYOUTS[layout]).replace("00:00:5e", "02:00:5e"))
    renamed = installed("vlan-on-a-long-name", by_an_earlier_release=True)
    assert "spec.nics.link0" in obstacle(new_board.remade, with_macs(NEW), swapped([]), renamed).remedy
    added = with_macs(NEW | {"spec.nics.link0": NEW["spec.nics.enp129s0f0np0"]})
    assert obstacle(new_board.remade, added, swapped(OLD), renamed) is None


def test_an_edit_alone_does_not_start_a_silent_agent_again():
    server = facts(claim=CLAIM.model_copy())
    operation = begin(server, "Reboot", "a person", now())
    assert not new_board.must_restart_agent(operation)
    operation.boot = Boot(source="Agent", number=1)
    assert obstacle(new_board.must_restart_agent, operation).reason == Reason.INTERFACE_MISSING
    _retry(server)
    assert new_board.must_restart_agent(operation)


def test_a_system_that_cannot_get_the_macs_is_not_passed_over_in_silence():
    assert "temper host adopt" in obstacle(new_board.require_stamped, host(), install(adopted=True)).remedy
    order = Order(id="o", action="AddBootEntry", disk="/dev/sda", expect="", install="i", seed_files={"a": "b"})
    assert obstacle(new_board.require_rewritten, order, OrderResult(order="o")).reason == Reason.WRITE_FAILED
    assert obstacle(new_board.require_rewritten, order, OrderResult(order="o", rewritten=["a"])) is None
