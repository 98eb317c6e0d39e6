"""The Records of sets, budgets and rollouts."""

from datetime import datetime
from enum import IntEnum
from typing import Literal

from pydantic import Field

from temper.api.base import Fact
from temper.api.machine_class import ErasePolicy
from temper.api.node_rollout import FailedMachine, NodeRolloutSpec, RolloutPhase
from temper.api.problems import Problem
from temper.state.install import Parts
from temper.state.operation import Note
from temper.state.record import Facts, Record
from temper.state.service_record import Reading
from temper.state.setup import Changes


class ServicePrint(Fact):
    name: str
    parts: Parts
    all_node_sets: bool = False
    installed: dict[str, Reading] | None = None
    """By site. Absent if the service holds all that it runs."""


class Fingerprint(Fact):
    """The digests of a set's inputs."""

    shared: Parts = Field(default_factory=dict)
    members: dict[str, Parts] = Field(default_factory=dict)
    """Of those that have variables of their own."""
    services: list[ServicePrint] = Field(default_factory=list)


class StoredRevision(Fact):
    """The Secrets `<name>-0`, `<name>-1` and so on."""

    name: str
    pieces: int


class MemberFacts(Fact):
    id: str | None = None
    """The machine's, once it has been seen with one. A deletion takes it away again."""
    recreate: bool = False
    """It went without being deprovisioned, and is to be made under the same name, which its Record may still have."""
    surroundings: str = ""
    """The digest of what its generated variables are made from."""
    erase: ErasePolicy | None = None
    """The most that its deletion may erase: what its class said when the set stopped wanting it."""
    cause: str | None = None
    """The change of the set since which it is not wanted."""


class Release(Fact):
    version: str | None = None
    images: dict[str, str] = Field(default_factory=dict)


class Proposal(Fact):
    """Changes of membership that wait for a person."""

    remove: list[str] = Field(default_factory=list)
    recreate: list[str] = Field(default_factory=list)


class KnownValues(Fact):
    """What one input's digest stands for, so that a plan can say what changes from what."""

    digest: str
    values: dict[str, str]
    """As they may be shown: cut short, and masked if they come from a Secret."""


class ValueChange(Fact):
    input: str
    name: str | None = None
    old: str | None = None
    new: str | None = None
    """Either is absent where the value is not set."""

    def __str__(self) -> str:
        name = f"{self.name} in {self.input}" if self.name not in (None, self.input) else self.input
        return f"{name}: {self.old or '(not set)'} -> {self.new or '(not set)'}"


class SetFacts(Facts):
    kind: Literal["NodeSet"] = "NodeSet"
    members: dict[str, MemberFacts] = Field(default_factory=dict)
    replicas: int | None = None
    """As the spec last had it."""
    member_faults: list[Problem] = Field(default_factory=list)
    unwanted: list[str] = Field(default_factory=list)
    """Members that are to be deleted once the budget allows it and their grace is over."""
    proposal: Proposal | None = None
    approved: list[str] = Field(default_factory=list)
    """Members that a person has agreed to erase, with no grace."""
    restored: bool = False
    """The Record was restored in the middle of removing members, so even a single removal needs approval."""
    requests: list[str] = Field(default_factory=list)
    wanted: Fingerprint | None = None
    """Absent while an input is at fault."""
    input_faults: list[Problem] = Field(default_factory=list)
    classes: dict[str, Parts] = Field(default_factory=dict)
    values: list[KnownValues] = Field(default_factory=list)
    """Of the inputs as they are, as members have had them, and then of earlier ones, the newest first."""
    nameservers: list[str] = Field(default_factory=list)
    search_domains: list[str] = Field(default_factory=list)
    revision: StoredRevision | None = None
    """The last that was rolled out. New and reinstalled members are brought to it."""
    retired: list[StoredRevision] = Field(default_factory=list)
    """Earlier ones, whose Secrets are still to be deleted."""
    deployed: Release | None = None


class Slot(Fact):
    """The budget's permission for one machine to be unavailable."""

    machine: str
    id: str
    node_set: str
    domain: str = ""
    occasion: str
    """The id of the operation or the rollout."""
    purpose: str
    since: datetime
    hooks: bool = True
    """False for a machine that was down already, or was forced."""
    done: list[str] = Field(default_factory=list)
    """The hooks that have passed, as `before/<service>`."""


class BudgetFacts(Facts):
    """It exists only while a slot is taken."""

    kind: Literal["Budget"] = "Budget"
    slots: list[Slot] = Field(default_factory=list)


