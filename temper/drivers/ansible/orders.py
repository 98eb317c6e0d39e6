"""Turns a Play into the player's order, and what the player prints into a PlayResult."""

import base64
from pathlib import Path

import yaml

from temper.api.base import Json
from temper.api.fields import seconds
from temper.api.plays import MAX_HOST_MESSAGE, MAX_OUTPUT, HostResult, Play, PlayHost, PlayResult
from temper.api.problems import Problem, Reason, one_line
from temper.drivers.ansible import jumps
from temper.drivers.ansible.host_keys import known_hosts
from temper.drivers.ansible.inventory import LIMIT_GROUP, inventory_for_play, render_extra_vars
from temper.drivers.ansible.player import protocol

PLAYER = Path(protocol.__file__).parent
_SERVICE = "service.yml"
_EXTRA_VARS = "extra_vars.yml"


def order_for(play: Play, forks: int) -> bytes:
    keys = {key: number for number, key in enumerate(dict.fromkeys(host.private_key for host in play.hosts))}
    numbers = {host.name: number for number, host in enumerate(play.hosts)}
    through = {jumps.alias_of(host.jump): host.jump for host in play.hosts if host.jump}

    def connection(host: PlayHost) -> Json:
        by_way_of = f" -o ProxyJump={jumps.alias_of(host.jump)}" if host.jump else ""
        return {
            "ansible_ssh_private_key_file": f"{{{{ temper_folder }}}}/keys/{keys[host.private_key]}",
            "ansible_ssh_extra_args": f"-o HostKeyAlias={host.name}{by_way_of}",
            # Two hosts at one address would share a connection, and only the first have its key checked.
            "ansible_control_path_dir": f"{{{{ temper_folder }}}}/ssh/{numbers[host.name]}",
        }

    texts = {
        # A repository's group_vars would override just those of a set's variables that all its members have in common.
        protocol.INVENTORY: inventory_for_play(play.hosts, play.limit, connection, share=not play.checkout),
        protocol.OUTSIDERS: _outsiders(play),
        protocol.JUMPS: jumps.configuration(through.values()),
        _EXTRA_VARS: render_extra_vars(play.extra_vars),
        "known_hosts": known_hosts({host.name: host for host in play.hosts} | through),
        f"project/{protocol.PLAYBOOK}": _playbook(play),
        f"project/{_SERVICE}": play.service.playbook_contents or "",
        **{f"keys/{number}": jumps.key_file(key) for key, number in keys.items()},
        **{f"keys/{alias}": jumps.key_file(jump.private_key) for alias, jump in through.items()},
        **{f"vault/{number}": password for number, password in enumerate(play.vault_passwords)},
    }
    files = {name: text.encode() for name, text in texts.items()}
    files |= {f"files/{name}": content for name, content in play.files.items()}
    files |= {protocol.ARCHIVE: play.checkout} if play.checkout else {}
    jump_keys = [jump.private_key for jump in through.values()]
    return protocol.Order(
        files={name: base64.b64encode(content).decode() for name, content in files.items()},
        arguments=_arguments(play, forks),
        limit=play.limit,
        outsiders=[name for names in play.outsiders.values() for name in names],
        secrets=[*play.secrets, *play.vault_passwords, *keys, *jump_keys, *_secret_files(play)],
        seconds=seconds(play.service.timeout),
        max_output=MAX_OUTPUT,
        max_message=MAX_HOST_MESSAGE,
        checked_out=play.service.playbook if play.checkout else None,
    ).pack()


def _playbook(play: Play) -> str:
    service = play.service
    playbook = f"../{protocol.UNPACKED}/{protocol.REPOSITORY}/{service.playbook}" if service.git else service.playbook
    body = (
        {"hosts": "all", "roles": [service.role]}
        if service.role
        else {"ansible.builtin.import_playbook": playbook or _SERVICE}
    )
    # A `meta` that is skipped names each machine that is still in play, forks nothing, and is not in the recap.
    roll_call = {"ansible.builtin.meta": "end_host", "when": False, "tags": ["always"]}
    last = {"name": protocol.LAST_PLAY, "hosts": "all", "gather_facts": False, "tasks": [roll_call]}
    return yaml.safe_dump([body, last])


def _outsiders(play: Play) -> str:
    groups = {name: {"hosts": dict.fromkeys(names)} for name, names in play.outsiders.items() if name != "all"}
    return yaml.safe_dump({"all": {"children": groups}})


def _arguments(play: Play, forks: int) -> list[str]:
    # Else a play on localhost would be skipped without a word.
    local = "" if any("localhost" in (host.name, *host.groups) for host in play.hosts) else ",localhost"
    return [
        f"--limit={LIMIT_GROUP}{local}",
        f"--forks={forks}",
        f"--extra-vars=@../{_EXTRA_VARS}",
        *(f"--vault-password-file=../vault/{number}" for number in range(len(play.vault_passwords))),
        *(f"--tags={tag}" for tag in play.tags),
        *(f"--skip-tags={tag}" for tag in play.skip_tags),
        *(("--check", "--diff") if play.check else ()),
    ]


def _secret_files(play: Play) -> list[str]:
    secret = {source.name for source in play.service.files if source.secret_ref}
    return [content.decode(errors="replace") for name, content in play.files.items() if name.split("/")[0] in secret]


def result_in(printed: str) -> PlayResult | None:
    if (raw := protocol.read_result(printed)) is None:
        return None
    result = PlayResult.model_validate(raw)
    result.error = result.error and one_line(result.error)
    for host in result.hosts.values():
        host.task, host.message = one_line(host.task), one_line(host.message)
    return result


def task_in(printed: str) -> Problem | None:
    """The last that the player has said of its progress."""
    if (task := protocol.read_task(printed)) is None:
        return None
    return Problem(reason=Reason.IN_PROGRESS, message=f'Task "{task}".' if task else "The playbook is running.")


def without_result(play: Play, error: str, printed: str = "") -> PlayResult:
    lines = (line for line in printed.splitlines(keepends=True) if not line.startswith(protocol.TASK))
    output = "".join(line.removeprefix(protocol.OUTPUT) for line in lines)
    return PlayResult(
        hosts={name: HostResult(state="NotReached") for name in play.limit},
        error=one_line(error),
        output=protocol.last_bytes(output, MAX_OUTPUT),
    )
