"""Serial consoles: serial-over-LAN against OpenIPMI's simulator, ipmitool and the lab, and the way by SSH."""

import asyncio
import contextlib
import re
import socket
import subprocess
import uuid
from dataclasses import replace

import asyncssh
import pytest

from temper.api.host import Hardware
from temper.drivers.bmc import Access, LoginRefused, open_console, ssh_console
from temper.drivers.bmc.console import ConsoleForbidden, ConsoleInUse, ConsoleTaken, NoConsole
from temper.drivers.bmc.ipmi import sol
from temper.drivers.bmc.redfish import console_ports
from temper.rules.network.destinations import USUAL, Denied, Destinations
from temper.state.console import ConsolePort
from tests.ipmi_sim import ipmi_sim, needs_ipmi_sim
from tests.support import PATIENCE, eventually

IPMI = ConsolePort(protocol="IPMI")
TEXT = b"".join(b"line %d\r\n" % number for number in range(400))


def run(test):
    async def in_time():
        async with asyncio.timeout(PATIENCE):
            await test()

    asyncio.run(in_time())


@contextlib.asynccontextmanager
async def opened(access, port=IPMI, destinations=USUAL, *, for_person=True, server=None):
    console = await open_console(access, port, destinations, server, for_person=for_person)
    with contextlib.closing(console):
        yield console


async def read_until(console, end):
    heard = b""
    while not heard.endswith(end):
        heard += await console.read()
    return heard


async def fails(access, error, match=None, **how):
    with pytest.raises(error, match=match):
        async with opened(access, **how):
            pass


def ipmitool(access, *words):
    host, _, port = access.address.removeprefix("ipmi://").partition(":")
    account = ("-U", access.username.decode(), "-P", access.password.decode())
    return ["ipmitool", "-I", "lanplus", "-C", "3", "-H", host, "-p", port, *account, *words]


@pytest.fixture
def rack(shared_rack):
    """Without the clearing up that only Redfish needs."""
    return shared_rack


