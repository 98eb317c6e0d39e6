"""What workflows and activities hand each other: references, never secrets.

These shapes live in workflow histories. An activity that was pending at an upgrade still gets its old argument, so
add only fields that have defaults, and keep the keys.
"""

from datetime import datetime
from enum import IntEnum, StrEnum
from typing import Generic, Literal, TypeVar

from pydantic import Field

from temper.api.base import Model
from temper.api.fields import Name
from temper.api.machine import MachineKind
from temper.api.machine_class import ErasePolicy
from temper.api.node_rollout import DisruptionLevel
from temper.api.problems import Problem, Stop
from temper.api.reports import ImageState
from temper.state.class_record import Verdict
from temper.state.traits import TRAITS, OperationType, Traits
from temper.state.versions import Versions

MAIN_QUEUE = "temper"
LOOK_AGAIN = "look_again"
WAIT_IS_OVER = "wait_is_over"

T = TypeVar("T")
Asked = Literal["Reprovision", "Reboot", "Retry", "Drain"]


def site_queue(site: str) -> str:
    """For all steps that talk to a site's BMCs or its gateway, whatever the protocol."""
    return f"temper-redfish-{site}"


def ansible_queue(site: str) -> str:
    return f"temper-ansible-{site}"


class Urgency(IntEnum):
    """Temporal's priorities. A burst of installs holds up nothing else, and those begun are finished first."""

    IN_SERVICE = 2
    USUAL = 3
    INSTALL = 4
    NEW_MACHINE = 5


class Step(StrEnum):
    """The steps of the operations, as status and the Temporal UI show them."""

    CHECK_CLASS = "Checking the class"
    CLAIM = "Claiming a server"
    LEASE = "Leasing addresses"
    CHECK_SERVER = "Checking the server"
    CHECK_PROFILE = "Checking the profile"
    SET_UP = "Changing firmware and BIOS settings"
    READ_BACK = "Reading the changes back"
    RAID = "Changing RAID volumes"
    BOOT_AGENT = "Booting the agent"
    AWAIT_AGENT = "Awaiting the agent"
    WRITE = "Writing the image"
    BOOT_DISK = "Booting from disk"
    FIRST_BOOT = "Starting the system"
    JOIN = "Joining the cluster"
    TAKE_SERVER = "Stopping other work"
    AWAIT_SLOT = "Awaiting the disruption budget"
    PREPARE = "Running the before hooks"
    DRAIN = "Draining the Node"
    POWER_OFF = "Powering off"
    CLEAR_NODE = "Releasing pods and volumes"
    NEW_MACS = "Checking the new board's MACs"
    READ_STAMP = "Reading the disk's stamp"
    POWER_ON = "Powering on"
    RETURN = "Awaiting the Node"
    FINISH = "Finishing"
    ERASE = "Erasing"
    INSPECT = "Inspecting"
    BURN_IN = "Burning in"
    ROTATE_PASSWORD = "Changing the BMC's password"
    TIDY_UP = "Ejecting the agent"
    REMOVE_NODE = "Removing the Node"
    RELEASE_ADDRESSES = "Releasing the addresses"
    RELEASE = "Releasing the Host"
    CONFIGURE = "Configuring"
    VERIFY = "Verifying"
    CHECK_OFF = "Checking that the server is off"
    NEXT_BATCH = "Choosing the next batch"
    RESERVE = "Reserving the machines"
    REINSTALL = "Reinstalling"
    REBOOT = "Rebooting"


class Ref(Model, frozen=True):
    kind: Literal[
        "Host",
        "HostProfile",
        "MachineClass",
        "MetalMachine",
        "Subnet",
        "NodeSet",
        "NodeService",
        "NodeRollout",
        "TemperMachine",
        "TemperCluster",
        "TemperMachineTemplate",
    ]
    namespace: str
    name: str

    @property
    def workflow_id(self) -> str:
        return f"{self.kind.lower()}/{self.namespace}/{self.name}"

    def child_id(self, type_: str) -> str:
        return f"{self.workflow_id}/{type_.lower()}"

    @property
    def is_machine(self) -> bool:
        return self.kind in ("MetalMachine", "TemperMachine")


class Trigger(Model):
    """Start and signal of an object's workflow. It means only "reconcile"."""

    ref: Ref
    inputs: str
    """The watcher's digest of what it saw. The workflow stores it on converging, and never reads it."""
    generation: int | None = None
    paused: bool = False
    """As the watcher saw it. Only then will it take the end of the pause for news."""
    signed: bool = False
    """Commands have left signatures on it, which belong in its audit trail."""
    seen: Versions = Field(default_factory=dict)


