"""What a Host's hardware takes from the agent, and the parsers of what switches and firmware say."""

from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from temper.agent.linux import lldp, parts
from temper.api.host import BmcEvent, FoundNic, Hardware, Power, Request
from temper.api.problems import Failed, Problem, Reason
from temper.api.reports import Inventory, OrderResult, SeenNic
from temper.rules.hosts import bmc_health, inspection, inventory
from temper.rules.operations import on_hosts
from temper.state.hold import Hold
from tests.properties.strategies import one
from tests.properties.test_bootability import reports
from tests.unit.builders import OTHER_UUID, UUID, facts, host

NOW = datetime(2026, 1, 1, tzinfo=UTC)
MAC = "02:00:00:00:00:01"
words = one("", "a", "b\x1b[2J\n")
nics = st.builds(SeenNic, mac=st.just(MAC), megabits=one(0, 100, 2500, 25000), switch=words, port=words)
inventories = st.builds(
    Inventory,
    processor=words,
    cpus=one(0, 64),
    mebibytes=one(0, 1536, 65536),
    nics=st.lists(nics, min_size=1, max_size=1),
    bios=words,
    settled=st.booleans(),
)


@given(reports, st.none() | inventories, one(UUID, OTHER_UUID))
def test_what_the_agent_saw_outlasts_a_reading_of_the_same_server_and_of_no_other(report, seen, later_uuid):
    by_bmc = Hardware(uuid=UUID, cpus=2, memory="8Gi", nics=[FoundNic(mac="other")])
    server = facts(hardware=by_bmc.model_copy(deep=True))
    inventory.note_report(server, report.model_copy(update={"inventory": seen}), NOW)
    if seen is None or report.system_uuid != UUID:
        assert server.hardware == by_bmc
    else:
        assert (server.hardware.inspected, server.hardware.cpus) == (NOW, seen.cpus or 2)
        assert server.hardware.memory == {0: "8Gi", 1536: "1536Mi", 65536: "64Gi"}[seen.mebibytes]
        assert (
            server.hardware.nics[0].speed == {0: None, 100: "100M", 2500: "2.5G", 25000: "25G"}[seen.nics[0].megabits]
        )
        assert "\\u001b" not in server.hardware.model_dump_json()
    read = by_bmc.model_copy(update={"uuid": later_uuid})
    assert inventory.with_inspection(read, server.hardware) == (server.hardware if later_uuid == UUID else read)


@given(reports, st.booleans())
def test_a_switch_is_forgotten_only_by_an_agent_that_has_listened_long_enough(report, settled):
    known = FoundNic(mac=MAC, speed="25G", switch="leaf", port="1")
    server = facts(hardware=Hardware(uuid=UUID, nics=[known]))
    seen = Inventory(nics=[SeenNic(mac=MAC)], settled=settled)
    inventory.note_inventory(server, report.model_copy(update={"system_uuid": UUID}), seen)
    assert server.hardware.nics == [FoundNic(mac=MAC) if settled else known]


@given(reports, one(None, "by the BMC"), st.lists(one("1", "2", "3"), min_size=1))
def test_the_agent_gives_the_bios_version_only_where_the_bmc_does_not(report, by_bmc, versions):
    read = Hardware(uuid=UUID, firmware={"BIOS": by_bmc} if by_bmc else None)
    server = facts(hardware=read.model_copy(deep=True))
    for version in versions:
        own = report.model_copy(update={"system_uuid": UUID, "inventory": Inventory(bios=version)})
        inventory.note_report(server, own, NOW)
        server.hardware = inventory.with_inspection(read, server.hardware)
        assert server.hardware.firmware == {"BIOS": by_bmc or version}


@given(one(None, NOW), one(None, {"BIOS": "2", "BMC": "2"}))
def test_the_known_versions_stand_when_none_could_be_read(inspected, read):
    known = Hardware(uuid=UUID, inspected=inspected, firmware={"BIOS": "1", "BMC": "1", "NIC": "1"})
    assert inventory.with_inspection(Hardware(uuid=UUID, firmware=read), known).firmware == (read or known.firmware)


def field(kind: int, value: bytes) -> bytes:
    return (kind << 9 | len(value)).to_bytes(2, "big") + value


