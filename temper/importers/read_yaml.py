"""YAML, and so JSON, as values with their lines. Nothing recurses, and an alias is weighed but never copied."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml

from temper.importers.findings import Place, Unreadable
from temper.importers.source import Raw

MAX_DEPTH = 100
MAX_VALUES = 5_000_000
MAX_ALIASED = 32 * 2**20
_VALUE_WEIGHT = 16
_NULLS = {"", "~", "null", "Null", "NULL"}
_JSON = re.compile(r'[\s[]*\{\s*"')
_ESCAPES = re.compile(r"\\\\|\\u[dD][89abAB][0-9A-Fa-f]{2}\\u[dD][c-fC-F][0-9A-Fa-f]{2}")


@dataclass(slots=True)
class _Tree:
    raw: Raw
    anchor: str | None
    weight: int = _VALUE_WEIGHT
    depth: int = 0
    parts: list[Raw] = field(default_factory=list)


def documents(file: str, text: str) -> Iterator[Raw]:
    try:
        yield from _compose(file, _ESCAPES.sub(_as_one, text) if _JSON.match(text) else text)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "")
        cause = re.sub(r"'[^-:,\]}]+'", "one", problem or "it holds a control character")
        place = Place(file, mark.line + 1 if mark else 0)
        cure = " Indent with plain spaces, and quote text that has punctuation."
        raise Unreadable(place, f"This is not valid YAML: {cause}.{cure}") from None


def _as_one(escape: re.Match[str]) -> str:
    """JSON escapes a character beyond 16 bits as a surrogate pair, which YAML does not take."""
    return escape[0] if len(escape[0]) == 2 else "\\U" + format(ord(json.loads(f'"{escape[0]}"')), "08x")


def _compose(file: str, text: str) -> Iterator[Raw]:
    open_: list[_Tree] = []
    anchors: dict[str, _Tree] = {}
    aliased = 0
    for count, event in enumerate(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))):
        if count > MAX_VALUES:
            raise Unreadable(Place(file), f"It has more than {MAX_VALUES:,} keys and values. Split it.")
        line = event.start_mark.line + 1 if event.start_mark else 0
        if isinstance(event, yaml.ScalarEvent):
            plain = event.implicit[0]
            raw = Raw(None if plain and event.value in _NULLS else event.value, line, plain)
            if event.tag and not event.tag.startswith("tag:yaml.org,2002:") and event.tag != "!":
                raw.flaw = "has a tag that Kubernetes does not know"
            tree = _Tree(raw, event.anchor, _VALUE_WEIGHT + len(event.value))
        elif isinstance(event, yaml.CollectionStartEvent):
            open_.append(_Tree(Raw([], line), event.anchor))
            if len(open_) > MAX_DEPTH:
                raise _too_deep(file, line)
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            tree = open_.pop()
            tree.raw.value = _mapping(file, tree.parts) if isinstance(event, yaml.MappingEndEvent) else tree.parts
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise Unreadable(
                    Place(file, line), "This alias has no anchor that ends before it. Quote it if it is text."
                )
            tree = anchors[event.anchor]
            aliased += tree.weight
            if aliased > MAX_ALIASED:
                raise Unreadable(Place(file, line), f"Its aliases stand for more than {MAX_ALIASED >> 20} MiB.")
            if len(open_) + tree.depth > MAX_DEPTH:
                raise _too_deep(file, line)
        else:
            continue
        if tree.anchor:
            anchors[tree.anchor] = tree
        if open_:
            parent = open_[-1]
            parent.parts.append(tree.raw)
            parent.weight += tree.weight
            parent.depth = max(parent.depth, tree.depth + 1)
        else:
            yield tree.raw


def _too_deep(file: str, line: int) -> Unreadable:
    return Unreadable(Place(file, line), f"It is nested more than {MAX_DEPTH} levels deep.")


def _mapping(file: str, parts: list[Raw]) -> dict[str, Raw]:
    own: dict[str, Raw] = {}
    merged: dict[str, Raw] = {}
    for key, value in zip(parts[::2], parts[1::2], strict=True):
        if not isinstance(key.value, str):
            raise Unreadable(Place(file, key.line), "A key must be text. If this is a {{ template }}, render it first.")
        if key.value == "<<" and key.typed:
            for each in value.value if isinstance(value.value, list) else [value]:
                if not isinstance(each.value, dict):
                    raise Unreadable(Place(file, key.line), "Only mappings can be merged with <<.")
                merged = each.value | merged
        elif key.value in own:
            message = f"This key is also on line {own[key.value].line}. Remove one, or put --- between the objects."
            raise Unreadable(Place(file, key.line), message)
        else:
            own[key.value] = Raw(value.value, key.line, value.typed, value.flaw)
    return merged | own
