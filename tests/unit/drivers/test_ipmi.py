"""The IPMI driver against each of the lab BMC's faults, judged by what the server then does."""

import asyncio
import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from temper.api.host import Hardware
from temper.api.problems import Polling, Reason, Superseded, Transient
from temper.drivers.bmc import BootDevice, LoginRefused, Sessions, bmc_for
from temper.drivers.bmc.ipmi import fru, line, login
from temper.drivers.bmc.ipmi.commands import GET_CAPABILITIES
from temper.drivers.bmc.ipmi.packets import Packets
from temper.drivers.bmc.ipmi.wire import Wire
from temper.lab.rack.ipmi import fru as lab_fru
from temper.lab.rack.ipmi.faults import IPMI_FAULTS
from temper.rules.hosts.identity import is_server, spellings
from temper.rules.network.destinations import Destinations
from tests.support import PATIENCE, eventually

STOPPED = {
    "ipmi-only-suite-0": "neither cipher suite 17 nor 3",
    "ipmi-only-1.5": "only IPMI 1.5",
    "ipmi-bmc-key": "BMC key",
    "ipmi-user-account": "privilege Operator or Administrator",
    "ipmi-ignores-flags": "does not show it",
    "ipmi-boot-needs-admin ipmi-operator-account": "forbids Set System Boot Options",
    "no-uuid ipmi-fru-fails": "answers Read FRU Data with code 0xff",
    "no-uuid ipmi-no-serial": "neither a UUID nor",
    "ipmi-no-guid ipmi-no-serial": "neither a UUID nor",
}
LOSSY = ("ipmi-loses-packets", "bmc-flaky")
HANDLED = [
    *(name for name in IPMI_FAULTS if name not in (*STOPPED, *LOSSY, "ipmi-ignores-suite-17")),
    *("", "few-sessions", "ipmi-no-guid ipmi-short-fru-reads"),
]


@pytest.fixture
def impatient(rack, monkeypatch):
    """For a test in which packets are lost. A wait ends soon, but not before the BMC has had its turn to answer."""
    receive = Wire.receive

    async def catch_up():
        for _ in range(20):
            await asyncio.sleep(0)

    def receive_all_that_was_sent(wire, seconds):
        if answer := receive(wire, seconds / 2):
            return answer
        rack.run(catch_up())
        return receive(wire, seconds / 2)

    monkeypatch.setattr(Wire, "receive", receive_all_that_was_sent)
    monkeypatch.setattr(login, "WAITS", (0.2, 0.4, 1))
    monkeypatch.setattr(login, "BUSY_PAUSE", 0)
    monkeypatch.setattr(line, "COMMAND_SECONDS", 0.3)


def boot(rack, server, device, **changes):
    with rack.visit(server, **changes) as bmc:
        bmc.boot_once_from(device)
        bmc.read_power()
        chosen = server.boot_override, server.boot_once, server.boot_mode
        bmc.power_on()
        assert bmc.read_power() == "On"
        return chosen


def driver(access, sessions=None):
    return contextlib.closing(bmc_for(access, str, sessions or Sessions()))


@pytest.mark.parametrize("faults", HANDLED)
def test_a_server_boots_from_the_network_and_then_from_its_disk(rack, faults):
    server = rack.server(*faults.split(), ipmi=True)
    with rack.visit(server) as bmc:
        bmc.check_fitness(BootDevice.NETWORK)
        found = bmc.hardware()
        assert bmc.shut_down()
    assert (found.model, server.power) == (None if faults == "ipmi-fru-fails" else "Temper lab server", "Off")
    assert is_server(found, server.uuid, found.serials and found.serials.model_copy(update=server.serials))
    for device, target in ((BootDevice.NETWORK, "Pxe"), (BootDevice.DISK, "Hdd")):
        assert boot(rack, server, device) == (target, True, "UEFI")
        with rack.visit(server, known=found) as bmc:
            assert (bmc.uuid, bmc.power) == (found.uuid, "On")
            bmc.power_off()
    assert [server.counts[name] for name in ("boots", "powerCommands", "failedLogins")] == [2, 4, 0]
    eventually(lambda: server.counts["sessions"] == 0)


