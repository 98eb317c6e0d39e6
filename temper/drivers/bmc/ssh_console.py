"""A console by the BMC's SSH server. The password goes once, and only to a server whose host key is trusted."""

import asyncio
import contextlib
import re
import socket
from typing import Self
from urllib.parse import urlsplit

import asyncssh

from temper.api.problems import one_line
from temper.drivers.bmc.console import ConsoleInUse, NoConsole
from temper.drivers.bmc.ipmi.wire import allowed_targets
from temper.drivers.bmc.protocol import Access, LoginRefused
from temper.rules.network.destinations import Destinations
from temper.state.console import ConsolePort

PORT = 22
LOGIN_SECONDS = 30
GREETING_SECONDS = 1.0
KEEP_ALIVE_SECONDS = 15
_IN_USE = re.compile(rb"in use|already (?:active|open|in)", re.I)


class _Trusting(asyncssh.SSHClient):
    def __init__(self, access: Access) -> None:
        self._access = access
        self.shown: str | None = None

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        self.shown, pinned = key.get_fingerprint(), self._access.ssh_host_key
        return self.shown == pinned if pinned else not self._access.verify


class SshConsole:
    @classmethod
    async def open(cls, access: Access, port: ConsolePort, destinations: Destinations) -> Self:
        client, place = _Trusting(access), f"{urlsplit(access.address).hostname}, port {port.port or PORT}"
        try:
            async with asyncio.timeout(LOGIN_SECONDS):
                connection = await _log_in(client, access, port.port or PORT, destinations)
                try:
                    # No shell is asked for, so the session ends with the console, and not at the BMC's own prompt.
                    process = await connection.create_process(port.command, term_type="vt100", encoding=None)
                    console = cls(connection, process, port)
                    await console._await_greeting()
                except BaseException:
                    connection.abort()
                    raise
                return console
        except asyncssh.PermissionDenied:
            raise LoginRefused from None
        except asyncssh.HostKeyNotVerifiable:
            which = "another host key than spec.bmc.sshHostKey" if access.ssh_host_key else "a host key that is unknown"
            raise NoConsole(
                f"The BMC's SSH server shows {which}, so it was sent no password. "
                f"If {client.shown} is the BMC's own, give that as the Host's spec.bmc.sshHostKey."
            ) from None
        except (asyncssh.Error, OSError) as error:
            cause = one_line(getattr(error, "strerror", None) or str(error) or "it does not answer")
            raise NoConsole(f"The BMC's SSH server at {place} cannot be used: {cause}.") from None

    def __init__(
        self, connection: asyncssh.SSHClientConnection, process: asyncssh.SSHClientProcess[bytes], port: ConsolePort
    ) -> None:
        self._connection, self._process = connection, process
        self._hot_keys = [keys.encode() for keys in port.hot_keys]
        self._has_command = port.command is not None
        self._greeting = self._last_key = b""

    async def read(self) -> bytes:
        output, self._greeting = self._greeting, b""
        with contextlib.suppress(asyncssh.Error, OSError):
            output = output or await self._process.stdout.read(2**14)
        if not output:
            raise NoConsole("The BMC has ended the console's SSH session, or stopped answering.")
        return output

    async def write(self, keys: bytes) -> None:
        typed = self._last_key + keys
        self._last_key = typed[-1:]
        if any(hot in typed for hot in self._hot_keys):  # Temper's account can do more there than its user may
            raise NoConsole("That key leads from the console to the BMC's own command line, so the session has ended.")
        with contextlib.suppress(asyncssh.Error, OSError):  # `read` tells of it
            self._process.stdin.write(keys)
            await self._process.stdin.drain()

    def close(self) -> None:
        self._connection.close()

    async def _await_greeting(self) -> None:
        """A BMC tells only in words that its command has failed."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(GREETING_SECONDS * self._has_command):
                while len(self._greeting) < 512 and (more := await self._process.stdout.read(512)):
                    self._greeting += more
        if self._has_command and _IN_USE.search(self._greeting[:512]):
            raise ConsoleInUse
        if self._process.stdout.at_eof():
            said = one_line(self._greeting.decode(errors="replace")) or "nothing"
            raise NoConsole(f"The BMC's SSH server has ended the session at once, and said: {said}")


async def _log_in(
    client: _Trusting, access: Access, port: int, destinations: Destinations
) -> asyncssh.SSHClientConnection:
    host = urlsplit(access.address).hostname or ""
    destinations.check_name(host)
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    (_, target), *_ = allowed_targets(destinations, host, found)
    return await asyncssh.connect(
        target[0],  # the very address that was checked
        port,
        client_factory=lambda: client,
        known_hosts=([], [], []),  # so the client is asked
        server_host_key_algs="default",
        username=access.username.decode(),
        password=access.password.decode(),  # asyncssh gives it to one of these two ways, and not then to the other
        preferred_auth=("password", "keyboard-interactive"),
        keepalive_interval=KEEP_ALIVE_SECONDS,
        # Nothing of the worker's own account is read or offered.
        config=None,
        client_keys=None,
        agent_path=None,
        gss_host=None,
        x509_trusted_certs=None,
    )
