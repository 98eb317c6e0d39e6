"""MachineClass: a template for machines."""

from typing import Literal, Self

from pydantic import Field, model_validator

from temper.api.base import Kind, Model, Resource, Status, keyed_by
from temper.api.fields import (
    OCI,
    Architecture,
    Checksum,
    Duration,
    ImageUrl,
    Quantity,
    SecretKeyRef,
    SecretRef,
    Selector,
    checked_by,
    rule,
)
from temper.api.interfaces import Interface, Network
from temper.api.meta_data import MetaDatum
from temper.api.part_rules import NicRules, RootDiskRule

BootPlatform = Literal["amd64/UEFI", "amd64/Legacy", "arm64/UEFI"]
_NEEDS_CHECKSUM = "is required, except for an oci:// image"
_NO_CHECKSUM_FILE = "of an oci:// image must be sha256:<hex>, or be left out"


class Image(Model):
    """A disk image: raw or qcow2, plain or compressed with gzip, xz or zstd."""

    model_config = checked_by(
        rule("has(self.checksum) || self.url.startsWith('oci://')", _NEEDS_CHECKSUM, "checksum"),
        rule(
            "!has(self.checksum) || !self.url.startsWith('oci://') || self.checksum.startsWith('sha')",
            _NO_CHECKSUM_FILE,
            "checksum",
        ),
    )

    url: ImageUrl
    """Where each site's gateway fetches it."""
    checksum: Checksum | None = None
    """Of the disk's file as published. An image in a registry needs none, and takes no checksum file."""
    credentials_secret: SecretRef | None = None
    """Keys: username and password. Sent only to the scheme, host and port of `url`, and a registry's token service."""

    @model_validator(mode="after")
    def _has_a_fitting_checksum(self) -> Self:
        if self.checksum is None and not self.in_registry:
            raise ValueError(f"checksum {_NEEDS_CHECKSUM}")
        if self.checksum and self.in_registry and not self.digest:
            raise ValueError(f"checksum {_NO_CHECKSUM_FILE}")
        return self

    @property
    def in_registry(self) -> bool:
        return self.url.startswith(OCI)

    @property
    def digest(self) -> str | None:
        """The checksum, if the spec itself gives it."""
        return self.checksum.lower() if self.checksum and self.checksum.startswith("sha") else None

    @property
    def may_move(self) -> bool:
        """Whether a checksum file or a tag says which image this is."""
        return self.digest is None and not (self.in_registry and "@" in self.url)


class ImageStatus(Model):
    url: str
    """Without its query."""
    digest: str
    """Of the file as published: sha256:<hex> or sha512:<hex>."""


class Minimums(Model):
    """The least hardware that a Host must report."""

    architecture: Architecture | None = None
    """Left out: any that the image boots on."""
    min_cpus: int | None = Field(None, alias="minCPUs", ge=1)
    """Compared with the Host's status.hardware.cpus."""
    min_memory: Quantity | None = None
    """Compared with the Host's status.hardware.memory."""
    min_gpus: int | None = Field(None, alias="minGPUs", ge=1)
    """Compared with the Host's status.hardware.gpus. A Host whose GPUs are not known is not claimed."""


class Cluster(Model):
    """The cluster that the machines' Nodes appear in."""

    model_config = checked_by(
        rule("has(self.kubeconfigSecret) != self.local", "give either kubeconfigSecret or local: true")
    )

    kubeconfig_secret: SecretKeyRef | None = None
    """Key: value."""
    local: bool = False
    """The cluster that Temper runs in, where its operator allows that."""


class Taint(Model):
    key: str
    """What a toleration names."""
    value: str | None = None
    """Left out: empty."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    """On pods that do not tolerate it."""


class NodeTemplate(Model):
    """Kept in step on the machines' Nodes."""

    labels: dict[str, str] = Field(default_factory=dict)
    """Set on each Node. Those that others have set are left."""
    annotations: dict[str, str] = Field(default_factory=dict)
    """Set on each Node. Those that others have set are left."""
    taints: list[Taint] = Field(default_factory=list)
    """Set a moment after the Node has registered."""


class Kubernetes(Model):
    cluster: Cluster
    bootstrap_token: bool = False
    """Gives each install a token for `kubeadm join`, as bootstrap_token in its meta data."""
    node_template: NodeTemplate | None = None


class BadCondition(Model):
    """A condition of a Node that makes its machine unhealthy."""

    type: str = Field(min_length=1, max_length=316)
    """Such as DiskPressure."""
    status: Literal["True", "False", "Unknown"] = "True"
    """The status that is bad."""
    timeout: Duration | None = None
    """Left out: unhealthyTimeout."""


