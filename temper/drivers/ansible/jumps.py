"""The files with which ssh goes through jump hosts."""

from collections.abc import Iterable

from temper.api.base import digest
from temper.api.plays import Jump


def alias_of(jump: Jump) -> str:
    """Its name to ssh. No machine's name has an underscore."""
    return f"jump_{digest(jump)}"


def configuration(jumps: Iterable[Jump]) -> str:
    return "".join(
        f"Host {alias}\n  HostKeyAlias {alias}\n  HostName {jump.address}\n  Port {jump.port}\n  User {jump.user}\n"
        f'  IdentityFile "{{folder}}/keys/{alias}"\n'
        for alias, jump in {alias_of(jump): jump for jump in jumps}.items()
    )


def key_file(private_key: str) -> str:
    """ssh refuses a key with other line ends, or none at its end."""
    return "\n".join(private_key.strip().splitlines()) + "\n"
