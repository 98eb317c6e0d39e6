"""What an object becomes when a manifest is applied over it, and which of its values change."""

import base64
import contextlib
import json

from temper.api.base import Json
from temper.rules.fleet.shown import MASK, flattened, text_of
from temper.state.fleet_record import ValueChange

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
OWN_MANAGER = "temper-"
_CONTENT = ("spec", "data", "binaryData", "type")
_UPDATING_APPLIERS = ("helm", "helm-controller", "argocd-controller")
"""They apply manifests with requests that the API server takes for ordinary updates."""
_ADDED_BY_APPLIERS = (
    *("kustomize.toolkit.fluxcd.io/", "helm.toolkit.fluxcd.io/", "argocd.argoproj.io/tracking-id", "meta.helm.sh/"),
    *("app.kubernetes.io/instance", "app.kubernetes.io/managed-by", LAST_APPLIED),
)
"""Labels and annotations that are in no file, and that the next apply sets again."""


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
        is_applier = entry["operation"] == "Apply" or entry["manager"] in _UPDATING_APPLIERS
        if is_applier and not entry["manager"].startswith(OWN_MANAGER):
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
        part: _with_removals(_own(declared, part), manifest["metadata"].get(part) or {})
        for part in ("labels", "annotations")
    }
    after = merged(live, content | {"metadata": metadata})
    assert isinstance(after, dict)
    return after


def _own(obj: Json, part: str) -> Json:
    """Its labels or its annotations."""
    found = (obj.get("metadata") or {}).get(part) or {}
    return {key: value for key, value in found.items() if not key.startswith(_ADDED_BY_APPLIERS)}


def _only(manifest: Json, keys: tuple[str, ...]) -> Json:
    return {key: value for key, value in manifest.items() if key in keys}


def _with_removals(declared: Json, wanted: Json) -> Json:
    def patch(key: str) -> object:
        both_are_maps = isinstance(declared.get(key), dict) and isinstance(wanted.get(key), dict)
        return _with_removals(declared[key], wanted[key]) if both_are_maps else wanted.get(key)

    return {key: patch(key) for key in {**declared, **wanted}}


def differences(before: Json, after: Json) -> list[ValueChange]:
    def values(obj: Json) -> dict[str, object]:
        parts = _only(obj, _CONTENT) | {part: _own(obj, part) for part in ("labels", "annotations")}
        return dict(flattened({key: part for key, part in parts.items() if part}))

    def show(found: dict[str, object], name: str) -> str | None:
        is_secret = after["kind"] == "Secret" and not name.startswith("labels.")
        return None if name not in found else MASK if is_secret else text_of(found[name])

    def exactly(found: dict[str, object], name: str) -> str | None:
        return json.dumps(found[name], sort_keys=True) if name in found else None

    old, new = values(before), values(after)
    changed = [name for name in {**old, **new} if exactly(old, name) != exactly(new, name)]
    # An empty map counts, as a member with no settings does, unless it has only been filled or emptied.
    parents = {name[:end] for name in changed for end, char in enumerate(name) if char == "."}
    changed = [name for name in changed if not (name in parents and {} in (old.get(name), new.get(name)))]
    return [ValueChange(input=name, old=show(old, name), new=show(new, name)) for name in changed]
