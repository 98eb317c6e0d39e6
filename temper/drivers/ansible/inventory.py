"""An inventory in YAML, in which a string is a template only where that was asked for."""

from collections.abc import Callable

import yaml
from pydantic_core import to_jsonable_python

from temper.api.base import Json
from temper.api.plays import PlayHost
from temper.drivers.ansible.host_keys import bare_keys

LIMIT_GROUP = "temper_limit"
"""The hosts to run on. A list of names would not do: to --limit, a name means the group if there is one."""

# Ansible has several names for most of these, and the less usual ones win.
_CONNECTION = frozenset(
    f"ansible_{prefix}{name}"
    for prefix in ("", "ssh_")
    for name in (
        "host",
        "port",
        "user",
        "private_key",
        "private_key_file",
        "host_key_checking",
        "args",
        "extra_args",
        "executable",
    )
)
_STR = "tag:yaml.org,2002:str"


class _Text(str):
    """Never a template."""


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: _Text) -> yaml.ScalarNode:
    # Ansible guesses the type under !unsafe anew, quoted or not, so 007 would become 7. What looks like
    # another type holds no template, and is only quoted.
    looks_like = dumper.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    return dumper.represent_scalar("!unsafe" if looks_like == _STR else _STR, str(text), style='"')


_Dumper.add_representer(_Text, _represent_text)


def render_inventory(hosts: list[PlayHost]) -> str:
    """For plain `ansible -i`. It holds no private key."""
    return _dump({host.name: _variables(host) | _by_jump_host(host) for host in hosts}, _groups(hosts))


def _by_jump_host(host: PlayHost) -> Json:
    if (jump := host.jump) is None:
        return {}
    address = f"[{jump.address}]" if ":" in jump.address else jump.address
    return {"ansible_ssh_extra_args": f"-o ProxyJump={jump.user}@{address}:{jump.port}"}


def inventory_for_play(
    hosts: list[PlayHost], limit: list[str], connection: Callable[[PlayHost], Json], *, share: bool = True
) -> str:
    """`connection` gives further variables, which may be templates. Without `share` no variable is a group's."""
    variables, groups = {host.name: _variables(host) for host in hosts}, _groups(hosts)
    # Reading variables is most of what it takes Ansible to start on a large fleet, and most are the same for a set.
    for group in groups.values():
        members = [host for host in hosts if host.name in group["hosts"]]
        if share and all(len(host.groups) == 1 for host in members):
            shared = _shared(members)
            group["vars"] = {name: value for name, value in variables[members[0].name].items() if name in shared}
            for host in members:
                variables[host.name] = {
                    name: setting for name, setting in variables[host.name].items() if name not in shared
                }
    for host in hosts:
        variables[host.name] |= connection(host)
    return _dump(variables, groups | {LIMIT_GROUP: {"hosts": dict.fromkeys(limit)}})


def render_extra_vars(variables: Json) -> str:
    """For `--extra-vars`. They cannot change how Temper reaches a machine."""
    fixed = _CONNECTION | {"temper_host_keys", "ansible_control_path_dir"}
    return _yaml(_as_text({name: value for name, value in to_jsonable_python(variables).items() if name not in fixed}))


def _shared(hosts: list[PlayHost]) -> set[str]:
    # By repr, since 1 == True.
    per_host = (
        {(name, repr(value), name in host.templated) for name, value in host.variables.items()} for host in hosts
    )
    return {name for name, _, _ in set.intersection(*per_host)} - _CONNECTION - {"temper_host_keys"}


def _groups(hosts: list[PlayHost]) -> dict[str, Json]:
    groups: dict[str, Json] = {}
    for host in hosts:
        for group in host.groups:
            if group not in ("all", "ungrouped"):
                groups.setdefault(group, {"hosts": {}})["hosts"][host.name] = None
    return groups


def _dump(hosts: dict[str, Json], groups: dict[str, Json]) -> str:
    return _yaml({"all": {"hosts": hosts, "children": groups}})


def _yaml(document: object) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


def _variables(host: PlayHost) -> Json:
    given = {name: value for name, value in to_jsonable_python(host.variables).items() if name not in _CONNECTION}
    ours = {
        "ansible_host": host.address,
        "ansible_port": host.port,
        "ansible_user": host.user,
        "temper_host_keys": bare_keys(host.host_keys),
    }
    templated = host.templated - ours.keys()
    return {
        name if name.isidentifier() else _Text(name): value if name in templated else _as_text(value)
        for name, value in (given | ours).items()
    }


def _as_text(value: object) -> object:
    if isinstance(value, dict):
        return {_as_text(key): _as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    return _Text(value) if isinstance(value, str) else value
