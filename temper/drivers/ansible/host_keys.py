"""SSH host keys: those that a machine shows, and those that it must show."""

import asyncio
import re
from collections.abc import Iterable

from pydantic import TypeAdapter

from temper.api.plays import PlayHost, SshAddress
from temper.api.problems import Polling, Reason

SCAN_SECONDS = 10
_KEY = re.compile(r"\s*((?:ssh|ecdsa|sk)-[-a-z0-9@.]+) +([A-Za-z0-9+/]+=*)(?:\s|$)")


def bare_keys(lines: Iterable[str]) -> list[str]:
    """Type and key alone. A server wrote these lines, and must not get to vouch for another in them."""
    return [f"{found[1]} {found[2]}" for line in lines if (found := _KEY.match(line))]


def known_hosts(hosts: Iterable[PlayHost]) -> str:
    """By name, which ssh is given as HostKeyAlias, so a machine that answers at another's address is refused."""
    return "".join(f"{host.name} {key}\n" for host in hosts for key in bare_keys(host.host_keys))


async def scan_host_keys(address: str, port: int) -> list[str]:
    """What answers there now, for pinning at first contact. `Polling` if nothing does."""
    command = ["ssh-keyscan", f"-T{SCAN_SECONDS}", f"-p{port}", TypeAdapter(SshAddress).validate_python(address)]
    pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    try:
        scan = await asyncio.create_subprocess_exec(*command, stdin=nothing, stdout=pipe, stderr=nothing)
    except FileNotFoundError:
        raise Polling(
            Reason.ANSIBLE_UNAVAILABLE, "The worker has no ssh-keyscan.", "Install OpenSSH's client."
        ) from None
    try:
        output, _ = await scan.communicate()
    finally:
        if scan.returncode is None:
            scan.kill()
    if keys := bare_keys(line.partition(" ")[2] for line in output.decode(errors="replace").splitlines()):
        return sorted(set(keys))
    message = f"No SSH server answers at {address}, port {port}."
    raise Polling(Reason.SSH_UNREACHABLE, message, "Check the machine, its address and port, and the way there.")
