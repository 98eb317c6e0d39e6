"""The Kubernetes objects among the input, and what they all have: metadata and status."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from temper.api.base import GROUP, Metadata
from temper.importers import values
from temper.importers.source import Field, Origin

REFERENCE = ("apiGroup", "apiVersion", "kind", "name", "namespace", "uid")
_BOOKKEEPING = [
    "creationTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
]
# Annotations that are not copied: they steer a controller or, as kubectl's does, hold a copy of the whole object.
_CONTROLLERS = re.compile(r"([^/]*\.)?(metal3\.io|tinkerbell\.org|k8s\.io|x-k8s\.io|kubernetes\.io|temper\.metal)/")
_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def namespace_name(text: str) -> str:
    if not _NAMESPACE.fullmatch(text):
        raise ValueError("must be a namespace's name: at most 63 lower-case letters, digits and dashes")
    return text


class Manifest:
    def __init__(self, root: Field, type_: str, namespace: str | None) -> None:
        self.root, self.type, self._moved_to = root, type_, namespace
        self.meta = root["metadata"]
        self.key = (self.meta["namespace"].text, self.meta["name"].text)
        self.used = False
        root.origin.name = self.key[1]

    @property
    def spec(self) -> Field:
        return self.root["spec"]

    @property
    def status(self) -> Field:
        return self.root["status"]

    @cached_property
    def name(self) -> str:
        return self.meta["name"].need(values.name) or ""

    @cached_property
    def namespace(self) -> str:
        """The namespace that the object is imported into."""
        self.meta["namespace"].account_for()
        return self._moved_to or self.meta["namespace"].take(namespace_name) or ""

    def metadata(self, *, annotations: bool = False) -> Metadata:
        made = Metadata(name=self.name, namespace=self.namespace, labels=labels_of(self.meta["labels"]))
        for key, value in self.meta["annotations"].entries().items() if annotations else ():
            if not _CONTROLLERS.match(key) and _is_key(value, key):
                made.annotations[key] = value.take(str) or ""
        return made

    def report_rest(self) -> None:
        self.root.account_for_keys("apiVersion", "kind")
        self.meta.account_for_keys("name", "namespace")
        left = [self.meta[key] for key in _BOOKKEEPING]
        left += [self.status, self.meta["annotations"]["kubectl.kubernetes.io/last-applied-configuration"]]
        for section in filter(None, left):
            section.account_for()
        if any(left):
            self.root.note("Its status, and what the source cluster keeps in its metadata, stay behind.")
        self.root.report_rest()


def labels_of(labels: Field) -> dict[str, str]:
    wanted = {key: value for key, value in labels.entries().items() if not key.startswith(f"{GROUP}/")}
    return {key: value.take(values.label_value) or "" for key, value in wanted.items() if _is_key(value, key)}


def _is_key(at: Field, key: str) -> bool:
    try:
        return bool(values.label_key(key))
    except ValueError as error:
        at.error(f"It {error}.")
        return False


class Manifests:
    """A type is `Kind.group`. Versions are not told apart: a field is read under each name that it has had."""

    def __init__(self, namespace: str | None) -> None:
        self._namespace = namespace
        self._by_type: dict[str, dict[tuple[str, str], Manifest]] = defaultdict(dict)

    def __iter__(self) -> Iterator[Manifest]:
        return (manifest for found in self._by_type.values() for manifest in found.values())

    def add(self, document: Field, api_version: str = "", kind: str = "") -> None:
        """The items of a list such as BareMetalHostList may leave their type to it."""
        if not document:
            return
        if isinstance(document.raw.value, list):
            items = document.items()
        elif isinstance(document.raw.value, str):
            document.error("This is neither a Kubernetes object nor a rack list with the columns name and bmc_address.")
            return
        else:
            api_version, kind = document["apiVersion"].text or api_version, document["kind"].text or kind
            if not kind.endswith("List") or "items" not in document.entries():
                self._add_object(document, api_version, kind)
                return
            items = document["items"].items()
        for item in items:
            origin = Origin(document.origin.findings, document.origin.file)
            self.add(Field(item.raw, origin), api_version, kind.removesuffix("List"))

    def _add_object(self, root: Field, api_version: str, kind: str) -> None:
        if not api_version or not kind:
            root.error("A Kubernetes object must have an apiVersion and a kind.")
            return
        root.origin.kind = kind
        added = Manifest(root, f"{kind}.{api_version.rpartition('/')[0]}".rstrip("."), self._namespace)
        first = self._by_type[added.type].setdefault(added.key, added)
        if first is not added:
            root.error(f"It is also at {first.root.place}. Give it once.")

    def use_all(self, type_: str) -> list[Manifest]:
        found = list(self._by_type[type_].values())
        for manifest in found:
            manifest.used = True
        return found

    def find(self, type_: str, near: Manifest, name: str, namespace: str = "") -> Manifest | None:
        """What `near` refers to. An object with no namespace may be applied to any."""
        known, namespace = self._by_type[type_], namespace or near.key[0]
        return (
            known.get((namespace, name))
            or known.get(("", name))
            or (None if namespace else known.get(("default", name)))
        )
