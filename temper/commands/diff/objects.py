"""What applying manifests would make of the objects themselves."""

from dataclasses import dataclass
from typing import Literal

from temper.api.base import GROUP, Json, Kind, Model, Object, now
from temper.api.core import ConfigMap, Secret
from temper.api.fields import checked_name
from temper.api.host import Host
from temper.api.host_profile import HostProfile
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass
from temper.api.node_rollout import NodeRollout
from temper.api.node_service import NodeService
from temper.api.node_set import NodeSet
from temper.api.problems import UserError
from temper.api.subnet import Subnet
from temper.clients.kubernetes import Conflict, Kube, KubeError, Unreadable, parse, path_of
from temper.clients.many import map_concurrently
from temper.clients.profiles import list_installed
from temper.clients.records import RACES
from temper.commands.diff.overlay import Key
from temper.rules import manifests
from temper.state.fleet_record import ValueChange

OWN: tuple[type[Object], ...] = (
    Host,
    HostProfile,
    MachineClass,
    MetalMachine,
    Subnet,
    NodeSet,
    NodeService,
    NodeRollout,
)
_READ: tuple[type[Object], ...] = (*OWN, ConfigMap, Secret)
_MODELS = {model.KIND: model for model in _READ}


class ObjectChange(Model):
    kind: str
    namespace: str
    name: str
    change: Literal["Created", "Changed", "Deleted"]
    values: list[ValueChange]


@dataclass(frozen=True)
class Edit:
    key: Key
    before: Json | None
    after: Json
    is_checked: bool = True
    """By the API server."""

    @property
    def change(self) -> ObjectChange | None:
        kind, namespace, name = self.key
        values = manifests.differences(self.before, self.after) if self.before else []
        was, is_now = (obj and obj["metadata"].get("deletionTimestamp") for obj in (self.before, self.after))
        if self.before and not values and was == is_now:
            return None
        change: Literal["Created", "Changed", "Deleted"] = (
            "Changed" if values else "Deleted" if self.before else "Created"
        )
        return ObjectChange(kind=kind.name, namespace=namespace, name=name, change=change, values=values)


def by_key(
    found: list[tuple[str, Json]], namespace: str | None, default: str
) -> tuple[dict[Key, tuple[str, Json]], set[str]]:
    """Also returns the kinds that Temper does not read."""
    wanted: dict[Key, tuple[str, Json]] = {}
    others = set()
    for place, manifest in found:
        kind = next(
            (kind for kind in _MODELS if (kind.api_version, kind.name) == (manifest["apiVersion"], manifest["kind"])),
            None,
        )
        if (
            kind is None
            and manifest["apiVersion"].startswith(f"{GROUP}/")
            and manifest["kind"] not in ("Record", "AddressLease")
        ):
            raise UserError(f"{place}: Temper has no kind {manifest['kind']} in {manifest['apiVersion']}.")
        if kind is None or "sops" in manifest:
            others.add(manifest["kind"] if kind is None else "what SOPS has encrypted")
            continue
        key = _key_of(place, kind, manifest.get("metadata"), namespace, default)
        if key in wanted:
            raise UserError(f"{place}: {kind.name} {key[2]} is also at {wanted[key][0]}. Remove one of the two.")
        wanted[key] = place, manifest
    return wanted, others


def declared_namespaces(found: list[tuple[str, Json]]) -> set[str]:
    metadata = (manifest.get("metadata") for _, manifest in found if manifest["kind"] == "Namespace")
    return {checked_name(str(given.get("name"))) for given in metadata if isinstance(given, dict)}


def _key_of(place: str, kind: Kind, metadata: object, namespace: str | None, default: str) -> Key:
    if not isinstance(metadata, dict) or not isinstance(metadata.get("name"), str):
        raise UserError(f"{place}: This {kind.name} needs a metadata.name that is text.")
    if not all(isinstance(metadata.get(part) or {}, dict) for part in ("labels", "annotations")):
        raise UserError(f"{place}: metadata.labels and metadata.annotations must be maps.")
    own = str(metadata.get("namespace") or namespace or default)
    if namespace not in (None, own):
        raise UserError(f"{place}: This {kind.name} is in the namespace {own}, and not in {namespace}. Leave out -n.")
    try:
        return kind, checked_name(own), checked_name(metadata["name"])
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


async def edits_by(kube: Kube, wanted: dict[Key, tuple[str, Json]]) -> list[Edit]:
    async def edit(key: Key) -> Edit:
        for _ in range(RACES):
            try:
                return await _edit(kube, key, *wanted[key])
            except Conflict:
                continue
        raise UserError(f"{key[0].name} {key[2]} keeps changing. Run the command again.")

    return await map_concurrently(wanted, edit)


async def _edit(kube: Kube, key: Key, place: str, manifest: Json) -> Edit:
    """A dry run has the API server fill in its defaults and apply its rules."""
    kind, namespace, name = key
    live = await kube.get_raw(kind, namespace, name)
    blank = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name, "namespace": namespace}}
    after = manifests.applied(live or blank, manifest)
    after |= {part: value for part, value in manifest.items() if part not in (*after, "status", "stringData")}
    if live and not manifests.differences(live, after):
        return Edit(key, live, live)
    method, path = ("PUT", path_of(*key)) if live else ("POST", path_of(kind, namespace))
    try:
        after = await kube.request(method, path, after, query={"dryRun": "All", "fieldValidation": "Strict"})
    except KubeError as error:
        if error.status in (400, 422):
            cause = (
                "`kubectl apply --dry-run=server` says why" if kind == Secret.KIND else error
            )  # it may quote a value
            raise UserError(f"{place}: Kubernetes would refuse {kind.name} {name}: {cause}.") from None
        if error.status not in (403, 404):  # the user may only read, or the namespace is yet to be created
            raise
        return Edit(
            key, live and _with_defaults(place, kind, live), _with_defaults(place, kind, after), is_checked=False
        )
    return Edit(key, live, after)


def _with_defaults(place: str, kind: Kind, obj: Json) -> Json:
    try:
        parsed = parse(_MODELS[kind], obj).to_json()
    except Unreadable as error:
        raise UserError(f"{place}: Temper could not read {error}.") from None
    return obj | {"spec": parsed["spec"]} if "spec" in parsed else obj


async def pruned(kube: Kube, kept: set[Key], namespaces: set[str], selector: str) -> list[Edit]:
    """Temper's objects that were once applied, and that no manifest has any more."""
    found = []
    for namespace in sorted(namespaces):
        for model in OWN:
            for live in await list_installed(kube, model.KIND, namespace, labels=selector):
                key = (model.KIND, live["metadata"]["namespace"], live["metadata"]["name"])
                if key not in kept and manifests.declared_in(live) is not None:
                    metadata = {"deletionTimestamp": now().isoformat()} | live["metadata"]
                    found.append(Edit(key, live, live | {"metadata": metadata}))
    return found