@pytest.fixture
def simulator(tmp_path):
    """With the server's end of its serial port."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        ipmi_sim(tmp_path, serial_port=listener.getsockname()[1]) as sim,
    ):
        listener.setblocking(False)

        async def serial_port():
            return await asyncio.open_connection(sock=(await asyncio.get_running_loop().sock_accept(listener))[0])

        yield sim.access, serial_port


@needs_ipmi_sim
def test_openipmi_carries_both_ways_for_one_session_at_a_time_and_is_free_after_it(simulator, monkeypatch):
    access, serial_port = simulator
    monkeypatch.setattr(sol, "KEEP_ALIVE_SECONDS", 0.01)

    async def test():
        async with opened(access, for_person=False) as console:
            typed, screen = await serial_port()
            await fails(access, ConsoleInUse)
            screen.write(TEXT)
            assert await read_until(console, b"line 399\r\n") == TEXT
            await console.write(TEXT)
            assert await typed.readexactly(len(TEXT)) == TEXT
        async with opened(access):
            screen.close()

    run(test)


@needs_ipmi_sim
def test_it_gives_way_to_a_person_with_ipmitool(simulator, monkeypatch):
    access, _ = simulator
    monkeypatch.setattr(sol, "KEEP_ALIVE_SECONDS", 0.05)

    async def test():
        async with opened(access) as console:
            await asyncio.to_thread(subprocess.run, ipmitool(access, "sol", "deactivate"), check=True)
            with pytest.raises(ConsoleTaken):
                await console.read()

    run(test)


@needs_ipmi_sim
def test_ipmitool_reads_the_labs_console_and_keeps_it(rack):
    server = rack.server(ipmi=True)
    rack.run(server.power_on())
    command, pipe = ipmitool(rack.access(server), "sol", "activate"), subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as person:
        try:
            assert any(f"Temper lab server {server.name}".encode() in line for line in person.stdout)
            run(lambda: fails(rack.access(server), ConsoleInUse, for_person=False))
            assert person.poll() is None
        finally:
            person.kill()


def test_lost_packets_lose_and_repeat_nothing(rack, monkeypatch):
    monkeypatch.setattr(sol, "RESEND_SECONDS", 0.05)
    monkeypatch.setattr(sol, "RESENDS", int(PATIENCE / sol.RESEND_SECONDS))
    server = rack.server(ipmi=True)

    async def prompt():
        server.serial_port.show_prompt("$ ")

    async def test():
        async with opened(rack.access(server)) as console:
            rack.fault(server, "ipmi-loses-packets")
            rack.run(prompt())
            keys = TEXT.replace(b"\r\n", b" ")[:2500] + b"."
            await console.write(keys)
            assert await read_until(console, b".") == b"\r\n$ " + keys

    run(test)


def test_a_bmc_that_falls_silent_ends_the_session(rack, monkeypatch):
    monkeypatch.setattr(sol, "KEEP_ALIVE_SECONDS", 0.02)
    monkeypatch.setattr(sol, "LOST_SECONDS", 0.1)
    server = rack.server(ipmi=True)

    async def test():
        async with opened(rack.access(server)) as console:
            rack.fault(server, "bmc-down")
            with pytest.raises(NoConsole, match="stopped answering"):
                await console.read()

    run(test)


@pytest.mark.parametrize(
    ("fault", "error", "match", "failed_logins"),
    [
        ("ipmi-no-sol", NoConsole, "no serial-over-LAN", 0),
        ("few-sessions", NoConsole, "too few sessions", 0),
        ("ipmi-user-account", ConsoleForbidden, None, 0),
        ("bad-password", LoginRefused, None, 1),
    ],
)
def test_a_console_that_cannot_be_had_costs_at_most_one_failed_login(rack, fault, error, match, failed_logins):
    server = rack.server(fault, ipmi=True)
    run(lambda: fails(rack.access(server), error, match, for_person=False))
    eventually(lambda: (server.counts["failedLogins"], server.counts["sessions"]) == (failed_logins, 0))


@pytest.mark.parametrize("protocol", ["IPMI", "SSH"])
def test_the_operators_lists_hold(rack, protocol):
    server = rack.server(ipmi=True)
    access = replace(rack.access(server), address="https://127.0.0.1:1/redfish/v1")
    port = ConsolePort(protocol=protocol, port=server.ipmi_port)
    run(lambda: fails(access, Denied, port=port, destinations=Destinations()))
    assert server.counts["requests"] == 0


def test_another_servers_console_at_the_same_host_is_not_opened(rack):
    """As behind forwarded ports, or in a chassis with one address and one account for several servers."""
    server = rack.server(ipmi=True)
    access = replace(rack.access(server), address="https://127.0.0.1:1/redfish/v1")
    port, another = ConsolePort(protocol="IPMI", port=server.ipmi_port), Hardware(uuid=str(uuid.uuid4()))

    async def test():
        await fails(access, NoConsole, "another server", port=port, server=another)
        async with opened(access, port, server=Hardware(uuid=server.uuid)):
            pass

    run(test)


class SshBmc(asyncssh.SSHServer):
    """It takes a password in two ways, as many do. `console com2` leads to a console that echoes."""

    KEY = asyncssh.generate_private_key("ssh-ed25519")
    ACCESS = Access("https://127.0.0.1:1", b"temper", b"right", None, True, ssh_host_key=KEY.get_fingerprint())

    def __init__(self, passwords):
        self._passwords = passwords

    def password_auth_supported(self):
        return True

    def validate_password(self, username, password):
        self._passwords.append(password)
        return password == "right"

    @staticmethod
    async def session(process):
        answers = {"console com2": b"Connected.\r\n", "vsp": b"Virtual Serial Port is currently in use.\r\n"}
        process.stdout.write(answers.get(process.command, b"COMMAND NOT \x1b[31mRECOGNIZED"))
        with contextlib.suppress(asyncssh.Error):
            while process.command in answers and (keys := await process.stdin.read(100)):
                process.stdout.write(keys)
        process.exit(0)

    @classmethod
    @contextlib.asynccontextmanager
    async def listening(cls, command="console com2"):
        passwords = []
        options = {"server_host_keys": [cls.KEY], "encoding": None, "line_editor": False, "config": None}
        factories = {"server_factory": lambda: cls(passwords), "process_factory": cls.session}
        async with asyncssh.listen("127.0.0.1", 0, **factories, **options) as server:
            yield ConsolePort(protocol="SSH", port=server.get_port(), command=command, hot_keys=["\x1b("]), passwords


@pytest.fixture
def no_greeting(monkeypatch):
    monkeypatch.setattr(ssh_console, "GREETING_SECONDS", 0)


@pytest.mark.usefixtures("no_greeting")
@pytest.mark.parametrize("trust", [{}, {"ssh_host_key": None, "verify": False}], ids=["pinned", "insecure"])
def test_by_ssh_it_carries_both_ways_but_not_the_keys_to_the_bmcs_own_prompt(trust):
    async def test():
        async with SshBmc.listening() as (port, _), opened(replace(SshBmc.ACCESS, **trust), port) as console:
            await console.write(b"ls\x1b")
            assert await read_until(console, b"\x1b") == b"Connected.\r\nls\x1b"
            await console.write(b"")
            with pytest.raises(NoConsole, match="BMC's own command line"):
                await console.write(b"(racadm")

    run(test)


@pytest.mark.parametrize(
    ("changes", "command", "error", "match", "sent"),
    [
        ({"ssh_host_key": None}, "vsp", NoConsole, f"unknown.*{re.escape(SshBmc.ACCESS.ssh_host_key)}", []),
        ({"ssh_host_key": "SHA256:" + "A" * 43, "verify": False}, "vsp", NoConsole, "another host key", []),
        ({"password": b"wrong"}, "vsp", LoginRefused, None, ["wrong"]),
        ({}, "vsp", ConsoleInUse, None, ["right"]),
        ({}, "other", NoConsole, r"said: COMMAND NOT \[31mRECOGNIZED", ["right"]),
    ],
    # The key is new in each process, and so must not be in an id.
    ids=["unknown key", "another key", "wrong password", "in use", "wrong command"],
)
def test_by_ssh_the_password_goes_once_and_only_to_a_trusted_key(changes, command, error, match, sent):
    async def test():
        async with SshBmc.listening(command) as (port, passwords):
            await fails(replace(SshBmc.ACCESS, **changes), error, match, port=port)
            assert passwords == sent

    run(test)


class Pages:
    """Stands for both the system and the reader of other pages."""

    def __init__(self, maker, console=None, manager=None, protocols=None, servers=1):
        links = {"ManagerForServers": [{}] * servers}
        self.json, self.managers = {"SerialConsole": console}, [{"SerialConsole": manager, "Links": links}]
        self.is_made_by, self.page = lambda *names: maker in names, lambda _: protocols


ON, BOTH = {"ServiceEnabled": True}, {"ServiceEnabled": True, "ConnectTypesSupported": ["SSH", "IPMI", "Oem"]}
ONLY_SSH = {"IPMI": {"ProtocolEnabled": False, "Port": 623}, "SSH": {"ProtocolEnabled": True, "Port": 22}}


@pytest.mark.parametrize(
    ("pages", "ways"),
    [
        (Pages("any", {"IPMI": ON, "SSH": ON | {"Port": 2200}}), [("IPMI", None, None), ("SSH", 2200, None)]),
        (Pages("dell", {"SSH": ON | {"Port": 22, "ConsoleEntryCommand": "go\r\n"}}), [("SSH", 22, "go")]),
        (Pages("dell", None, BOTH, ONLY_SSH), [("SSH", 22, "console com2")]),
        (Pages("hpe", None, BOTH, ONLY_SSH | {"SSH": {"ProtocolEnabled": True, "Port": 2}}), [("SSH", 2, "vsp")]),
        (Pages("dell", None, BOTH, ONLY_SSH, servers=2), []),  # it could be either's console
        (Pages("unknown", None, BOTH, ONLY_SSH), []),  # it would be the BMC's own prompt
        (Pages("any", {"IPMI": {"ServiceEnabled": False}}), []),
        (Pages("any", {"IPMI": ON | {"Port": "623; x"}}), [("IPMI", None, None)]),
        (Pages("any", "nonsense"), []),
        (Pages("any"), []),
    ],
)
def test_redfish_tells_the_ways_to_the_console(pages, ways):
    assert [(port.protocol, port.port, port.command) for port in console_ports.read(pages, pages)] == ways
