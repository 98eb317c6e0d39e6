"""SSH host keys: those that a machine shows, and those that it must show."""

import asyncio
import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from pydantic import TypeAdapter

from temper.api.plays import Jump, PlayHost, SshAddress
from temper.api.problems import Polling, Reason
from temper.drivers.ansible import jumps
from temper.drivers.ansible.player import ssh

SCAN_SECONDS = 10
_KEY = re.compile(r"\s*((?:ssh|ecdsa|sk)-[-a-z0-9@.]+) +([A-Za-z0-9+/]+=*)(?:\s|$)")

_FAULTS_OF_A_JUMP_HOST = {
    "Host key verification failed": ("shows a key that is not among its hostKeys", "Find out why, and correct them."),
    "Permission denied": ("refuses the login", "Check its user, and the SSH key."),
}


def bare_keys(lines: Iterable[str]) -> list[str]:
    """Type and key alone. A server wrote these lines, and must not get to vouch for another in them."""
    return [f"{found[1]} {found[2]}" for line in lines if (found := _KEY.match(line))]


def known_hosts(servers: Mapping[str, PlayHost | Jump]) -> str:
    """By name, which ssh is given as HostKeyAlias, so a machine that answers at another's address is refused."""
    return "".join(f"{name} {key}\n" for name, server in servers.items() for key in bare_keys(server.host_keys))


async def scan_host_keys(address: str, port: int, jump: Jump | None = None) -> list[str]:
    """What answers there now, for pinning at first contact. `Polling` if nothing does."""
    address = TypeAdapter(SshAddress).validate_python(address)
    if jump:
        found = await _scan_through(jump, address, port)
    else:
        found, _ = await _run("ssh-keyscan", f"-T{SCAN_SECONDS}", f"-p{port}", address)
    if keys := bare_keys(line.partition(" ")[2] for line in found.splitlines()):
        return sorted(set(keys))
    by_way_of = f", by way of {jump.address}" if jump else ""
    message = f"No SSH server answers at {address}, port {port}{by_way_of}."
    raise Polling(Reason.SSH_UNREACHABLE, message, "Check the machine, its address and port, and the way there.")


async def _scan_through(jump: Jump, address: str, port: int) -> str:
    """ssh-keyscan takes no jump host. So this lets ssh note the machine's key, and offers the machine no login."""
    alias = jumps.alias_of(jump)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {
            f"keys/{alias}": jumps.key_file(jump.private_key),
            "known_hosts": known_hosts({alias: jump}),
            "ssh_config": ssh.configuration(folder, jumps.configuration([jump])),
            "found": "",
        }
        (folder / "keys").mkdir()
        for file, text in files.items():
            (folder / file).touch(mode=0o600)
            (folder / file).write_text(text)
        _, said = await _run(
            *("ssh", "-F", f"{folder}/ssh_config", f"-oProxyJump={alias}", f"-oConnectTimeout={SCAN_SECONDS}"),
            *("-oStrictHostKeyChecking=accept-new", f"-oUserKnownHostsFile={folder}/found"),
            *("-oPreferredAuthentications=none", f"-p{port}", address, "true"),
        )
        found = (folder / "found").read_text()
    for words, (fault, remedy) in _FAULTS_OF_A_JUMP_HOST.items():
        if words in said and not found:
            raise Polling(Reason.SSH_UNREACHABLE, f"The jump host {jump.address} {fault}.", remedy)
    return found


async def _run(*command: str) -> tuple[str, str]:
    """Its output, and its errors."""
    pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    try:
        scan = await asyncio.create_subprocess_exec(*command, stdin=nothing, stdout=pipe, stderr=pipe)
    except FileNotFoundError:
        message = f"The worker has no {command[0]}."
        raise Polling(Reason.ANSIBLE_UNAVAILABLE, message, "Install OpenSSH's client.") from None
    try:
        output, errors = await asyncio.wait_for(scan.communicate(), 6 * SCAN_SECONDS)
    except TimeoutError:
        return "", ""
    finally:
        if scan.returncode is None:
            scan.kill()
    return output.decode(errors="replace"), errors.decode(errors="replace")