class Target(Model, extra="forbid"):
    """The input of a workflow that a person starts."""

    namespace: Name
    name: Name


class Ask(Model):
    """A person's request, whichever way it came."""

    type: Asked
    namespace: str
    name: str
    id: str
    """The same through retry, replay and reset."""
    by: str
    runner: str | None = None
    time: datetime | None = None
    epoch: int | None = None
    """One of these two says how things stood when it was made."""
    force: bool = False
    erase: ErasePolicy | None = None
    cancelled: bool = False


class Task(Model):
    """An operation on one machine. The id tells it from a later machine of the same name."""

    type: OperationType
    namespace: str
    name: str
    id: str
    operation: str | None = None
    runner: str | None = None
    """The workflow that a person started for the operation."""
    kind: MachineKind = "MetalMachine"
    asked_by: str | None = None
    """Only for the history to show."""

    @property
    def ref(self) -> Ref:
        return Ref(kind=self.kind, namespace=self.namespace, name=self.name)

    @property
    def traits(self) -> Traits:
        return TRAITS[self.type]


class HostJob(Model):
    """An operation that holds a server, for as long as the Host's Record shows this epoch."""

    type: OperationType
    namespace: str
    host: str
    site: str
    epoch: int
    timeout: float
    """Seconds that the server has for each boot."""
    asked_by: str | None = None
    """Only for the history to show."""

    @property
    def ref(self) -> Ref:
        return Ref(kind="Host", namespace=self.namespace, name=self.host)

    @property
    def traits(self) -> Traits:
        return TRAITS[self.type]


class Job(Task, HostJob):
    """The same, for an operation on a machine."""

    touched: bool = True
    """Whether there is anything to undo on the server: a start, an adoption, or an ISO."""
    abandoned: bool = False
    """A deletion that leaves the Node and the addresses, since the server may be running."""
    in_a_set: bool = False


class RolloutTask(Model):
    """A rollout; or, with `target`, its work on one set."""

    namespace: str
    name: str
    id: str
    target: str = Field(default="", alias="lane")

    @property
    def ref(self) -> Ref:
        return Ref(kind="NodeRollout", namespace=self.namespace, name=self.name)

    @property
    def branch(self) -> str:
        """Tells it from all else that the rollout does at the same time."""
        return self.target


class BatchJob(RolloutTask):
    number: int
    site: str
    disruption: DisruptionLevel
    services: list[str]
    was_playing: bool = False
    """When the workflow took it up."""
    service: str = ""
    """The one to run now."""

    @property
    def branch(self) -> str:
        return f"#{self.number}"

    @property
    def step(self) -> str:
        return f"Running {self.service} on {'all sets' if self.target == '*' else self.target}"


class FollowUp(Model):
    """A play or a check that is due on the machine `name`, for the sake of the machine whose id is `subject`."""

    step: Step
    namespace: str
    name: str
    site: str
    subject: str
    budget: str | None = None
    due_in: float = 0
    """Seconds."""

    @property
    def ref(self) -> Ref:
        return Ref(kind="MetalMachine", namespace=self.namespace, name=self.name)


class Checkup(Model):
    again_in: float | None = None
    """Seconds. Absent if nothing will change by itself."""
    needs_follow_up: bool = False


class PowerRound(Model):
    site: str
    hosts: list[Ref]


class Outcome(Model, Generic[T]):
    """How an activity ended: with a value, or stopped by a problem."""

    value: T | None = None
    stop: Stop | None = None
    problem: Problem | None = None
    seen: Versions = Field(default_factory=dict)


class Progress(Model):
    ref: Ref
    task: Task | None = None
    rollout: BatchJob | RolloutTask | None = Field(None, union_mode="left_to_right")
    generation: int | None = None
    step: str | None = None
    problem: Problem | None = None


class StepFailure(Model):
    job: Job
    step: str
    problem: Problem


class HostFailure(Model):
    job: HostJob
    problem: Problem


class SiteImage(ImageState):
    site: str


class ImageCheck(Model):
    ref: Ref | None = None
    spec: str = ""
    """The class, and the digest of its spec as it is being checked."""
    pinned: str | None = None


class ClassCheck(Model):
    ref: Ref
    sites: list[str]
    verdict: Verdict
    """So far: what can be told without asking the sites."""
    answers: list[SiteImage] = Field(default_factory=list)
