"""A simulated system's SSH server. It is a real one: commands run as the lab's user, in a home of their own."""

import asyncio
import contextlib
import functools
import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import asyncssh
import psutil

from temper.lab.rack.server import Server
from temper.lab.rack.switch import Switch, System


async def start(
    services: asyncio.TaskGroup,
    server: Server,
    host_key: asyncssh.SSHKey,
    public_keys: list[str],
    home: Path,
    *,
    switch: Switch | None = None,
    leased: Sequence[str] = (),
) -> None:
    """It answers at the server's own address and at the `leased` ones, as far as the rack's `switch` lets it."""
    await asyncio.to_thread(home.mkdir, parents=True, exist_ok=True)
    connections: set[asyncssh.SSHServerConnection] = set()
    commands, listening = _Commands(), asyncio.Event()
    authorized = asyncssh.import_authorized_keys("\n".join(public_keys)) if public_keys else None

    class Login(asyncssh.SSHServer):
        def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
            self._connection = conn
            connections.add(conn)
            if "ssh-down" in server.faults or not listening.is_set():
                conn.abort()

        def connection_lost(self, exc: Exception | None) -> None:
            connections.discard(self._connection)

    async def listen(address: str) -> asyncssh.SSHAcceptor:
        listener = await asyncssh.listen(
            address,
            server.ssh_port or 0,
            server_factory=Login,
            server_host_keys=[host_key],
            authorized_client_keys=authorized,
            process_factory=functools.partial(_run, home, commands),
            encoding=None,
            line_editor=False,
            config=None,
        )
        server.ssh_port = listener.get_port()
        return listener

    async def until_power_cut(switch: Switch) -> None:
        system = System(server.address, list(leased), listen)
        try:
            await switch.plug(system)
            listening.set()
            await asyncio.Future()
        finally:
            listening.clear()
            commands.cut_power()
            for connection in list(connections):
                connection.abort()
            await switch.unplug(system)

    services.create_task(until_power_cut(switch or Switch()))
    await listening.wait()


class _Commands:
    """As under sshd, a command whose connection has gone loses its parent, and runs on."""

    def __init__(self) -> None:
        self._powered = True
        self._orphans: list[psutil.Process] = []

    def abandon(self, parent: int) -> None:
        self._orphans = [orphan for orphan in self._orphans if orphan.is_running()]
        with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
            os.kill(parent, signal.SIGSTOP)  # so that it starts nothing more
            self._orphans += psutil.Process(parent).children()
            os.killpg(parent, signal.SIGKILL)
        if not self._powered:
            self.cut_power()

    def cut_power(self) -> None:
        self._powered = False
        for orphan in self._orphans:
            with contextlib.suppress(ProcessLookupError):
                if orphan.is_running():
                    os.killpg(orphan.pid, signal.SIGKILL)


async def _run(home: Path, commands: _Commands, session: asyncssh.SSHServerProcess[bytes]) -> None:
    # Ansible finds the home with `echo ~user`, which would name that of an account of this computer.
    command = re.sub(rf"echo ~{re.escape(session.get_extra_info('username'))}\b", "echo ~", session.command or "sh")
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(
        *("setsid", "--fork", "--wait", "/bin/sh", "-c", command),
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        cwd=home,
        env={"HOME": str(home), "PATH": f"{os.defpath}:{Path(sys.executable).parent}"},
        start_new_session=True,
    )

    async def pass_on(source: asyncio.StreamReader, target: asyncssh.SSHWriter[bytes]) -> None:
        with contextlib.suppress(OSError):
            while chunk := await source.read(2**16):
                target.write(chunk)
                await target.drain()

    async def finish() -> None:
        assert child.stdout
        assert child.stderr
        await asyncio.gather(pass_on(child.stdout, session.stdout), pass_on(child.stderr, session.stderr))
        session.exit(await child.wait() & 0xFF)

    assert child.stdin
    await session.redirect_stdin(child.stdin)
    finishing = asyncio.create_task(finish())
    try:
        await session.wait_closed()
    finally:
        finishing.cancel()
        if child.returncode is None:
            commands.abandon(child.pid)
        child._transport.close()  # type: ignore[attr-defined]  # asyncio has no other way to close the pipes
