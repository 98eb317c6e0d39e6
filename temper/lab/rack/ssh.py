"""A simulated system's SSH server. It is a real one: commands run as the lab's user, in a home of their own."""

import asyncio
import contextlib
import functools
import os
import signal
from pathlib import Path

import asyncssh

from temper.lab.rack.server import Server


async def start(
    services: asyncio.TaskGroup, server: Server, host_key: asyncssh.SSHKey, public_keys: list[str], home: Path
) -> None:
    await asyncio.to_thread(home.mkdir, parents=True, exist_ok=True)
    connections: set[asyncssh.SSHServerConnection] = set()

    class Login(asyncssh.SSHServer):
        def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
            self._connection = conn
            connections.add(conn)
            if "ssh-down" in server.faults:
                conn.abort()

        def connection_lost(self, exc: Exception | None) -> None:
            connections.discard(self._connection)

    listener = await asyncssh.listen(
        server.address,
        server.ssh_port or 0,
        server_factory=Login,
        server_host_keys=[host_key],
        authorized_client_keys=asyncssh.import_authorized_keys("\n".join(public_keys)) if public_keys else None,
        process_factory=functools.partial(_run, home),
        encoding=None,
        line_editor=False,
        config=None,
    )
    server.ssh_port = listener.get_port()

    async def until_power_cut() -> None:
        try:
            await asyncio.Future()
        finally:
            listener.close()
            for connection in list(connections):
                connection.abort()

    services.create_task(until_power_cut())


async def _run(home: Path, session: asyncssh.SSHServerProcess[bytes]) -> None:
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_shell(
        session.command or "sh",
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        cwd=home,
        env={"HOME": str(home), "PATH": os.defpath},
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
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
