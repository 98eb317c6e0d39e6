"""One run of the import: what it was given, and what it has made so far."""

import base64
import binascii
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from temper.api.base import Metadata
from temper.api.core import ConfigMap
from temper.importers import values
from temper.importers.manifests import Manifest, Manifests, labels_of
from temper.importers.output import Output
from temper.importers.source import Field
from temper.importers.subnets import Subnets
from temper.importers.titles import Titles


@dataclass(frozen=True)
class Options:
    namespace: str | None = None
    machine_class: str | None = None
    network: str = "ctlplane"
    provisioned: bool = False
    bmc_scheme: str | None = None
    """For the BMCs of rack lists and Tinkerbell whose address has none."""
    titles: Titles = field(default_factory=Titles)


@dataclass
class Job:
    options: Options
    manifests: Manifests
    output: Output = field(default_factory=Output)
    subnets: Subnets = field(default_factory=Subnets)

    def secret(self, referrer: Manifest, name: Field, namespace: str = "", keys: tuple[str, ...] = ()) -> str | None:
        """The name by which to refer to a Secret, which is copied to the referrer's namespace if it is in the input."""
        wanted, found = self._referred_to("Secret", referrer, name, namespace)
        if wanted and found:
            data = _data(found.root["data"], _decoded) | _data(found.root["stringData"], str.encode)
            if missing := [key for key in keys if key not in data]:
                found.root.error(f"It lacks the key {' and '.join(missing)}.")
            # The type cannot be changed, and the copy may be applied over the original.
            type_ = None if found.root["type"].accept("opaque") else found.root["type"].take(str)
            self.output.add_secret(found.root, _of_copy(found, wanted, referrer), data, type_)
        return wanted

    def config_map(self, referrer: Manifest, name: Field) -> str | None:
        wanted, found = self._referred_to("ConfigMap", referrer, name, "")
        if wanted and found:
            text, binary = _data(found.root["data"], str.encode), _data(found.root["binaryData"], _decoded)
            made = ConfigMap(
                metadata=_of_copy(found, wanted, referrer),
                data={key: value.decode() for key, value in text.items()},
                binary_data={key: base64.b64encode(value).decode() for key, value in binary.items()},
            )
            self.output.add_shared(found.root, made)
        return wanted

    def _referred_to(
        self, kind: str, referrer: Manifest, name: Field, namespace: str
    ) -> tuple[str | None, Manifest | None]:
        wanted = name.need(values.name)
        found = self.manifests.find(kind, referrer, name.text, namespace) if wanted else None
        if found is None:
            if wanted:
                name.note(f"This {kind} is not among the input. It must be in the same namespace.")
            return wanted, None
        found.used = True
        if found.meta["ownerReferences"]:
            found.meta["ownerReferences"].note("It would be deleted with its owner, so its copy is named NAME-temper.")
            wanted = f"{wanted}-temper"
        return wanted, found


def _of_copy(original: Manifest, name: str, referrer: Manifest) -> Metadata:
    return Metadata(name=name, namespace=referrer.namespace, labels=labels_of(original.meta["labels"]))


def _data(section: Field, parse: Callable[[str], bytes]) -> dict[str, bytes]:
    for key, value in section.entries().items():
        if not re.fullmatch(r"[-\w.]{1,253}", key, re.ASCII):
            value.error("Its key must be letters, digits, dashes, underscores and dots.")
    return {key: value.take(parse) or b"" for key, value in section.entries().items()}


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except (binascii.Error, ValueError):
        raise ValueError("must be base64. Plain text belongs under stringData") from None
