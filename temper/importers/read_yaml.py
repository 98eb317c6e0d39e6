"""YAML, and so JSON, as values with their lines, within limits of size and nesting."""

import itertools
import json
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import yaml
from yaml.composer import ComposerError

from temper.importers.findings import Place, Unreadable
from temper.importers.source import Raw

MAX_DEPTH = 100
MAX_VALUES = 5_000_000
MAX_ALIASED = 32 * 2**20
_VALUE_WEIGHT = 16
_PLAIN = "?"  # YAML's own tag for a scalar with no quotes and no tag
_NULLS = {"", "~", "null", "Null", "NULL"}
_JSON = re.compile(r'[\s[]*\{\s*"')
_ESCAPES = re.compile(r"\\\\|\\u[dD][89abAB][0-9A-Fa-f]{2}\\u[dD][c-fC-F][0-9A-Fa-f]{2}")
_NO_ANCHOR = "This alias has no anchor that ends before it. Quote it if it is text."
_SECOND_ANCHOR = "An earlier anchor in this document has the same name. Rename one, with its aliases."


class _Loader(yaml.CBaseLoader):
    """Checks the limits while libyaml composes: it recurses in C, where deep nesting would crash the process."""

    def __init__(self, file: str, text: str) -> None:
        super().__init__(text)
        self._file, self._depth, self._count = file, 0, 0

    def descend_resolver(self, parent: yaml.Node, index: object) -> None:
        if self._depth > MAX_DEPTH:
            raise _too_deep(self._file, parent)
        self._depth += 1
        self._count += 1
        if self._count > MAX_VALUES:
            raise Unreadable(Place(self._file), f"It has more than {MAX_VALUES:,} keys and values. Split it.")

    def ascend_resolver(self) -> None:
        self._depth -= 1


_Loader.add_implicit_resolver(_PLAIN, re.compile(""), None)


def documents(file: str, text: str) -> Iterator[Raw]:
    text = _ESCAPES.sub(_as_one, text) if _JSON.match(text) else text
    try:
        roots = yaml.compose_all(text, partial(_Loader, file))  # type: ignore[arg-type]
        yield from map(_Converter(file).document, roots)
    except ComposerError as error:
        message = _SECOND_ANCHOR if error.context else _NO_ANCHOR
        raise Unreadable(Place(file, error.problem_mark.line + 1 if error.problem_mark else 0), message) from None
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "")
        cause = re.sub(r"'[^-:,\]}]+'", "one", problem or "it holds a control character")
        place = Place(file, mark.line + 1 if mark else 0)
        cure = " Indent with plain spaces, and quote text that has punctuation."
        raise Unreadable(place, f"This is not valid YAML: {cause}.{cure}") from None


def _as_one(escape: re.Match[str]) -> str:
    """JSON escapes a character beyond 16 bits as a surrogate pair, which YAML does not take."""
    return escape[0] if len(escape[0]) == 2 else "\\U" + format(ord(json.loads(f'"{escape[0]}"')), "08x")


class _Converted(NamedTuple):
    raw: Raw
    weight: int
    """Roughly its bytes, if its aliases were written out."""
    levels: int


class _Converter:
    """An alias is the same node as its anchor, so it is weighed against the limit but never copied."""

    def __init__(self, file: str) -> None:
        self._file, self._aliased = file, 0
        self._seen: dict[yaml.Node, _Converted | None] = {}  # None until all that is in it is converted

    def document(self, root: yaml.Node) -> Raw:
        raw = self._convert(root).raw
        self._seen.clear()
        return raw

    def _convert(self, node: yaml.Node) -> _Converted:
        self._seen[node] = None
        self._seen[node] = converted = _scalar(node) if isinstance(node, yaml.ScalarNode) else self._collection(node)
        return converted

    def _collection(self, node: yaml.Node) -> _Converted:
        is_mapping = isinstance(node, yaml.MappingNode)
        children = itertools.chain.from_iterable(node.value) if is_mapping else node.value
        parts = [self._alias(child, node) if child in self._seen else self._convert(child) for child in children]
        levels = 1 + max((part.levels for part in parts), default=0)
        if levels > MAX_DEPTH:
            raise _too_deep(self._file, node)
        values = [part.raw for part in parts]
        raw = Raw(_mapping(self._file, values) if is_mapping else values, _line(node))
        return _Converted(raw, _VALUE_WEIGHT + sum(part.weight for part in parts), levels)

    def _alias(self, anchored: yaml.Node, parent: yaml.Node) -> _Converted:
        converted, place = self._seen[anchored], Place(self._file, _line(parent))
        if converted is None:
            raise Unreadable(place, _NO_ANCHOR)
        self._aliased += converted.weight
        if self._aliased > MAX_ALIASED:
            raise Unreadable(place, f"Its aliases stand for more than {MAX_ALIASED >> 20} MiB.")
        return converted


def _scalar(node: yaml.ScalarNode) -> _Converted:
    plain = node.tag == _PLAIN
    raw = Raw(None if plain and node.value in _NULLS else node.value, _line(node), plain)
    if not plain and not node.tag.startswith("tag:yaml.org,2002:"):
        raw.flaw = "has a tag that Kubernetes does not know"
    return _Converted(raw, _VALUE_WEIGHT + len(node.value), 0)


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _too_deep(file: str, node: yaml.Node) -> Unreadable:
    return Unreadable(Place(file, _line(node)), f"It is nested more than {MAX_DEPTH} levels deep.")


def _mapping(file: str, parts: list[Raw]) -> dict[str, Raw]:
    own: dict[str, Raw] = {}
    merged: dict[str, Raw] = {}
    for key, value in zip(parts[::2], parts[1::2], strict=True):
        if not isinstance(key.value, str):
            raise Unreadable(Place(file, key.line), "A key must be text. If this is a {{ template }}, render it first.")
        if key.value == "<<" and key.typed:
            for source in value.value if isinstance(value.value, list) else [value]:
                if not isinstance(source.value, dict):
                    raise Unreadable(Place(file, key.line), "Only mappings can be merged with <<.")
                merged = source.value | merged
        elif key.value in own:
            message = f"This key is also on line {own[key.value].line}. Remove one, or put --- between the objects."
            raise Unreadable(Place(file, key.line), message)
        else:
            own[key.value] = Raw(value.value, key.line, value.typed, value.flaw)
    return merged | own