@pytest.mark.parametrize(("faults", "cause"), STOPPED.items())
def test_what_needs_a_person_is_named_and_starts_nothing(rack, faults, cause):
    server = rack.server(*faults.split(), ipmi=True)
    with pytest.raises(Polling, match=cause):
        boot(rack, server, BootDevice.NETWORK)
    assert (server.counts["boots"], server.counts["failedLogins"]) == (0, 0)


@pytest.mark.parametrize("faults", [(), ("ipmi-supermicro",)])
def test_legacy_mode_leaves_out_the_efi_bit_and_supermicros_code(rack, faults):
    assert boot(rack, rack.server(*faults, ipmi=True), BootDevice.DISK, boot_mode="Legacy") == ("Hdd", True, "Legacy")


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(("faults", "suite"), [("", 17), ("ipmi-no-suite-17", 3), ("ipmi-ignores-suite-17", 3)])
@pytest.mark.parametrize("wrong", [{"password": b"wrong"}, {"username": b"nobody"}])
def test_the_best_suite_is_used_and_a_wrong_login_is_tried_once(rack, faults, suite, wrong):
    server = rack.server(*faults.split(), ipmi=True)
    with pytest.raises(LoginRefused), rack.visit(server, **wrong):
        pass
    with rack.visit(server) as bmc:
        assert f"suite {suite}," in bmc.needs()["Login"]()
        assert bool(bmc.doubts()) == (suite == 3)
    assert (server.counts["failedLogins"], server.counts["logins"]) == (1, 1)


def test_visits_that_are_under_way_share_one_refusal(rack):
    server = rack.server("bad-password", ipmi=True)
    with contextlib.ExitStack() as visits, ThreadPoolExecutor(8) as threads:
        drivers = [visits.enter_context(driver(rack.access(server))) for _ in range(8)]
        outcomes = [threads.submit(bmc.connect) for bmc in drivers]
        assert {type(outcome.exception()) for outcome in outcomes} == {LoginRefused}
    rack.fault(server, "bad-password", present=False)
    with rack.visit(server):
        assert server.counts["failedLogins"] == 1


@pytest.mark.parametrize("long", [{"password": b"x" * 21}, {"password": "é".encode() * 11}, {"username": b"x" * 17}])
def test_a_login_that_is_too_long_is_refused_before_anything_is_sent(rack, long):
    server = rack.server(ipmi=True)
    with pytest.raises(Polling, match=r"longer than the (16|20) bytes"), rack.visit(server, **long):
        pass
    assert server.counts["requests"] == 0


def test_a_login_may_be_as_long_as_ipmi_allows_and_the_address_a_name(rack):
    server = rack.server(ipmi=True)
    server.username, server.password = "ü" * 8, "é" * 10
    with rack.visit(server, address=server.bmc_url.replace("127.0.0.1", "localhost") + "/") as bmc:
        assert bmc.uuid == server.uuid


@pytest.mark.usefixtures("impatient")
def test_silence_is_no_refusal(rack):
    server = rack.server("bmc-down", ipmi=True)
    with pytest.raises(Transient, match="does not answer") as raised, rack.visit(server):
        pass
    assert raised.value.problem.reason == Reason.BMC_UNREACHABLE


@pytest.mark.parametrize(
    ("lists", "host"),
    [
        (Destinations(), "127.0.0.1"),
        (Destinations(), "localhost"),
        (Destinations(), "[::ffff:127.0.0.1]"),
        (Destinations.parse(denied="127.0.0.0/8,::1", loopback=True), "localhost"),
        (Destinations.parse(denied="localhost", loopback=True), "localhost"),
        (Destinations.parse(allowed="192.0.2.0/24", loopback=True), "127.0.0.1"),
    ],
)
def test_the_operators_lists_hold(rack, lists, host):
    server = rack.server(ipmi=True)
    address = server.bmc_url.replace("127.0.0.1", host)
    with pytest.raises(Polling, match="may not connect"), rack.visit(server, Sessions(lists), address=address):
        pass
    assert server.counts["requests"] == 0


