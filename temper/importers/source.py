"""Values of the input, each with its place and whether it was carried over, so that the rest can be reported."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from temper.importers.findings import Finding, Findings, Level, Place

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

_PLACEHOLDER = re.compile(r"\$\{[A-Z_][A-Z0-9_]*(:?[-=][^}]*)?}")
_TRUE = re.compile(r"[yY]|[yY]es|YES|[tT]rue|TRUE|[oO]n|ON")
_FALSE = re.compile(r"[nN]|[nN]o|NO|[fF]alse|FALSE|[oO]ff|OFF")


@dataclass(slots=True)
class Raw:
    """Scalars stay text as it was written, so that 007 and 10:20:30:40:50:59 do not become numbers."""

    value: "str | list[Raw] | dict[str, Raw] | None"
    line: int
    typed: bool = False
    """Unquoted in YAML, or a number in a workbook."""
    flaw: str = ""
    """Why the value cannot be used, as the end of the sentence "It ..."."""


@dataclass
class Origin:
    """The Kubernetes object or the table that a field is part of."""

    findings: Findings
    file: str
    unit: str = "line"
    kind: str = ""
    name: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)


class Field:
    """A missing key gives an empty Field. Errors are recorded and not raised, so that one run reports them all."""

    __slots__ = ("_accounted_for", "_children", "_entered", "_key", "_parent", "faulty", "origin", "raw")

    def __init__(self, raw: Raw, origin: Origin, parent: "Field | None" = None, key: str | int = "") -> None:
        self.raw, self.origin, self._parent, self._key = raw, origin, parent, key
        self._children: dict[str | int, Field] = {}
        self._accounted_for = self._entered = self.faulty = False

    def __bool__(self) -> bool:
        return bool(self.raw.value)

    def __getitem__(self, key: str) -> "Field":
        raw = self._mapping().get(key)
        return self._child(key, raw) if raw else Field(Raw(None, self.raw.line), self.origin, self, key)

    def at(self, path: str) -> "Field":
        found = self
        for key in path.split("."):
            found = found[key]
        return found

    def entries(self) -> dict[str, "Field"]:
        return {key: self._child(key, raw) for key, raw in self._mapping().items()}

    def items(self) -> list["Field"]:
        if isinstance(self.raw.value, list):
            return [self._child(index, raw) for index, raw in enumerate(self.raw.value)]
        if self:
            self.error("It must be a list.")
        return []

    def _mapping(self) -> dict[str, Raw]:
        if isinstance(self.raw.value, dict):
            return self.raw.value
        if self:
            self.error("It must be a mapping of keys to values.")
        return {}

    def _child(self, key: str | int, raw: Raw) -> "Field":
        if key not in self._children:
            self._children[key] = Field(raw, self.origin, self, key)
        return self._children[key]

    # Reading

    @property
    def text(self) -> str:
        """Reading this does not mark the field as carried over, as `take` does."""
        return self.raw.value if isinstance(self.raw.value, str) else ""

    def take(self, parse: Callable[[str], T]) -> T | None:
        """`parse` raises a ValueError that completes the sentence "It ..."."""
        if not self:
            return None
        self.account_for()
        try:
            if self.raw.flaw or not self.text:
                raise ValueError(self.raw.flaw or "must be a single value")
            return parse(self.text)
        except ValueError as error:
            unfilled = _PLACEHOLDER.search(self.text)
            cure = "holds a ${VARIABLE}. Fill in the template first, with envsubst or `clusterctl generate yaml`"
            self.error(f"It {cure if unfilled else error}.")
            return None

    def need(self, parse: Callable[[str], T]) -> T | None:
        if not self:
            self.error("It is missing.")
        return self.take(parse)

    def take_all(self, parse: Callable[[str], T]) -> list[T]:
        return [value for item in self.items() if (value := item.take(parse)) is not None]

    def take_json(self) -> Any:
        """The whole value, with its scalars typed as kubectl would type them."""
        self.account_for()
        return _json(self.raw)

    def accept(self, *same: str) -> bool:
        """Marks the field as carried over if its value is among `same`, which ask for what Temper does anyway."""
        if matches := self.text.lower() in same:
            self.account_for()
        return matches

    def build(self, model: type[M], **values: object) -> M | None:
        """Makes the model from the values that are not None, and reports its validation errors at this field."""
        try:
            return model(**{key: value for key, value in values.items() if value is not None})
        except ValidationError as invalid:
            for fault in invalid.errors():
                if not (fault["type"] == "missing" and self._root().faulty):
                    where = ".".join(map(str, fault["loc"]))
                    self.error(f"It gives no valid {model.__name__}. {where}: {fault['msg']}.")
            return None

    # Reporting

    def account_for(self) -> None:
        """Keeps `report_rest` from reporting this field, or anything in it, as dropped."""
        self._accounted_for, above = True, self._parent
        while above is not None and not above._entered:
            above._entered, above = True, above._parent

    def account_for_keys(self, *keys: str) -> None:
        for key in keys:
            self[key].account_for()

    def note(self, message: str) -> None:
        self._say(Level.NOTE, message)

    def drop(self, message: str) -> None:
        if self:
            self.account_for()
            self._say(Level.DROPPED, message)

    def skip(self, message: str) -> None:
        """Because of this field, its whole object is left out."""
        self._root().account_for()
        self._say(Level.SKIPPED, message)

    def error(self, message: str) -> None:
        self.account_for()
        self._root().faulty = True
        self._say(Level.ERROR, message)

    def report_rest(self) -> None:
        if self._accounted_for or self.faulty:  # a fault keeps other fields from being read
            return
        if not self._entered:
            self.drop("It has no counterpart.")
            return
        for child in self.items() if isinstance(self.raw.value, list) else self.entries().values():
            child.report_rest()

    @property
    def place(self) -> Place:
        origin, path = self.origin, self._path()
        return Place(origin.file, self.raw.line, origin.unit, origin.kind, origin.name, origin.columns.get(path, path))

    def _say(self, level: Level, message: str) -> None:
        self.origin.findings.add(Finding(level, self.place, message))

    def _path(self) -> str:
        if self._parent is None:
            return ""
        step = f"[{self._key}]" if isinstance(self._key, int) else f".{self._key}"
        return f"{self._parent._path()}{step}".removeprefix(".")

    def _root(self) -> "Field":
        return self if self._parent is None else self._parent._root()


def _json(raw: Raw) -> Any:
    if isinstance(raw.value, dict):
        return {key: _json(inner) for key, inner in raw.value.items()}
    if isinstance(raw.value, list):
        return [_json(inner) for inner in raw.value]
    return _scalar(raw.value) if raw.typed and raw.value else raw.value


def _scalar(text: str) -> object:
    if _TRUE.fullmatch(text) or _FALSE.fullmatch(text):
        return bool(_TRUE.fullmatch(text))
    if not re.fullmatch(r"[-+.0-9][!-~]{0,63}", text):
        return text
    try:
        return int(text, 8 if re.fullmatch(r"[-+]?0[0-7]+", text) else 0)
    except ValueError:
        pass
    try:
        return number if math.isfinite(number := float(text)) else text
    except ValueError:
        return text