class RolloutTarget(Fact):
    node_set: str
    id: str
    why: list[str] = Field(default_factory=list)
    hardware: str | None = None
    """The key of its server's changes in the plan."""
    checked_against: str | None = None
    """The digest of the server that those were found to fit."""
    raid: str | None = None
    """The digest of the changes of its server's RAID volumes."""
    state: Literal["Pending", "Succeeded", "Failed", "Skipped"] = "Pending"
    reached: bool = False
    """Its batch has had it, and so may have changed it."""
    disturbed: bool = False
    """It has been through its disruption and its services. Only a service for all sets can still be due."""


class BatchState(IntEnum):
    PLANNED = 0
    BEGUN = 1
    WORKED = 2
    """Its machines are being handed back."""
    DONE = 3


class Playing(Fact):
    service: str
    machines: list[str]


class Batch(Fact):
    """Machines of one site that go through the services together. The batches of one wave run at the same time."""

    stage: int
    """A stage begins when the one before it is over."""
    target: str = Field(alias="lane")
    """A set's name, or `*` for all sets. The targets of a stage run side by side."""
    wave: int
    site: str
    machines: list[str]
    disruptive: bool = False
    only_drained: Literal[True] | None = None
    """In a Reimage: its machine matches its class, and keeps its disk. None stays out of the plan's digest."""
    state: BatchState = BatchState.PLANNED
    done: list[str] = Field(default_factory=list)
    """Its finished services, and its other steps as `/Slot`, `/Out` and `/Reboot`."""
    playing: Playing | None = None
    """Noted before Ansible starts, so that a play that is cut off is known to have changed its machines."""
    unreachable: list[str] = Field(default_factory=list)
    tries: int = 0
    """Like `unreachable`, it is about the service under way."""
    ended: datetime | None = None

    @property
    def place(self) -> str:
        return f"{self.stage}/{self.target}"


class RolloutPlan(Fact):
    digest: str
    targets: dict[str, RolloutTarget]
    batches: list[Batch]
    services: dict[str, list[str]]
    """By the batches' `place`."""
    left_out: dict[str, str] = Field(default_factory=dict)
    """Members that it passes over, and why."""
    classes: dict[str, str] = Field(default_factory=dict)
    """For a Reimage, the digest of what each class would write and erase."""
    hardware: dict[str, Changes] = Field(default_factory=dict)
    """By digest, since most servers get the same."""

    @property
    def disrupted(self) -> set[str]:
        """The targets that go through all of the rollout's disruption."""
        return {
            name for batch in self.batches if batch.disruptive and not batch.only_drained for name in batch.machines
        }

    def in_brief(self) -> "RolloutPlan":
        """For the Record, which must stay small."""
        targets = {name: target.model_copy(update={"why": []}) for name, target in self.targets.items()}
        return self.model_copy(update={"targets": targets})


class RolloutFacts(Facts):
    kind: Literal["NodeRollout"] = "NodeRollout"
    spec: NodeRolloutSpec
    """A copy of the resource's spec, frozen when the rollout starts."""
    plan: RolloutPlan | None = None
    revisions: dict[str, StoredRevision] = Field(default_factory=dict)
    """The frozen inputs, by set."""
    inputs: str | None = None
    """The digest of its sets' inputs and classes at the start. While that holds, nothing has been put back."""
    changes: list[ValueChange] = Field(default_factory=list)
    """The first of the values that it changes, so that a person can put them back."""
    unused: list[StoredRevision] = Field(default_factory=list)
    """Revisions that an interrupted start may have stored, and that are to be deleted."""
    requests: list[str] = Field(default_factory=list)
    approved: str | None = None
    """The digest of the plan."""
    approved_by: str | None = None
    sites_read: list[str] = Field(default_factory=list)
    """Where the installed roles and playbooks have been read since it was created."""
    verified: dict[str, str] = Field(default_factory=dict)
    """The digest of each firmware file, as a site's gateway has found it."""
    started: datetime | None = None
    paused: bool = False
    resumed_after: dict[str, int] = Field(default_factory=dict)
    """How many batches each target had ended at the latest resume."""
    cancelled: bool = False
    failures: list[FailedMachine] = Field(default_factory=list)
    notes: dict[str, Note] = Field(default_factory=dict)
    """By target, and for each batch that is under way as `#<number>`."""
    outcome: RolloutPhase | None = None
    finished: datetime | None = None

    @property
    def under_way(self) -> bool:
        return self.started is not None and self.outcome is None


class SetRecord(Record):
    PREFIX = "set"
    spec: SetFacts


class BudgetRecord(Record):
    PREFIX = "budget"
    spec: BudgetFacts


class RolloutRecord(Record):
    PREFIX = "rollout"
    spec: RolloutFacts
