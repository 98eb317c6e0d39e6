"""The little that Temper reads of Kubernetes' own kinds."""

import base64
from datetime import datetime

from pydantic import Field

from temper.api.base import Json, Kind, Model, Object


class Secret(Object):
    KIND = Kind("Secret", "secrets", "v1")

    data: dict[str, str] = Field(default_factory=dict, repr=False)
    immutable: bool | None = None

    @property
    def version(self) -> str:
        return f"{self.metadata.uid}/{self.metadata.resource_version}"

    def value(self, key: str) -> bytes:
        return base64.b64decode(self.data.get(key) or "")


class ConfigMap(Object):
    KIND = Kind("ConfigMap", "configmaps", "v1")

    data: dict[str, str] = Field(default_factory=dict)
    binary_data: dict[str, str] = Field(default_factory=dict)


class NodeSpec(Model):
    provider_id: str = Field("", alias="providerID")
    unschedulable: bool = False
    taints: list[Json] = Field(default_factory=list)


class NodeInfo(Model):
    boot_id: str = Field("", alias="bootID")
    machine_id: str = Field("", alias="machineID")
    system_uuid: str = Field("", alias="systemUUID")


class NodeCondition(Model):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | str | None = Field(None, union_mode="left_to_right")
    """Kubernetes takes times that Python does not, such as those of the year 0."""


class NodeAddress(Model):
    type: str
    address: str


class NodeStatus(Model):
    node_info: NodeInfo = Field(default_factory=NodeInfo)
    conditions: list[NodeCondition] = Field(default_factory=list)
    addresses: list[NodeAddress] = Field(default_factory=list)


class Node(Object):
    KIND = Kind("Node", "nodes", "v1")

    spec: NodeSpec = Field(default_factory=NodeSpec)
    status: NodeStatus = Field(default_factory=NodeStatus)

    @property
    def ready(self) -> bool:
        return any((condition.type, condition.status) == ("Ready", "True") for condition in self.status.conditions)
