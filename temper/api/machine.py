"""MetalMachine: one installed system on one Host."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal, get_args

from pydantic import AwareDatetime, Field, TypeAdapter, ValidationError

from temper.api.base import CONFIRMED, FORCE_DELETION, REQUEST, SET, WITHDRAWN, Kind, Model, Resource, Status
from temper.api.fields import Ip, IpOrName, Name, Selector, Site, checked_by, immutable, rule
from temper.api.machine_class import ErasePolicy, ImageStatus
from temper.api.signatures import requester

MachineKind = Literal["MetalMachine", "TemperMachine"]
LEFT_ALONE = "LeftAlone"
"""In place of an erase policy, where a person was told that the server is protected."""
_TIME = TypeAdapter[datetime](AwareDatetime)
FixedAddresses = dict[str, Annotated[list[Ip], Field(max_length=16)]]


class PreProvisioned(Model):
    """A system that was installed by other means. Temper only configures it."""

    address: IpOrName
    """Where Ansible reaches it: an IP address, or a DNS name in lower case."""
    host_keys: list[Annotated[str, Field(max_length=4096)]] = Field(default_factory=list, max_length=16)
    """Its SSH public keys. Left out: those that it shows at first contact are pinned."""


class MetalMachineSpec(Model):
    model_config = checked_by(
        rule("has(self.machineClass) != has(self.preProvisioned)", "give either machineClass or preProvisioned"),
        rule("!has(self.host) || !has(self.preProvisioned)", "cannot go with preProvisioned", "host"),
        immutable("machineClass", "delete the machine and create another"),
        immutable("host", "delete the machine and create another"),
    )

    machine_class: Name = Field(default_factory=str, exclude_if=lambda name: not name)
    """The MachineClass to install it from."""
    pre_provisioned: PreProvisioned | None = None
    host: Name | None = None
    """Left out: any free Host that fits."""
    host_selector: Selector = Field(default_factory=Selector)
    """Narrows the class's selector. It matters only while a Host is being chosen."""
    site: Site | None = None
    """Left out: any site. It matters only while a Host is being chosen."""
    addresses: FixedAddresses = Field(default_factory=dict, max_length=32)
    """Fixed addresses, by network. They matter only until the install begins."""


class Phase(StrEnum):
    PENDING = "Pending"
    PROVISIONING = "Provisioning"
    JOINING = "Joining"
    RUNNING = "Running"
    UNKNOWN = "Unknown"
    FAILED = "Failed"
    DRAINING = "Draining"
    DEPROVISIONING = "Deprovisioning"
    REMOVED = "Removed"


class Address(Model):
    type: Literal["Hostname", "InternalIP"]
    """Whether it is an IP address or the host name."""
    address: str
    """The address or the name."""


class LastOperation(Model):
    type: str
    """Such as Provision or Reboot."""
    state: Literal["Processing", "Successful", "Failed"]
    """Whether it is under way, or how it ended."""
    description: str
    """Its step, or its outcome."""
    time: datetime
    """When it ended, or else when its step or its wait began."""


class MetalMachineStatus(Status):
    phase: Phase | None = None
    """Where it is in its life."""
    host: str | None = None
    """The Host that it has claimed."""
    provider_id: str | None = Field(None, alias="providerID")
    """That of its Node: temper://<namespace>/<id>, unless the Node brought its own."""
    node: str | None = None
    """The name of its Node."""
    image: ImageStatus | None = None
    """The one that Temper has written to its disk. Absent during a write, and for a system that was adopted."""
    addresses: list[Address] | None = None
    """Those that it has leased, those of its first-boot call, and its host name."""
    erase_at: datetime | None = None
    """When it is deleted and erased, if its set has removed it and nothing holds that up."""
    last_operation: LastOperation | None = None
    """The one under way, or else the latest."""
    agent_log: list[str] | None = None
    """The end of the agent's log, while an install is Failed."""


MachineAction = Literal["Reprovision", "Reboot", "Retry", "Drain", "Cancel", "Abandon", "ConfirmOff"]


class MachineRequest(Model):
    """A person's command, on its way from the CLI to the Record."""

    id: str = Field(max_length=64)
    action: MachineAction
    uid: str
    epoch: int
    """The machine and its server as the person saw them. A restore, a move or another operation voids the request."""
    by: str = Field("", max_length=256)
    force: bool = False
    operation: str | None = Field(None, max_length=64)
    """The one to cancel."""
    erase: ErasePolicy | None = None
    """What the person was told that a Reprovision erases."""


class MetalMachine(Resource):
    """A machine: one installed operating system on one Host, or a pre-provisioned one."""

    KIND = Kind("MetalMachine", "metalmachines")

    spec: MetalMachineSpec
    status: MetalMachineStatus | None = None

    @property
    def request(self) -> MachineRequest | None:
        try:
            request = MachineRequest.model_validate_json(self.metadata.annotations.get(REQUEST, ""))
        except ValidationError:
            return None
        request.by = requester(self, request.by)
        return request if request.uid == self.metadata.uid else None

    @property
    def withdrawn(self) -> datetime | None:
        """The workflows that people started for it up to this time are void."""
        try:
            return _TIME.validate_python(self.metadata.annotations[WITHDRAWN])
        except (KeyError, ValidationError):
            return None

    @property
    def confirmed_erase(self) -> ErasePolicy | None:
        """What `temper machine delete`, or its set, said that it would erase."""
        said = self.metadata.annotations.get(CONFIRMED)
        return next((policy for policy in get_args(ErasePolicy) if policy == said), None)

    @property
    def protected(self) -> bool:
        return super().protected or (self.deleting and self.metadata.annotations.get(CONFIRMED) == LEFT_ALONE)

    @property
    def node_set(self) -> str | None:
        return self.metadata.labels.get(SET)

    @property
    def forced(self) -> bool:
        """Whether its deletion is to skip the drain."""
        return self.deleting and self.metadata.labels.get(FORCE_DELETION, "").lower() == "true"
