"""The part of a Host's Record that says which operation holds the server, and how far it has come."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import Field

from temper.api.base import Fact
from temper.api.machine_class import ErasePolicy
from temper.api.problems import Problem
from temper.api.reports import AgentReport, EraseMethod, Order, OrderResult
from temper.state.raid import RaidWork
from temper.state.setup import Setup
from temper.state.traits import TRAITS, OperationType, Traits

REPAIR_POLICY = "the class's repair policy"


class Note(Fact):
    """Where an object's workflow stands. It feeds status, and no decision."""

    step: str | None = None
    problem: Problem | None = None
    since: datetime


class BootSource(StrEnum):
    AGENT = "Agent"
    DISK = "Disk"


class Boot(Fact):
    """Written before the power-on command, so a server is never on without a Record of why."""

    source: BootSource
    number: int
    since: datetime | None = None
    accepted: bool = False
    """The command went through, and had time to act. A server found off after that needs a new boot."""
    outdated: bool = False
    """The machine's network has been made anew since, and the agent reads that only as it starts."""


class NetworkStage(StrEnum):
    """What the gateway has given a server, in the order in which a boot needs it."""

    OFFERED = "Offered"
    LOADER = "Loader"
    KERNEL = "Kernel"


class NetworkBoot(Fact):
    """Invites the server to boot the agent from the network, for one power-on. The gateway adds what it has seen."""

    id: str
    signing_key: str
    """The id of the worker's key, by which a gateway knows the Hosts of its own site."""
    macs: list[str]
    signed: bool
    """The server runs under Secure Boot."""
    since: datetime
    until: datetime
    stage: NetworkStage | None = None
    hindrance: Problem | None = None
    """Why a request was not answered."""
    caller: str | None = None
    """The digest of a secret that the agent made up as it handed in its ticket."""
    caller_address: str | None = None
    contested: bool = False
    """A second caller has come, so no token of this boot is good any more."""


class Failure(Fact):
    step: str
    problem: Problem
    since: datetime


class DrainedPod(Fact):
    uid: str
    name: str
    workload: str
    volumes: list[str] = Field(default_factory=list)
    replicas: int = 0
    """How many pods of its workload were ready before it went."""
    gone_at: float | None = None
    """On the drain's own clock."""


class DrainEnd(StrEnum):
    DRAINED = "Drained"
    FORCED = "Forced"
    """Pods may be left. They are removed once the server is off."""
    DEAD = "Dead"
    """Likewise, and the system is past shutting itself down."""


class Draining(Fact):
    node: str | None = None
    boot_id: str | None = None
    """The boot that the Node was on."""
    spent: float = 0
    """Seconds so far."""
    ticked: datetime
    unready_at: float | None = None
    """Since when, on that clock, the Node has not been Ready."""
    pods: list[DrainedPod] = Field(default_factory=list)
    """Those that are to go, and those whose volumes are still attached."""
    rounds: int = 0
    """How often pods were added to them."""
    stuck: list[str] = Field(default_factory=list)
    """Volumes that did not detach in time."""
    end: DrainEnd | None = None


class Grace(Fact):
    """The time for which a member that its set has removed keeps its disk."""

    node_set: str
    looked: datetime | None = None
    """When the BMC was last asked whether the server is off."""
    off_since: datetime | None = None
    erase_at: datetime | None = None
    obstacle: Problem | None = None
    """Why it does not run."""


class CertifiedDisk(Fact):
    path: str
    serial: str
    wwn: str
    vendor: str
    model: str
    size: int
    method: EraseMethod | None = None
    """Absent if it was not erased."""
    verification: str


class Operation(Fact):
    """The one piece of work that may command the server."""

    type: OperationType
    id: str
    asked_by: str | None = None
    since: datetime | None = None
    runner: str | None = None
    """The workflow that a person started for it. Absent: a child of the machine's own workflow runs it."""
    runner_started: datetime | None = None
    erase_at_most: ErasePolicy | None = None
    """What a Reprovision was to erase when it was asked for."""
    host_uid: str | None = None
    """Of the Host that was asked, for an operation that needs no machine."""
    secure: bool = False
    """An Erase is to have the drives erase themselves."""
    seconds: int | None = None
    """Of a burn-in's stress."""
    restarted: bool = False
    """The server has come back into the agent in the middle of that stress."""
    findings: str | None = None
    """What an inspection or a burn-in has come to. The result goes if the agent starts afresh."""
    replaces: str | None = None
    """The install that a Reprovision is to replace."""
    displaced: "Operation | None" = None
    """The failed or unfinished operation that comes back if this one is called off."""
    planned_class: str | None = None
    """The digest of the class that a rollout was approved with."""
    forced: bool = False
    """A person has said to skip the drain."""
    note: Note | None = None
    """The step that an install has come to."""
    done: dict[str, datetime] = Field(default_factory=dict)
    """When each step ended that a new run is to skip."""
    drain: Draining | None = None
    committed: bool = False
    """The power-off has begun, so it can no longer be called off."""
    found_off: bool = False
    """The server was off already by then."""
    shutdown: datetime | None = None
    """When the system was asked to shut itself down."""
    cleared: bool = False
    """The pods and volumes that the drain left have been removed."""
    parked: bool = False
    """Maintenance or a removal has the server off, and has nothing to do until it is ended."""
    grace: Grace | None = None
    """Present for as long as the machine's set does not want it."""
    abandoned: Literal["Abandon", "ConfirmOff"] | None = None
    """A deletion that does without the BMC."""
    setup: Setup | None = None
    raid: RaidWork | None = None
    boot: Boot | None = None
    media: bool = False
    """Whether the server may have been offered the agent: Temper's ISO may be in its virtual drive."""
    network_boot: NetworkBoot | None = None
    fenced: bool = False
    """Whether the machine's system has been seen powered off."""
    agent: AgentReport | None = None
    order: Order | None = None
    result: OrderResult | None = None
    disks: list[CertifiedDisk] = Field(default_factory=list)
    """What an Erase has done, for its certificate. The report and the result go if the agent starts afresh."""
    failure: Failure | None = None
    log: list[str] = Field(default_factory=list)
    """The last lines of the agent's log."""

    @property
    def traits(self) -> Traits:
        return TRAITS[self.type]

    @property
    def installs(self) -> bool:
        return self.traits.installs

    @property
    def destroys_data(self) -> bool:
        """By its type, or by a change of RAID that it has yet to finish."""
        return self.traits.destroys_data or (self.raid is not None and self.raid.is_under_way)

    @property
    def has_removed(self) -> bool:
        return self.grace is not None and (self.parked or self.traits.deletes_machine)

    @property
    def is_repair(self) -> bool:
        return self.asked_by == REPAIR_POLICY
