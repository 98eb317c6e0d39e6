"""NodeSet: a group of machines, with their configuration and their disruption budget."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from temper.api.base import Kind, Model, Status, keyed_by
from temper.api.commands import Commanded
from temper.api.fields import (
    DURATION,
    Amount,
    FreeForm,
    Name,
    PlainName,
    SecretKeyRef,
    Selector,
    Shaped,
    Site,
    checked_by,
    rule,
)
from temper.api.machine import FixedAddresses, PreProvisioned
from temper.api.plays import SshAddress, SshUser

MAX_MEMBERS = 2000
Variables = FreeForm
DurationOrZero = Annotated[
    str, Shaped(rf"(0[hms]){{1,3}}|{DURATION}", "must be a duration such as 0s, 10m or 1h30m", 32)
]

HostKey = Annotated[
    str, Shaped(r"(ssh|ecdsa|sk)-[-a-z0-9@.]+ +[A-Za-z0-9+/]+=*( [ -~]*)?", "must be like `ssh-ed25519 AAAA...`", 2048)
]


class SourceRef(Model):
    """A ConfigMap or a Secret in the same namespace."""

    name: PlainName
    """The object's name."""
    optional: bool = False
    """Whether it may be absent."""


class VarsFrom(Model):
    """Each key becomes a variable, whose value is the exact text."""

    model_config = checked_by(
        rule("has(self.configMapRef) != has(self.secretRef)", "give either configMapRef or secretRef")
    )

    config_map_ref: SourceRef | None = None
    secret_ref: SourceRef | None = None
    prefix: str = Field("", max_length=64)
    """Put before each key."""
    optional: bool = False
    """Whether it may be absent. It can also be said in the reference."""


class MemberAnsible(Model):
    user: str | None = Field(None, pattern=r"^[A-Za-z0-9_][-A-Za-z0-9_.@]*$", max_length=64)
    """Left out: root."""
    port: int | None = Field(None, ge=1, le=65535)
    """Left out: the one that the machine named in its first-boot call, or 22."""
    management_network: str | None = Field(None, max_length=63)
    """Whose address Ansible connects to. Left out: ctlplane, or else the machine's first address."""
    vars: Variables = Field(default_factory=dict)
    """The only values that Ansible may template."""
    vars_from: list[VarsFrom] = Field(default_factory=list, max_length=32)
    """Variables from ConfigMaps and Secrets. Later ones win, and `vars` over all of them."""


class JumpHost(Model):
    """The SSH server through which Ansible reaches the members."""

    address: SshAddress
    """An IP address or a host name."""
    port: int = Field(22, ge=1, le=65535)
    """Its SSH port."""
    user: SshUser
    """Needs no shell there, only the right to forward connections."""
    host_keys: list[HostKey] = Field(min_length=1, max_length=8)
    """It must show one of these, each as in /etc/ssh/ssh_host_*_key.pub."""
    ssh_key_secret: SecretKeyRef | None = None
    """Key: ssh-privatekey. Left out: the set's."""


class SetAnsible(MemberAnsible):
    ssh_key_secret: SecretKeyRef | None = None
    """Key: ssh-privatekey. A set with services or hooks needs it."""
    jump_host: JumpHost | None = None
    vault_password_secret: SecretKeyRef | None = None
    """Key: password. It opens what the services have encrypted with ansible-vault."""
    image: str | None = Field(None, max_length=512)
    """The execution environment, where Ansible runs in Jobs. Left out: the worker's default."""
    image_pull_secrets: list[SourceRef] = Field(default_factory=list, max_length=16)
    """Secrets for pulling that image."""


class MemberSpec(Model):
    pre_provisioned: PreProvisioned | None = None
    machine_class: PlainName | None = None
    """Left out: the set's."""
    host: PlainName | None = None
    """Left out: any free Host that fits."""
    addresses: FixedAddresses = Field(default_factory=dict, max_length=8)
    """Fixed addresses, by network."""
    ansible: MemberAnsible = Field(default_factory=MemberAnsible)
    """These win over the set's."""


class ServiceRef(Model):
    """A NodeService in the same namespace, or a built-in one."""

    name: Name
    """The service's name."""
    optional: bool = False
    """Whether it is passed over while it does not exist."""


ServiceRefs = Annotated[list[ServiceRef], Field(max_length=64, json_schema_extra=keyed_by("name"))]


class Hooks(Model):
    before: ServiceRefs = Field(default_factory=list)
    """Run on the machine once it has its slot, before it is disturbed."""
    verify: ServiceRefs = Field(default_factory=list)
    """They are repeated until they pass. Until then the machine keeps its slot."""
    after: ServiceRefs = Field(default_factory=list)
    """Run once those of `verify` have passed."""


