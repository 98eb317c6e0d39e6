"""The little that Temper reads of Cluster API's own kinds, under either contract."""

from typing import Literal

from pydantic import Field

from temper.api.base import Json, Kind, Model, Object
from temper.api.fields import Ip

CORE = "cluster.x-k8s.io"
IPAM = f"ipam.{CORE}"

CLUSTER_NAME = f"{CORE}/cluster-name"
CONTROL_PLANE = f"{CORE}/control-plane"
DEPLOYMENT_NAME = f"{CORE}/deployment-name"
MANAGED_BY = f"{CORE}/managed-by"
PAUSED = f"{CORE}/paused"
SKIP_DRAIN = f"machine.{CORE}/exclude-node-draining"
SKIP_REMEDIATION = f"{CORE}/skip-remediation"
TOPOLOGY_DEPLOYMENT_NAME = f"topology.{CORE}/deployment-name"
WATCH_FILTER = f"{CORE}/watch-filter"


def owner_name(obj: Object, kind: Literal["Machine", "Cluster"]) -> str | None:
    owners = obj.metadata.owner_references or []
    names = (owner["name"] for owner in owners if owner["kind"] == kind and owner["apiVersion"].startswith(f"{CORE}/"))
    return next(names, None)


class Bootstrap(Model):
    data_secret_name: str | None = None


class MachineSpec(Model):
    bootstrap: Bootstrap = Bootstrap()
    failure_domain: str | None = None


class Machine(Object):
    KIND = Kind("Machine", "machines", f"{CORE}/v1beta2")

    spec: MachineSpec = MachineSpec()


class MachineV1Beta1(Machine):
    KIND = Kind("Machine", "machines", f"{CORE}/v1beta1")


class GivenEndpoint(Model):
    host: str = ""


class Reference(Model):
    kind: str = ""
    name: str = ""


class ClusterSpec(Model):
    paused: bool = False
    infrastructure_ref: Reference = Reference()
    control_plane_endpoint: GivenEndpoint = GivenEndpoint()


class ClusterInitialization(Model):
    infrastructure_provisioned: bool = False


class ClusterStatus(Model):
    initialization: ClusterInitialization = ClusterInitialization()
    infrastructure_ready: bool = False
    """v1beta1's word for the same."""


class Cluster(Object):
    KIND = Kind("Cluster", "clusters", f"{CORE}/v1beta2")

    spec: ClusterSpec = ClusterSpec()
    status: ClusterStatus = ClusterStatus()

    @property
    def has_infrastructure(self) -> bool:
        return self.status.initialization.infrastructure_provisioned or self.status.infrastructure_ready

    @property
    def temper_cluster(self) -> str | None:
        ref = self.spec.infrastructure_ref
        return ref.name if ref.kind == "TemperCluster" else None


class ClusterV1Beta1(Cluster):
    KIND = Kind("Cluster", "clusters", f"{CORE}/v1beta1")


class ClaimStatus(Model):
    address_ref: Reference = Reference()


class AddressClaim(Object):
    KIND = Kind("IPAddressClaim", "ipaddressclaims", f"{IPAM}/v1beta2")

    spec: Json
    status: ClaimStatus | None = None


class AddressClaimV1Beta1(AddressClaim):
    KIND = Kind("IPAddressClaim", "ipaddressclaims", f"{IPAM}/v1beta1")


class PoolAddressSpec(Model):
    address: Ip
    prefix: int = Field(ge=0, le=128)
    gateway: str | None = None


class PoolAddress(Object):
    KIND = Kind("IPAddress", "ipaddresses", f"{IPAM}/v1beta2")

    spec: PoolAddressSpec


class PoolAddressV1Beta1(PoolAddress):
    KIND = Kind("IPAddress", "ipaddresses", f"{IPAM}/v1beta1")


# v1beta2 comes first: a Cluster API that serves it also expects the v1beta2 contract of its providers.
MACHINES = (Machine, MachineV1Beta1)
CLUSTERS = (Cluster, ClusterV1Beta1)
ADDRESS_CLAIMS = (AddressClaim, AddressClaimV1Beta1)
POOL_ADDRESSES = (PoolAddress, PoolAddressV1Beta1)
