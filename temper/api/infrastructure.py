"""The four kinds that make Temper an infrastructure provider of Cluster API."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, WithJsonSchema

from temper.api.base import VERSION, Json, Kind, Model, Resource, Status
from temper.api.cluster_api import CLUSTER_NAME, CORE, PAUSED, Cluster, Machine
from temper.api.fields import Architecture, Ip, NetworkName, PlainName, checked_by, immutable, rule
from temper.api.machine import MetalMachine, MetalMachineSpec, MetalMachineStatus

INFRASTRUCTURE = f"infrastructure.{CORE}"
API_VERSION = f"{INFRASTRUCTURE}/{VERSION}"

_INSTALLED_BY_TEMPER = rule(
    "has(self.machineClass) && !has(self.preProvisioned)", "give machineClass; preProvisioned is for MetalMachines"
)


class Initialization(Model):
    provisioned: bool
    """Cluster API waits for this."""


class TemplateMetadata(Model):
    labels: dict[str, str] | None = None
    """Set on each object that is made."""
    annotations: dict[str, str] | None = None
    """Set on each object that is made."""


class Endpoint(Model):
    host: str = Field(min_length=1, max_length=512)
    """A host name or an address."""
    port: int = Field(6443, ge=1, le=65535)
    """The API server's port there."""


class TemperClusterSpec(Model):
    control_plane_endpoint: Endpoint | None = None
    """Where the cluster's API is reached. Temper runs no load balancer. Left out: the Cluster must have it."""
    cloud_provider_enabled: bool = False
    """A cloud provider gives each Node its providerID, so Temper waits for that one."""


class TemperClusterStatus(Status):
    initialization: Initialization | None = None
    """Provisioned once it is owned, and has an endpoint."""
    ready: bool | None = None
    """v1beta1's word for initialization.provisioned."""
    failure_domains: Annotated[
        list[Json] | Json | None, WithJsonSchema({"x-kubernetes-preserve-unknown-fields": True})
    ] = None
    """The Hosts' zones: a list under the contract v1beta2, and a map under v1beta1."""


class TemperCluster(Resource):
    """The infrastructure of one Cluster: its endpoint, and the zones that its machines may be in."""

    KIND = Kind("TemperCluster", "temperclusters", API_VERSION)

    spec: TemperClusterSpec
    status: TemperClusterStatus | None = None


class ClusterTemplate(Model):
    metadata: TemplateMetadata | None = None
    """For each TemperCluster."""
    spec: TemperClusterSpec
    """For each TemperCluster."""


class TemperClusterTemplateSpec(Model):
    template: ClusterTemplate
    """What each TemperCluster is made from."""


class TemperClusterTemplate(Resource):
    """What a ClusterClass makes TemperClusters from."""

    KIND = Kind("TemperClusterTemplate", "temperclustertemplates", API_VERSION)

    spec: TemperClusterTemplateSpec


class PoolRef(Model):
    api_group: PlainName
    """Such as ipam.cluster.x-k8s.io."""
    kind: str = Field(min_length=1, max_length=63)
    """Such as InClusterIPPool."""
    name: PlainName
    """The pool's name."""


class AddressPool(Model):
    """One address from a pool of an IPAM provider, which takes the place of the network's Subnets."""

    network: NetworkName
    """One of the class's `networks`. Name it twice for an address of each family."""
    pool_ref: PoolRef
    """The pool, in the same namespace."""
    nameservers: list[Ip] = Field(default_factory=list, max_length=16)
    """A pool tells only the address, its prefix and the gateway."""
    vlan: int | None = Field(None, ge=1, le=4094)
    """Left out: untagged."""
    mtu: int | None = Field(None, ge=576, le=65535)
    """Left out: the interface's own."""


class TemplatedMachineSpec(MetalMachineSpec):
    # Nothing is immutable: a ClusterClass tries each change on the old template, in a dry run.
    model_config = checked_by(_INSTALLED_BY_TEMPER)

    address_pools: list[AddressPool] = Field(default_factory=list, max_length=16)
    """Networks whose addresses come from an IPAM provider, and not from Subnets."""


class TemperMachineSpec(TemplatedMachineSpec):
    model_config = checked_by(
        _INSTALLED_BY_TEMPER,
        *(immutable(field, "delete the machine and create another") for field in ("machineClass", "host")),
        immutable("addressPools", "delete the machine and create another"),
    )

    provider_id: str | None = Field(None, alias="providerID", min_length=1, max_length=512)
    """That of its Node. Temper sets it."""


class TemperMachineStatus(MetalMachineStatus):
    initialization: Initialization | None = None
    """Provisioned once its Node has registered, and has a providerID."""
    ready: bool | None = None
    """v1beta1's word for initialization.provisioned."""
    failure_domain: str | None = None
    """The zone of its Host."""
    failure_reason: Literal["CreateError", "UpdateError"] | None = None
    """Set while an install has failed or its Host is Held."""
    failure_message: str | None = None
    """What goes with failureReason."""


@dataclass(frozen=True)
class Owners:
    machine: Machine | None = None
    cluster: Cluster | None = None
    infrastructure: TemperCluster | None = None


class TemperMachine(MetalMachine):
    """The server of one Machine of Cluster API. It goes through the same workflows as a MetalMachine."""

    KIND = Kind("TemperMachine", "tempermachines", API_VERSION)

    spec: TemperMachineSpec
    status: TemperMachineStatus | None = None
    _owners: Owners = PrivateAttr(default_factory=Owners)

    def owned_by(self, owners: Owners) -> Self:
        joined = self.model_copy()
        joined._owners = owners
        return joined

    @property
    def owners(self) -> Owners:
        return self._owners

    def cluster_name(self, owner: Machine | None) -> str | None:
        return (owner.metadata.labels.get(CLUSTER_NAME) if owner else None) or self.metadata.labels.get(CLUSTER_NAME)

    @property
    def paused(self) -> bool:
        return super().paused or is_paused(self, self.owners.cluster)

    @property
    def node_set(self) -> None:
        return None


def is_paused(resource: Resource, cluster: Cluster | None) -> bool:
    """Whether Cluster API has paused it. Cluster API's annotation counts whatever its value."""
    return PAUSED in resource.metadata.annotations or (cluster is not None and cluster.spec.paused)


class MachineTemplate(Model):
    metadata: TemplateMetadata | None = None
    """For each TemperMachine."""
    spec: TemplatedMachineSpec
    """For each TemperMachine."""


class TemperMachineTemplateSpec(Model):
    template: MachineTemplate
    """What each TemperMachine is made from."""


class NodeInfo(Model):
    operating_system: Literal["linux"]
    """Of the Nodes that it would make."""
    architecture: Architecture | None = None
    """Absent if the Hosts that fit differ in it."""


class TemperMachineTemplateStatus(Status):
    capacity: dict[str, str] | None = None
    """The least cpu and memory among the Hosts that fit, for scaling from zero."""
    node_info: NodeInfo | None = None
    """For scaling from zero."""


class TemperMachineTemplate(Resource):
    """What Cluster API makes TemperMachines from."""

    KIND = Kind("TemperMachineTemplate", "tempermachinetemplates", API_VERSION)

    spec: TemperMachineTemplateSpec
    status: TemperMachineTemplateStatus | None = None