class Disruption(Model):
    """It governs all that drains, reboots or removes a member."""

    max_unavailable: Amount = 1
    """A count, or a percentage of the members, rounded down but at least 1."""
    topology_key: str | None = Field(None, max_length=317)
    """A label of the Hosts. Only one of its values is disturbed at a time."""
    group: Site | None = None
    """Sets of one group share a budget, and the strictest of their limits holds."""
    hooks: Hooks = Field(default_factory=Hooks)
    """Services that run around each disruption."""


class Registries(Model):
    """Where the variable temper_registries_conf comes from."""

    model_config = checked_by(rule("has(self.configMapRef) != self.openShift", "give either configMapRef or openShift"))

    config_map_ref: SourceRef | None = None
    key: str = Field("registries.conf", max_length=253)
    """Of the ConfigMap."""
    open_shift: bool = False
    """From the MachineConfig in which OpenShift keeps its own mirrors, whenever there is one."""


class NodeSetSpec(Model):
    model_config = checked_by(
        rule("self.replicas == 0 || has(self.machineClass)", "is needed for numbered members", "machineClass")
    )

    machine_class: Name | None = None
    """For the numbered members, and for named ones that have no class of their own."""
    replicas: int = Field(0, ge=0, le=MAX_MEMBERS)
    """How many members are numbered, as <set>-0, <set>-1 and so on."""
    members: dict[str, MemberSpec] = Field(default_factory=dict, max_length=MAX_MEMBERS)
    """More members by name, or settings for a numbered one."""
    host_selector: Selector = Field(default_factory=Selector)
    """Narrows the class's selector."""
    site: Site | None = None
    """Where its members' Hosts must be. Left out: any site."""
    deletion_policy: Literal["Retain", "Delete"] = "Retain"
    """What deleting the set does to its machines. `--cascade=orphan` keeps them in any case."""
    removal_grace: DurationOrZero = "1h"
    """How long a member that the set no longer wants is off before it is erased. 0s: it is deleted at once."""
    disruption: Disruption = Disruption()
    services: ServiceRefs = Field(default_factory=list)
    """In the order in which they run."""
    ansible: SetAnsible = Field(default_factory=SetAnsible)
    """How Ansible reaches the members, and their variables."""
    version: str | None = Field(None, max_length=128)
    """The variable temper_version."""
    images: dict[str, str] = Field(default_factory=dict, max_length=256)
    """The variable temper_images. These win over those of imagesFrom."""
    images_from: SourceRef | None = None
    """A ConfigMap."""
    registries: Registries | None = None


class HostName(Model):
    network: str
    """The network that the address is on."""
    address: str
    """The member's address there."""
    name: str
    """With the Subnet's domain, if it has one."""


class MemberStatus(Model):
    name: str
    """Of its MetalMachine."""
    host_names: list[HostName] | None = None
    """One for each of its addresses."""
    changed: list[str] | None = None
    """What differs from what was applied. Absent if the member is up to date, or not running yet."""


class RemovedMember(Model):
    name: str
    """Of its MetalMachine."""
    erase_at: datetime | None = None
    """Absent while something holds that up, which the machine's own status names."""


class PastRollout(Model):
    name: str
    """Of the NodeRollout."""
    phase: str
    """As in its own status."""
    time: datetime
    """When it ended, or else when it started."""


class NodeSetStatus(Status):
    replicas: int | None = None
    """All members, numbered and named, but for those that are removed."""
    running: int | None = None
    """How many members are Running."""
    up_to_date: int | None = None
    """How many members have had every service with its present inputs."""
    selector: str | None = None
    """Selects its machines, for the scale subresource."""
    members: list[MemberStatus] | None = None
    """Each member's names, and what is out of date there."""
    removed: list[RemovedMember] | None = None
    """Members that it no longer wants, and that are off with their disks whole."""
    nameservers: list[str] | None = None
    """Of the management network."""
    search_domains: list[str] | None = None
    """Of the management network."""
    hosts_config_map: str | None = None
    """Its key `hosts` has the members' names in the form of /etc/hosts."""
    rollouts: list[PastRollout] | None = None
    """The latest first."""
    deployed_version: str | None = None
    """spec.version, once every member has had every service with it."""
    deployed_images: dict[str, str] | None = None
    """The images, once every member has had every service with them."""


class NodeSet(Commanded):
    """A group of machines with Ansible variables, ordered services and a disruption budget."""

    KIND = Kind("NodeSet", "nodesets")

    spec: NodeSetSpec
    status: NodeSetStatus | None = None