USUAL_BAD_CONDITIONS = ("KernelDeadlock", "ReadonlyFilesystem", "DiskPressure", "NetworkUnavailable")


class Health(Model):
    join_timeout: Duration = "20m"
    """How long a server has for each boot of an install: to write the image, and then to come up from it."""
    unhealthy_timeout: Duration = "10m"
    """How long a machine may be unhealthy before it is Failed, and repaired."""
    conditions: list[BadCondition] = Field([BadCondition(type=type_) for type_ in USUAL_BAD_CONDITIONS], max_length=32)
    """A Node that is not Ready, or is gone, is always unhealthy."""
    power_poll_interval: Duration = "1m"
    """How often a machine's BMC is asked for its power."""
    power_on: bool = False
    """Lets a repair, a rollout or the end of maintenance start a server that someone else has powered off."""
    repair: Literal["None", "Reboot", "Reimage"] = "Reboot"
    """Reimage tries a reboot first."""
    repair_cooldown: Duration = "30m"
    """The least time from one repair to the first for a new fault."""
    max_repairs: int = Field(3, ge=1, le=100)
    """For one machine, within a day."""
    outage_percent: int = Field(40, ge=0, le=100)
    """If more than this share of a zone or a cluster is unhealthy, and at least two machines, none is repaired."""


class Drain(Model):
    timeout: Duration = "2h"
    """From the start of a drain until onTimeout applies."""
    volume_detach_timeout: Duration = "2m"
    """For each pod. After it the drain names the volume, and goes on."""
    on_timeout: Literal["Wait", "Force"] = "Wait"
    """Force powers the server off, and then removes the pods."""
    shutdown_timeout: Duration = "2m"
    """How long the system has to shut itself down before its power is cut."""


ErasePolicy = Literal["None", "RootDisk", "AllDisks", "Secure"]
"""From the least to the most."""


class Erase(Model):
    on_release: ErasePolicy = "RootDisk"
    """What is erased when a machine is deleted."""
    on_reimage: Literal["RootDisk", "AllDisks", "Secure"] = "RootDisk"
    """What is erased before a machine is installed again."""


class MachineClassSpec(Model):
    model_config = checked_by(
        rule(
            "!has(self.networks) || size(self.networks.filter(each, each.defaultRoute)) <= 2",
            "only one for each IP version may have defaultRoute",
            "networks",
        )
    )

    image: Image
    ssh_key_secret: SecretKeyRef | None = None
    """Public keys that may log in (key: authorized_keys)."""
    user_data_secret: SecretKeyRef | None = None
    """For cloud-init, Ignition or Talos, which gets it untouched (key: value)."""
    meta_data: list[MetaDatum] = Field(default_factory=list, max_length=64, json_schema_extra=keyed_by("key"))
    """More keys for the user data's templates. Every value is text."""
    host_selector: Selector = Field(default_factory=Selector)
    """The Hosts that its machines may claim. Left out: every Host."""
    hardware: Minimums = Field(default_factory=Minimums)
    root_disk: RootDiskRule | None = None
    root_mirror: bool | None = None
    """Installs on two disks, as a RAID 1 of Linux's md. Exactly two must match the Host's rootDisk, or the rule."""
    nics: NicRules | None = None
    """Names for NICs, by speed, switch or port. For each name a Host's own entry counts first, then its profile's."""
    interfaces: list[Interface] = Field(default_factory=list, max_length=32, json_schema_extra=keyed_by("name"))
    """Bonds, bridges and NICs for `networks` to use."""
    networks: list[Network] = Field(default_factory=list, max_length=32, json_schema_extra=keyed_by("network"))
    """Left out: DHCP on the boot interface."""
    kubernetes: Kubernetes | None = None
    """Left out: the machines are not Kubernetes nodes."""
    health: Health = Health()
    """When a machine has failed, and how it is repaired."""
    drain: Drain = Drain()
    """How a Node is emptied before its server is powered off."""
    erase: Erase = Erase()
    """Which disks are erased, and how thoroughly."""


class MachineClassStatus(Status):
    spec_valid: bool | None = None
    """Absent until the spec has been checked."""
    failure_message: str | None = None
    """Every fault, each with its site or Secret."""
    image: ImageStatus | None = None
    """The one that new machines get."""
    boots_on: list[BootPlatform] | None = None
    """Where that image can boot, by architecture and boot mode. Other Hosts are not claimed."""


class MachineClass(Resource):
    """A template for machines: the image, the first-boot data, which Hosts will do, and the policies."""

    KIND = Kind("MachineClass", "machineclasses")

    spec: MachineClassSpec
    status: MachineClassStatus | None = None
