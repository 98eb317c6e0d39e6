"""What an object becomes when a manifest is applied over it, and which of its values change."""

import base64
import contextlib
import json
import re

from temper.api.base import Json
from temper.rules.fleet.shown import MASK, flattened, text_of
from temper.state.fleet_record import ValueChange

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
OWN_MANAGER = "temper-"
_CONTENT = ("spec", "data", "binaryData", "type")
_QUERY = re.compile(r"(https?://[^\s?]*\?)\S+")


def merged(target: object, patch: object) -> object:
    """A JSON merge patch, applied."""
    if not isinstance(patch, dict):
        return patch
    before = target if isinstance(target, dict) else {}
    after = before | {key: merged(before.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in after.items() if value is not None}


def declared_in(live: Json) -> Json | None:
    """The keys that earlier manifests have set. None if the object was never applied."""
    metadata = live["metadata"]
    with contextlib.suppress(KeyError, TypeError, ValueError):
        return as_stored(dict(json.loads(metadata["annotations"][LAST_APPLIED])))
    declared: object = None
    for entry in metadata.get("managedFields", []):
        if entry["operation"] == "Apply" and not entry["manager"].startswith(OWN_MANAGER):
            declared = merged(declared, _keys_of(entry.get("fieldsV1", {})))
    return declared if isinstance(declared, dict) else None


def _keys_of(fields: Json) -> Json:
    return {key[2:]: _keys_of(inner) for key, inner in fields.items() if key.startswith("f:")}


def as_stored(manifest: Json) -> Json:
    """The API server moves a Secret's `stringData` into its `data`."""
    if not isinstance(texts := manifest.get("stringData"), dict):
        return manifest
    encoded = {key: base64.b64encode(str(text).encode()).decode() for key, text in texts.items()}
    return {key: value for key, value in manifest.items() if key != "stringData"} | {
        "data": merged(manifest.get("data"), encoded)
    }


def applied(live: Json, manifest: Json) -> Json:
    """As with `kubectl apply`: what an earlier manifest set and this one lacks goes, and what others set stays."""
    manifest, declared = as_stored(manifest), declared_in(live) or {}
    content = _with_removals(_only(declared, _CONTENT), _only(manifest, _CONTENT))
    metadata = {
        part: _with_removals((declared.get("metadata") or {}).get(part) or {}, manifest["metadata"].get(part) or {})
        for part in ("labels", "annotations")
    }
    after = merged(live, content | {"metadata": metadata})
    assert isinstance(after, dict)
    return after


def _only(manifest: Json, keys: tuple[str, ...]) -> Json:
    return {key: value for key, value in manifest.items() if key in keys}


def _with_removals(declared: Json, wanted: Json) -> Json:
    def patch(key: str) -> object:
        both_are_maps = isinstance(declared.get(key), dict) and isinstance(wanted.get(key), dict)
        return _with_removals(declared[key], wanted[key]) if both_are_maps else wanted.get(key)

    return {key: patch(key) for key in {**declared, **wanted}}


def differences(before: Json, after: Json) -> list[ValueChange]:
    """A Secret's values are masked, and so is the query of any URL, which may be a signature."""

    def values(obj: Json) -> dict[str, object]:
        metadata = {part: dict(obj["metadata"].get(part) or {}) for part in ("labels", "annotations")}
        metadata["annotations"].pop(LAST_APPLIED, None)
        return {name: value for name, value in flattened(_only(obj, _CONTENT) | metadata) if value not in ({}, [])}

    def show(found: dict[str, object], name: str) -> str | None:
        if name not in found:
            return None
        value = found[name]
        is_secret = after["kind"] == "Secret" and not name.startswith("labels.")
        return MASK if is_secret else text_of(_QUERY.sub(rf"\1{MASK}", value) if isinstance(value, str) else value)

    old, new = values(before), values(after)
    changed = (name for name in {**old, **new} if repr(old.get(name)) != repr(new.get(name)))  # since 1 == True
    return [ValueChange(input=name, old=show(old, name), new=show(new, name)) for name in changed]