def test_a_name_is_resolved_once_and_only_its_allowed_address_is_used(rack, monkeypatch):
    server = rack.server(ipmi=True)
    port = int(server.bmc_url.rpartition(":")[2])
    with socket.socket(type=socket.SOCK_DGRAM) as denied:
        denied.bind(("127.0.0.2", 0))
        denied.setblocking(False)
        answers = [[(socket.AF_INET, 2, 17, "", target) for target in (denied.getsockname(), ("127.0.0.1", port))]]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: answers.pop())
        sessions = Sessions(Destinations.parse(denied="127.0.0.2", loopback=True))
        with rack.visit(server, sessions, address="ipmi://bmc.example.com") as bmc:
            assert bmc.uuid == server.uuid
        with pytest.raises(BlockingIOError):
            denied.recv(1)


@pytest.mark.usefixtures("impatient")
def test_a_power_command_whose_answer_is_lost_is_not_sent_again(rack):
    server = rack.server("loses-answers", "ignores-shutdown", ipmi=True)
    with rack.visit(server) as bmc:
        bmc.power_on()
        with pytest.raises(Transient, match="not answered Chassis Control"):
            bmc.shut_down()
        bmc.power_off()
    assert [server.counts[name] for name in ("boots", "shutdowns", "powerCommands")] == [1, 1, 3]


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("fault", LOSSY)
def test_a_lossy_bmc_only_delays_and_is_never_taken_for_another_or_for_a_refusal(rack, fault):
    server = rack.server(fault, "ipmi-no-guid", ipmi=True)
    found = set()
    for _ in range(4):
        for wanted in ("On", "Off"):
            while server.power != wanted:
                with contextlib.suppress(Transient), rack.visit(server) as bmc:
                    found.add(bmc.uuid)
                    (bmc.power_on if wanted == "On" else bmc.power_off)()
    assert (len(found), server.counts["boots"], server.counts["failedLogins"]) == (1, 4, 0)


def test_a_bmc_with_no_session_free_says_so_and_costs_no_login(rack):
    server = rack.server("few-sessions", ipmi=True)
    with rack.visit(server), rack.visit(server), pytest.raises(Transient, match="no session free"), rack.visit(server):
        pass
    with rack.visit(server):
        assert server.counts["failedLogins"] == 0


def test_a_session_that_has_been_idle_is_replaced(rack, monkeypatch):
    server = rack.server(ipmi=True)
    with rack.visit(server) as bmc:
        monkeypatch.setattr(line, "IDLE_SECONDS", -1)
        bmc.power_on()
        assert (server.counts["logins"], server.counts["sessions"], server.power) == (2, 1, "On")


def test_a_closed_visit_wakes_its_thread_and_sends_nothing_more(rack, monkeypatch):
    monkeypatch.setattr(login, "WAITS", (PATIENCE,))
    server = rack.server(ipmi=True)
    with ThreadPoolExecutor(1) as thread:
        with rack.visit(server) as bmc:
            before = server.counts["requests"]
            rack.fault(server, "bmc-silent")
            setting = thread.submit(bmc.boot_once_from, BootDevice.NETWORK)
            eventually(lambda: server.counts["requests"] > before)
        assert isinstance(setting.exception(PATIENCE / 2), Superseded)
    rack.fault(server, "bmc-silent", present=False)
    with pytest.raises(Superseded):
        bmc.power_on()
    eventually(lambda: server.counts["sessions"] == 0)
    assert (server.counts["requests"], server.boot_override, server.power) == (before + 2, "None", "Off")


def test_silent_bmcs_hold_up_none_of_a_hundred_others(rack, monkeypatch):
    monkeypatch.setattr(login, "WAITS", (PATIENCE,))
    servers, sessions = [rack.server(ipmi=True) for _ in range(110)], Sessions()
    with ThreadPoolExecutor(110) as threads, contextlib.ExitStack() as visits:
        stuck = []
        for server in servers[100:]:
            bmc = visits.enter_context(rack.visit(server, sessions))
            rack.fault(server, "bmc-silent")
            stuck.append(threads.submit(bmc.hardware))

        def start(server):
            with rack.visit(server, sessions) as bmc:
                bmc.power_on()
                return bmc.hardware().uuid

        found = list(threads.map(start, servers[:100]))
        assert all(uuid in spellings(server.uuid) for uuid, server in zip(found, servers[:100], strict=True))
        eventually(lambda: sessions.stalled() == 10)
        assert not any(waiting.done() for waiting in stuck)


