"""The objects that an import makes, and their YAML."""

import base64
import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

import yaml

from temper.api.base import PAUSED, PROTECT, Metadata, Model, Object
from temper.api.core import Secret
from temper.importers.source import Field
from temper.manifests.crds import DEFINITIONS

T = TypeVar("T", bound=Object)

MAX_SECRET = 2**20
_MAX_NAME = {definition.model: definition.max_name for definition in DEFINITIONS}
# What others refer to comes first.
_ORDER = [
    "Secret",
    "ConfigMap",
    "Subnet",
    "MachineClass",
    "Host",
    "NodeService",
    "MetalMachine",
    "NodeSet",
    "NodeRollout",
]


class _Secret(Secret):
    type: str | None = None


def flagged(metadata: Metadata, *, protect: bool = False, pause: bool = False) -> Metadata:
    flags = {key: "true" for key, wanted in ((PROTECT, protect), (PAUSED, pause)) if wanted}
    return metadata.model_copy(update={"annotations": metadata.annotations | flags})


class Output:
    def __init__(self) -> None:
        self._objects: dict[tuple[type[Object], str, str], Object] = {}
        self._users: dict[tuple[str, ...], Field] = {}
        self._parts: dict[tuple[str, ...], dict[str, Field]] = {}

    def __iter__(self) -> Iterator[Object]:
        return iter(sorted(self._objects.values(), key=lambda made: _ORDER.index(made.KIND.name)))

    def get(self, model: type[T], namespace: str, name: str) -> T | None:
        found = self._objects.get((model, namespace, name))
        return found if isinstance(found, model) else None

    def add(self, at: Field, model: type[T], metadata: Metadata, spec: Model | None) -> T | None:
        """`spec` is None if it had an error. The name is still checked, so that one run reports every error."""
        made = at.build(model, metadata=metadata, spec=spec) if spec else None
        self._keep(at, model, metadata, made)
        return made

    def add_secret(self, at: Field, metadata: Metadata, values: Mapping[str, bytes], type_: str | None = None) -> None:
        if sum(map(len, values.values())) > MAX_SECRET:
            at.error("It is larger than the 1 MiB that a Secret can hold.")
        data = {key: base64.b64encode(value).decode() for key, value in values.items()}
        self.add_shared(at, _Secret(metadata=metadata, data=data, type=type_))

    def add_shared(self, at: Field, made: Object) -> None:
        """An object that several may ask for, as long as they agree on it."""
        if made != self.get(type(made), made.namespace, made.name):
            self._keep(at, type(made), made.metadata, made)

    def _keep(self, at: Field, model: type[Object], metadata: Metadata, made: Object | None) -> None:
        if len(metadata.name) > (limit := _MAX_NAME.get(model, 253)):
            at.error(f"The name of its {model.KIND.name} may have at most {limit} characters.")
        if metadata.name and self.claim(at, f"name of a {model.KIND.name}", metadata.namespace, metadata.name) and made:
            self._objects[model, metadata.namespace, metadata.name] = made

    def has_name(self, kind: str, metadata: Metadata) -> bool:
        return (f"name of a {kind}", metadata.namespace, metadata.name) in self._users

    def claim(self, at: Field, what: str, *value: str) -> bool:
        """Reports a second use of what must be unique."""
        first = self._users.get((what, *value))
        if first is None:
            self._users[what, *value] = at
        else:
            at.error(f"It gives the same {what} as {first.place}.")
        return first is None

    def claim_part(self, at: Field, what: str, whole: tuple[str, ...], part: str) -> None:
        """The same, where each may have a part of its own. To name no part is to take them all."""
        users = self._parts.setdefault((what, *whole), {})
        first = users.get(part, users.get("")) if part else next(iter(users.values()), None)
        if first is None:
            users[part] = at
        else:
            at.error(f"It gives the same {what} as {first.place}.")

    def documents(self) -> Iterator[str]:
        return map(document_of, self)


def document_of(made: Object) -> str:
    body = made.model_dump(mode="json", exclude_defaults=True)
    manifest = {"apiVersion": made.KIND.api_version, "kind": made.KIND.name, **body}
    return yaml.dump(manifest, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=2**20)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


# kubectl takes more for a number or a boolean than PyYAML does, such as 089, 1e3, 0o7 and n.
_NOT_TEXT_TO_KUBECTL = re.compile(r"[yYnN]|[-+]?[0-9_]*\.?[0-9_]*([eE][-+]?[0-9]+)?|[-+]?0[xXoObB]\w+|[0-9]{4}-[0-9].*")


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = "|" if "\n" in text else "'" if _NOT_TEXT_TO_KUBECTL.fullmatch(text[:100]) else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)
