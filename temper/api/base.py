"""What all Kubernetes objects have in common."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr, field_validator
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError, to_jsonable_python

GROUP = "temper.metal"
VERSION = "v1alpha1"

ALLOW_PLAIN_HTTP = f"{GROUP}/allow-plain-http"
CONFIRMED = f"{GROUP}/confirmed"
FINALIZER = f"{GROUP}/finalizer"
FORCE_DELETION = f"{GROUP}/force-deletion"
ID = f"{GROUP}/id"
MAINTENANCE = f"{GROUP}/maintenance"
PAUSED = f"{GROUP}/paused"
PRIORITY = f"{GROUP}/priority"
PROTECT = f"{GROUP}/protect"
REQUEST = f"{GROUP}/request"
SERVER = f"{GROUP}/server"
SET = f"{GROUP}/set"
ROTATED = f"{GROUP}/rotated"
"""A label that a person's command puts on a BMC's Secret. Without it, no worker may change the Secret."""
TAKEN = f"{GROUP}/taken"
WITHDRAWN = f"{GROUP}/withdrawn"
ZONE = "topology.kubernetes.io/zone"

CLUSTERCTL = "clusterctl.cluster.x-k8s.io"
MOVE = f"{CLUSTERCTL}/move"
BLOCK_MOVE = f"{CLUSTERCTL}/block-move"
DELETE_FOR_MOVE = f"{CLUSTERCTL}/delete-for-move"

Json = dict[str, Any]


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        populate_by_name=True,
        serialize_by_alias=True,
        hide_input_in_errors=True,  # the input may be a Secret
    )

    def to_json(self) -> Json:
        return self.model_dump(mode="json", exclude_none=True)


class Fact(Model):
    """A part of a Record."""

    # During an upgrade two releases write the same Records. Neither may drop what the other added.
    model_config = ConfigDict(extra="allow")


def _not_newer(version: object) -> object:
    if isinstance(version, int) and version > 1:
        message = "{version} is newer than this release of Temper, which reads 1"
        raise PydanticCustomError("newer_format", message, {"version": version})
    return version


FirstFormat = Annotated[Literal[1], BeforeValidator(_not_newer)]
"""Declare it as a model's first field, so that a newer format is the first error reported."""


def digest(*parts: object) -> str:
    """A short name for some values, the same in every process."""
    text = json.dumps(to_jsonable_python(parts, exclude_none=True), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def keyed_by(field: str) -> Json:
    """Schema for a list in which no two entries have the same `field`."""
    return {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [field]}


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


@dataclass(frozen=True)
class Kind:
    name: str
    plural: str
    api_version: str = f"{GROUP}/{VERSION}"


class Metadata(Model):
    name: str
    namespace: str = ""
    uid: str | None = None
    resource_version: str | None = None
    generation: int | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    finalizers: list[str] = Field(default_factory=list)
    owner_references: list[Json] | None = None


class Object(Model):
    KIND: ClassVar[Kind]

    metadata: Metadata

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    def manifest(self) -> Json:
        return {"apiVersion": self.KIND.api_version, "kind": self.KIND.name, **self.to_json()}


class Condition(Model):
    type: str
    """What it is about, such as Ready."""
    status: Literal["True", "False", "Unknown"]
    """Whether that holds."""
    reason: str
    """A code that programs may depend on."""
    message: str = ""
    """For people. Its wording may change."""
    last_transition_time: datetime
    """When `status` last changed."""
    observed_generation: int | None = None
    """The generation of the spec that it speaks of."""


class Wait(Model):
    """What an object waits for, since when, and what would help."""

    step: str | None = None
    """The step of the operation that it is in."""
    reason: str
    """A code that programs may depend on."""
    message: str
    """What it waits for, with the last error."""
    remedy: str | None = None
    """What would help."""
    since: datetime
    """When the wait began."""


class Status(Model):
    observed_generation: int | None = None
    """The generation of the spec that this status speaks of."""
    conditions: list[Condition] = Field(
        default_factory=list,
        json_schema_extra=keyed_by("type"),
    )
    """Standard conditions, Ready among them."""
    waiting: Wait | None = None

    def condition(self, type_: str) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == type_), None)


UNREPORTED: Json = {"observedGeneration": -1}
"""The status that the API server shows until the watcher has written one. Flux would take none at all for success."""


class Resource(Object):
    """An object that a user writes. It holds intent; what must be remembered is in its Record."""

    status: Status | None = None
    _fault: str | None = PrivateAttr(None)

    @field_validator("status", mode="before")
    @classmethod
    def _none_until_reported(cls, status: object) -> object:
        return None if status == UNREPORTED else status

    @property
    def fault(self) -> str | None:
        """Why its spec cannot be read. This is then a stand-in, which lacks those fields and counts as paused."""
        return self._fault

    @property
    def id(self) -> str | None:
        return self.metadata.annotations.get(ID)

    @property
    def paused(self) -> bool:
        if self._fault and not self.deleting:
            return True
        # clusterctl replaces every other annotation with its own, just before it deletes what it has moved.
        return self._flag(PAUSED) or DELETE_FOR_MOVE in self.metadata.annotations

    @property
    def protected(self) -> bool:
        return self._flag(PROTECT)

    def _flag(self, annotation: str) -> bool:
        # Both flags make Temper do less, so any value but a clear no counts as yes.
        return self.metadata.annotations.get(annotation, "false").lower() != "false"