@pytest.mark.parametrize("ipmi", [True, False])
def test_a_server_keeps_the_spelling_that_another_protocol_gave_it(rack, ipmi):
    server = rack.server(ipmi=ipmi)
    for spelling in spellings(server.uuid):
        with rack.visit(server, known=Hardware(uuid=spelling)) as bmc:
            assert bmc.uuid == bmc.hardware().uuid == spelling
    rack.fault(server, "new-board")
    with rack.visit(server, known=Hardware(uuid=spelling)) as bmc:
        assert bmc.uuid == server.uuid


def test_there_is_a_locator_and_no_virtual_cd(rack):
    with rack.visit(rack.server(ipmi=True)) as bmc:
        assert (bmc.locate(on=True), bmc.locate(on=False)) == (None, None)
        cd = BootDevice.CD
        for use in (lambda: bmc.virtual_cd, lambda: bmc.check_fitness(cd), lambda: bmc.boot_once_from(cd)):
            with pytest.raises(Polling, match="no virtual media") as raised:
                use()
            assert raised.value.problem.reason == Reason.BMC_UNSUPPORTED


def test_the_labs_bmc_answers_a_presence_ping(rack):
    server = rack.server(ipmi=True)
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.settimeout(60)
        probe.connect(("127.0.0.1", int(server.bmc_url.rpartition(":")[2])))
        probe.send(bytes.fromhex("0600ff06 000011be 80 2a 00 00"))
        assert probe.recv(99) == bytes.fromhex("0600ff06 000011be 40 2a 00 10 000011be 00000000 81 00 000000000000")


heads = st.sampled_from([b"", b"\x06\x00\xff\x07\x00", b"\x06\x00\xff\x06\x00\x00\x11\xbe\x80"]) | st.sampled_from(
    [b"\x06\x00\xff\x07\x06" + bytes([kind]) + bytes(8) + b"\x28\x00" for kind in (0, 0xC0, *range(0x10, 0x16))]
)


def test_no_packet_stops_the_labs_bmc(rack):
    server = rack.server(ipmi=True)

    @given(heads, st.binary(max_size=60))
    def survives(head, rest):
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(head + rest, ("127.0.0.1", int(server.bmc_url.rpartition(":")[2])))
        with rack.visit(server) as bmc:
            assert bmc.power == "Off"

    survives()


@given(st.integers(0, 3), heads, st.booleans(), st.binary(max_size=80))
def test_no_packet_opens_a_session_or_upsets_the_client(steps, head, is_addressed, rest):
    packets = Packets(b"user", b"password", 3)
    packets.ask(GET_CAPABILITIES, b"\x8e\x03")
    if steps:
        packets.propose(17)
        packets.pendingsessionid, packets.sik, packets.remoteguid = 1, b"key", bytes(16)
        packets.randombytes = bytes(16)
        packets.sessioncontext = ("OPENSESSION", "EXPECTINGRAKP2", "EXPECTINGRAKP4")[steps - 1]
    own = bytes([packets.rmcptag, 0, 0, 0]) + packets.localsid.to_bytes(4, "little")
    packets.take(head + own * is_addressed + rest)
    assert not packets.is_open


@given(st.sampled_from([3, 4]), st.integers(0, 60), st.binary(max_size=40), st.booleans())
def test_no_fru_data_upsets_the_client_or_steers_a_terminal(place, at, damage, is_cut):
    image = lab_fru.image("Maker", "Model", "BOARD00042", "PRODUCT00042")
    area = image[image[place] * 8 :]
    fields = fru.parse(place, area[:at] + damage + (b"" if is_cut else area[at + len(damage) :]))
    assert all(text.isprintable() for text in fields.values())