values = st.builds(lambda form, rest: bytes([form]) + rest, st.integers(0, 8), st.binary(max_size=510))
frames = st.builds(
    lambda first, more, rest: bytes(14) + b"".join(map(field, (1, 2, 3), first)) + b"".join(more) + rest,
    st.tuples(values, values, values),
    st.lists(st.builds(field, st.integers(0, 8), values), max_size=4),
    st.binary(),
)


@given(frames | st.binary(), st.integers(0, 3000))
def test_no_lldp_frame_gives_what_the_gateway_would_refuse(frame, cut):
    for heard in (lldp.neighbour(frame), lldp.neighbour(frame[:cut])):
        nic = SeenNic(mac=MAC, **(heard or {}))
        assert (nic.switch + nic.port).isprintable()


@given(st.lists(st.tuples(one(4, 16, 17), st.binary(max_size=40), st.binary(max_size=9))), st.binary())
def test_no_smbios_table_gives_what_the_gateway_would_refuse(structures, rest):
    table = b"".join(bytes([kind, len(body) + 2]) + body + text + b"\0\0" for kind, body, text in structures) + rest
    assert Inventory(mebibytes=parts.mebibytes_in(table), processor=parts.processor_in(table)[:256]).mebibytes >= 0


@given(
    one("inspect", "burn-in"),
    one(None, Reason.NOT_ERASED, Reason.BURN_IN_FAILED),
    one("passes", "finds a fault", "is cancelled", "is dropped", "has an old agent"),
    reports,
)
def test_only_a_burn_in_s_verdict_changes_a_hold(action, reason, fate, report):
    before = Hold(problem=Problem(reason=reason, message="earlier"), since=NOW) if reason else None
    server = facts(hardware=Hardware(uuid=UUID), hold=before, claim=None, operation=None, install=None)
    request = Request(id="asked", action=action, uid="uid", epoch=server.epoch)
    on_hosts.begin(request, host(), server, Power.OFF, NOW)
    if (action, reason) == ("burn-in", Reason.NOT_ERASED):
        assert (server.operation, server.hold) == (None, before)
        return
    seen = report.model_copy(update={"system_uuid": UUID, "inventory": None if "old" in fate else Inventory()})
    result = OrderResult(order="o", faults=["a fault"] * (fate == "finds a fault"))
    try:
        order = inspection.order_for(host(), server, server.operation, seen, "Stress")
        assert (order.disk, order.others, order.seconds) == ("", {}, 3600 if action == "burn-in" else None)
        found = inspection.findings(server, order, result, NOW)
    except Failed as failed:
        stop = inspection.fail_burn_in if action == "burn-in" else lambda *args: on_hosts.stop(*args[:2], "x", NOW)
        stop(host(), server, failed.problem, NOW)
    if fate in ("is cancelled", "is dropped"):
        (on_hosts.cancel(host(), server, NOW) if fate == "is cancelled" else on_hosts.drop(host(), server, "x", NOW))
    if server.operation:
        on_hosts.fail(host(), server, NOW) if server.hold else on_hosts.succeed(server, found, NOW)
    assert (server.operation, server.hold_set_aside) == (None, None)
    assert (server.last.state == "Successful") == (fate == "passes")
    if (action, fate) == ("burn-in", "finds a fault"):
        assert (server.hold.problem.reason, "a fault" in server.hold.problem.message) == (Reason.BURN_IN_FAILED, True)
    else:
        assert server.hold == (None if (action, fate) == ("burn-in", "passes") else before)


@given(
    one(None, "OK", "Critical"),
    st.lists(st.builds(BmcEvent, time=st.none() | st.datetimes(timezones=st.just(UTC)), message=one(*"abcdefgh"))),
)
def test_a_host_shows_few_events_with_the_newest_among_them_and_a_poll_then_finds_no_news(level, events):
    health = bmc_health.health_of(level, events)
    assert not bmc_health.has_changed(health, level)
    shown = health.events if health else []
    assert len({event.message for event in shown}) == len(shown) == min(5, len({event.message for event in events}))
    if dated := [event.time.timestamp() for event in events if event.time]:
        assert shown[0].time.timestamp() == max(dated)
