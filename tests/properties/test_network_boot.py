import contextlib
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from temper.api.base import Metadata
from temper.api.host import Power
from temper.api.problems import Failed, Polling
from temper.api.reports import GatewayOffer
from temper.rules.hosts import agent_supply, network_boot
from temper.rules.hosts.booting import MAX_BOOTS, Move, next_move
from temper.rules.network import boot_files
from temper.rules.operations import on_hosts
from temper.state.install import Install, InstallState
from temper.state.operation import Boot, BootSource, NetworkStage, Operation
from temper.state.record import HostRecord
from tests.properties.strategies import PROBLEM, T0, at, one
from tests.unit.builders import CLAIM, OTHER_UUID, facts, host, report


@given(st.integers(1, 40), st.booleans())
def test_under_secure_boot_a_uefi_firmware_is_sent_to_a_shim_or_to_nothing(client_type, runs_ipxe):
    file = boot_files.boot_file(client_type, runs_ipxe=runs_ipxe, signed=True)
    assert file is None or (file.name, file.by_http) == (boot_files.SHIMS[file.architecture], False)


@given(st.sampled_from([0, 7, 9]))
def test_ipxe_is_never_sent_to_load_itself_again(client_type):
    assert boot_files.boot_file(client_type, runs_ipxe=True, signed=False).name == boot_files.IPXE_SCRIPT


MAC = "00:00:5e:00:53:09"
HOST = host(bootMAC=MAC.upper())
WINDOW = 600


def invited():
    server = facts(claim=CLAIM.model_copy(update={"started": True}), boot_method="Network")
    boot = Boot(source=BootSource.AGENT, number=1, accepted=True)
    invitation = network_boot.invite(HOST, server, "boot", "key", T0)
    server.operation = Operation(type="Provision", id="o", boot=boot, network_boot=invitation)
    return HostRecord(metadata=Metadata(name="host.h", namespace="default"), spec=server)


@given(st.lists(one("a", "b", None), max_size=5))
def test_a_boot_has_one_caller_and_any_other_after_it_voids_its_token_and_holds_the_host(calls):
    record = invited()
    for call in calls:
        network_boot.take_call(record, call, "192.0.2.5", T0)
    from_first_caller = set(itertools.dropwhile(lambda call: call is None, calls))
    is_contested = len(from_first_caller) > 1
    assert (record.spec.hold is not None) == is_contested
    assert network_boot.token_subject(record.spec.operation) == (None if is_contested else "o/boot")
    assert network_boot.is_on_offer(record.spec, T0) != is_contested


@given(st.integers(0, 3 * WINDOW), one(None, *NetworkStage), one(None, "a"))
def test_a_server_is_restarted_only_once_it_can_no_longer_come_and_never_under_its_agent(seconds, stage, caller):
    server = invited().spec
    server.operation.network_boot.stage, server.operation.network_boot.caller = stage, caller
    move = next_move(HOST, server, server.operation, BootSource.AGENT, Power.ON, at(seconds))
    assert network_boot.is_on_offer(server, at(seconds)) == (seconds <= WINDOW)
    has_had_its_time = seconds > WINDOW * (2 if stage == NetworkStage.KERNEL else 1)
    assert move == (Move.RESTART if has_had_its_time and not caller else Move.NOTHING)


@given(st.lists(st.tuples(one(None, *NetworkStage), one(None, PROBLEM)), max_size=5), st.booleans())
def test_the_wait_names_the_furthest_stage_whatever_the_order_of_requests(seen, signed):
    boots = [invited().spec.operation.network_boot.model_copy(update={"signed": signed}) for _ in range(2)]
    for boot, requests in zip(boots, (seen, reversed(seen)), strict=True):
        for request in requests:
            network_boot.advance(boot, *request)
    assert network_boot.how_far(boots[0]) == network_boot.how_far(boots[1])
    assert network_boot.how_far(boots[0]).remedy


