"""What a playbook, or a file of tasks, names outside itself."""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import yaml

Kind = Literal["role", "playbook", "tasks", "file"]

# Each action's kind of reference, and the arguments that may hold it.
_ACTIONS: dict[str, tuple[Kind, tuple[str, ...]]] = {
    **dict.fromkeys(("include_role", "import_role"), ("role", ("name", "role"))),
    **dict.fromkeys(("include_tasks", "import_tasks"), ("tasks", ("file", ""))),
    "import_playbook": ("playbook", ("",)),
    "include_vars": ("file", ("file", "dir", "")),
    "script": ("file", ("cmd", "")),
    **dict.fromkeys(("copy", "template", "unarchive"), ("file", ("src",))),
}
_NESTING = ("pre_tasks", "tasks", "post_tasks", "handlers", "block", "rescue", "always", "<<")
_WORD = re.compile(r"(?:(\w+)=)?((?:\{\{.*?\}\}|\S)+)")


class Reference(NamedTuple):
    kind: Kind
    name: str
    needed: bool = False
    """Ansible cannot even read the playbook without it."""
    collections: tuple[str, ...] = ()
    """The collections in which a role's short name is looked up."""
    alone: bool = False
    """A role that is all of its service, and so must have something to run."""

    @property
    def computed(self) -> bool:
        return any(sign in self.name for sign in ("{{", "{%", "$", "~"))


@functools.lru_cache(maxsize=4096)
def references_in(text: str | bytes) -> tuple[Reference, ...]:
    """Leaves out the service's own `files`, digested elsewhere. Text that is not YAML is for Ansible to refuse."""
    with contextlib.suppress(yaml.YAMLError, RecursionError):
        # This loader makes text of every value, whatever its tag; and the one in C crashes on deep nesting.
        found = _within(yaml.load(text, yaml.BaseLoader), (), set())
        return tuple(dict.fromkeys(reference for reference in found if "temper_files" not in reference.name))
    return ()


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _within(entries: Any, collections: tuple[str, ...], seen: set[int]) -> Iterator[Reference]:
    """Plays, tasks, or a role's meta data. `seen` keeps YAML's aliases from multiplying the work."""
    for entry in _listed(entries):
        if not isinstance(entry, dict) or id(entry) in seen:
            continue
        seen.add(id(entry))
        searched = (*_texts(entry.get("collections")), *collections)
        for key, value in entry.items():
            if key in _NESTING:
                yield from _within(value, searched, seen)
            elif key in ("roles", "dependencies"):
                names = (
                    role.get("role") or role.get("name") if isinstance(role, dict) else role for role in _listed(value)
                )
                yield from (Reference("role", name, True, searched) for name in _texts(list(names)))
            elif key == "vars_files":
                yield from (Reference("file", name) for choices in _listed(value) for name in _texts(choices))
            elif (action := re.sub(r"^ansible\.(builtin|legacy)\.", "", key)) in _ACTIONS:
                yield from _of_action(action, _arguments(entry.get("args")) | _arguments(value), searched)


def _texts(value: Any) -> list[str]:
    return [text for text in _listed(value) if isinstance(text, str) and text]


def _arguments(value: Any) -> dict[str, Any]:
    """Of `key=value` words, the first that has no key is under the empty one."""
    if isinstance(value, str):
        return {key: word.strip("\"'") for key, word in reversed(_WORD.findall(value))}
    return value if isinstance(value, dict) else {}


def _of_action(action: str, arguments: dict[str, Any], collections: tuple[str, ...]) -> Iterator[Reference]:
    kind, keys = _ACTIONS[action]
    if _texts(arguments.get("remote_src")) and str(arguments["remote_src"]).lower() in ("true", "yes"):
        return
    for name in _texts([arguments.get(key) for key in keys])[:1]:
        yield Reference(
            kind,
            _arguments(name).get("", name) if action == "script" else name,
            action in ("import_playbook", "import_role"),
            collections,
        )
