"""From the API server's bytes to Temper's models, whatever any one object holds."""

import contextlib
import copy
import functools
import re
from collections.abc import Iterable
from ipaddress import ip_address
from typing import Any, TypeVar, cast

from pydantic import ValidationError
from pydantic_core import from_json

from temper.api.base import Json, Object, Resource
from temper.api.fields import MAX_NESTING, nests_deeper
from temper.api.problems import Problem, Reason, unreadable_spec
from temper.api.subnet import AddressLease, LeaseState
from temper.rules.hosts.restores import take_in
from temper.state.record import Record

T = TypeVar("T", bound=Object)

MAX_RECORD_NESTING = MAX_NESTING + 20
"""A Record may hold a copy of a spec."""
DEEPEST = 190
"""Kubernetes takes 10,000 levels, and the JSON parser 200."""
CUT_OFF = "cut off by Temper: nested too deeply"
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[][{}]')

# Values for the required fields of a stand-in. Nothing connects to these, or takes an address from them.
_PLACEHOLDERS: Json = {
    "bmc": {"address": "https://unreadable.invalid", "credentialsSecret": {"name": "unreadable"}},
    "image": {"url": "https://unreadable.invalid", "checksum": f"sha256:{'0' * 64}"},
    "cidr": "0.0.0.0/32",
    "network": "unreadable",
    "machineClass": "unreadable",
    "nodeSets": ["unreadable"],
    "playbookContents": "unreadable",
    "playbook": "unreadable",
    "role": "unreadable",
    "template": {"spec": {"machineClass": "unreadable"}},
}


class Unreadable(Exception):
    """An object that this release cannot understand, and so must not act on."""

    @property
    def problem(self) -> Problem:
        remedy = (
            "A newer release of Temper may have written it; run that release. Or put it back from a backup. "
            "Deleting a Record with kubectl lets a deletion finish, and leaves the server as it is."
        )
        return Problem(reason=Reason.RECORD_UNREADABLE, message=f"Cannot read {self}.", remedy=remedy)


class UnreadableSpec(Unreadable):
    """The fault is in a spec, which a user wrote and so can correct."""

    @property
    def problem(self) -> Problem:
        return unreadable_spec(str(self))


def decode(answer: bytes) -> Any:
    """Cuts off what nests too deeply. The rest still exceeds MAX_NESTING, so a cut object is refused when parsed."""
    try:
        return from_json(answer)
    except ValueError as error:
        if "recursion limit" not in str(error):
            raise
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(answer):
        if token[0] in (b"{", b"["):
            depth += 1
            if depth == DEEPEST + 1:
                kept += [answer[start : token.start()], f'"{CUT_OFF}"'.encode()]
        elif token[0] in (b"}", b"]"):
            depth -= 1
            if depth == DEEPEST:
                start = token.end()
    return from_json(b"".join([*kept, answer[start:]]))


def parse(model: type[T], raw: Json) -> T:
    name = f"{model.KIND.name} {raw['metadata']['name']}"
    try:
        obj = model.model_validate(raw)
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{name}: {'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}"
        if not issubclass(model, Resource):
            raise Unreadable(fault) from None
        if first["loc"][:1] == ("status",):  # only a report, which the watcher writes anew
            return parse(model, raw | {"status": None})
        raise UnreadableSpec(fault) from None
    if isinstance(obj, Record):
        if nests_deeper(raw["spec"], MAX_RECORD_NESTING):
            raise Unreadable(f"{name}: spec: nests more than {MAX_RECORD_NESTING} levels deep")
        if obj.metadata.uid:  # a Record in a backup archive has no UID to compare
            take_in(obj)
    return obj


def readable(model: type[T], items: Iterable[Json]) -> list[T]:
    """Leaves out unreadable objects, so use it only where a missing one does no harm."""
    found = []
    for raw in items:
        with contextlib.suppress(Unreadable):
            found.append(parse(model, raw))
    return found


def parse_or_stand_in(model: type[T], raw: Json) -> T:
    """Gives a stand-in for an unreadable object, so that it neither looks deleted nor stops the work on others."""
    try:
        return parse(model, raw)
    except UnreadableSpec as error:
        stand_in = cast(Resource, _without_faults(model, raw, error))
        stand_in._fault = str(error)
        return cast(T, stand_in)
    except Unreadable:
        if model is not AddressLease:
            raise
        return parse(model, raw | {"spec": _held_by_someone(raw["metadata"]["name"])})


def compact(obj: T) -> T:
    """Halves the room that one of many objects takes. Its parts then share `model_fields_set`, so do not read that."""
    parts: list[Any] = [obj]
    for part in parts:
        if type(part) is list:
            parts += part
        elif (given := getattr(part, "__pydantic_fields_set__", None)) is not None:
            object.__setattr__(part, "__pydantic_fields_set__", _shared_set(frozenset(given)))
            parts += [value for value in vars(part).values() if value is not None and type(value) is not str]
    return obj


@functools.lru_cache(1024)
def _shared_set(names: frozenset[str]) -> set[str]:
    return set(names)


def _without_faults(model: type[T], raw: Json, fault: Unreadable) -> T:
    raw = raw | {"spec": copy.deepcopy(raw.get("spec"))}
    while True:
        try:
            return model.model_validate(raw)
        except ValidationError as error:
            places = [place for found in error.errors() if (place := _innermost_field(raw, found["loc"]))]
        if not places:
            raise fault
        for holder, key in {(id(holder), key): (holder, key) for holder, key in places}.values():
            if holder is raw["spec"] and _PLACEHOLDERS.get(key, holder[key]) != holder[key]:
                holder[key] = copy.deepcopy(_PLACEHOLDERS[key])
            else:
                del holder[key]


def _innermost_field(raw: Json, path: tuple[int | str, ...]) -> tuple[Json, str] | None:
    """The last map on the path that has the next key, and that key. A list counts as one field."""
    if path[:1] == ("status",):
        return raw, "status"
    place, value = None, raw["spec"] if path[:1] == ("spec",) else None
    for key in map(str, path[1:]):
        if not isinstance(value, dict) or key not in value:
            break
        place, value = (value, key), value[key]
    return place


def _held_by_someone(name: str) -> Json:
    """A lease is named for its address, which stays taken until a person deletes the lease."""
    address = "0.0.0.0"
    with contextlib.suppress(ValueError):
        address = str(ip_address(name.replace("-", ":")))
    unknown = dict.fromkeys(("subnet", "network", "machine", "machineId"), "(unreadable)")
    return unknown | {"address": address, "state": LeaseState.RETAINED}