@given(one("VirtualMedia", "Network"), one(None, "arm64"), st.booleans(), one(["amd64"], ["amd64", "arm64"]))
def test_no_server_is_started_for_an_agent_that_its_gateway_cannot_give(method, architecture, is_on, architectures):
    offer = GatewayOffer(network_boot=is_on, architectures=architectures)
    can = (is_on or method != "Network") and (architecture or "amd64") in architectures
    with contextlib.nullcontext() if can else pytest.raises(Polling, match=r"--network-boot|--boot-iso-arm64"):
        agent_supply.require_agent(host(architecture=architecture), facts(boot_method=method), offer)


def test_a_server_whose_agent_called_before_its_start_was_noted_gets_a_new_boot_after_a_power_cut():
    server = invited().spec
    server.operation.boot.accepted, server.operation.network_boot.caller = False, "a"
    assert next_move(HOST, server, server.operation, BootSource.AGENT, Power.OFF, T0) == Move.START


def test_a_server_that_never_comes_fails_with_how_far_it_got():
    server = invited().spec
    server.operation.boot.number = MAX_BOOTS
    with pytest.raises(Failed, match=f"started 5 times.*no request to boot from {MAC}"):
        next_move(HOST, server, server.operation, BootSource.AGENT, Power.ON, at(WINDOW + 1))


def test_a_server_that_was_adopted_in_its_window_is_not_sent_to_the_agent_and_nobody_can_have_it_held():
    record = invited()
    network_boot.take_call(record, "a", "192.0.2.5", T0)
    record.spec.install = Install(id="i", state=InstallState.INSTALLED, since=T0, adopted=True)
    assert not network_boot.is_on_offer(record.spec, T0)
    network_boot.take_call(record, None, "192.0.2.6", T0)
    assert (record.spec.hold, network_boot.token_subject(record.spec.operation)) == (None, "o/boot")

    record.spec.operation.type = "Deprovision"  # whose own boot is for the erase
    assert network_boot.is_on_offer(record.spec, T0)


@pytest.mark.parametrize(
    ("power", "accepted", "move"), [(Power.ON, True, Move.RESTART), (Power.OFF, False, Move.START)]
)
def test_a_host_that_is_moved_to_virtual_media_gets_a_whole_new_boot_at_once(power, accepted, move):
    server = invited().spec
    server.boot_method, server.operation.boot.accepted = "VirtualMedia", accepted
    assert next_move(HOST, server, server.operation, BootSource.AGENT, power, T0) == move


@pytest.mark.parametrize(
    ("operation", "says", "omits"),
    [
        ("Provision", ["user data", "take-over h", "destroy"], "erase"),
        ("Deprovision", ["may still hold data", "temper host erase h"], "user data"),
        ("Erase", ["may still hold data"], "user data"),
        ("BurnIn", ["The BurnIn was broken off", "take-over h"], "erase"),
    ],
)
def test_a_second_caller_is_told_by_what_was_at_stake(operation, says, omits):
    record = invited()
    record.spec.operation.type = operation
    for caller in "ab":
        network_boot.take_call(record, caller, "192.0.2.5", T0)
    said = f"{record.spec.hold.problem.message} {record.spec.hold.problem.remedy}"
    assert [words for words in says if words not in said] == []
    assert omits not in said


@given(st.integers(1, 120))
def test_an_erase_has_no_class_and_so_outlasts_the_window_by_itself(minutes):
    server = facts(boot_method="Network", operation=Operation(type="Erase", id="o"))
    assert on_hosts.job_for(host(boot={"window": f"{minutes}m"}), server).timeout >= max(2 * minutes, 20) * 60


@pytest.mark.parametrize(
    ("agent", "move"), [(None, Move.RESTART), (report(uuid=OTHER_UUID), Move.RESTART), (report(), Move.NOTHING)]
)
def test_a_corrected_mac_restarts_a_server_whose_boot_another_has_taken(agent, move):
    server = invited().spec
    server.operation.network_boot.caller, server.operation.agent = "a", agent
    assert next_move(HOST, server, server.operation, BootSource.AGENT, Power.ON, T0) == Move.NOTHING
    corrected = host(bootMAC="00:00:5e:00:53:0a")
    assert next_move(corrected, server, server.operation, BootSource.AGENT, Power.ON, T0) == move
