"""NodeRollout: one run over NodeSets."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from temper.api.base import Kind, Model, Status
from temper.api.commands import Commanded
from temper.api.fields import DURATION, Amount, Name, Shaped, checked_by, rule
from temper.api.node_set import MAX_MEMBERS, Variables

DisruptionLevel = Literal["None", "Drain", "Reboot", "Reimage"]
Tag = Annotated[str, Shaped(r"[A-Za-z0-9_][-A-Za-z0-9_.:/]*", "must be one Ansible tag", 128)]
Pattern = Annotated[str, Field(pattern=r"^[-a-z0-9.*?]+$", max_length=63)]
Pause = Annotated[str, Shaped(f"Manual|{DURATION}", "must be Manual, or a duration such as 10m", 32)]


class NodeRolloutSpec(Model):
    model_config = checked_by(
        rule("!self.check || self.disruption == 'None'", "cannot go with a disruption", "check"),
        rule(
            "!self.hardware || self.disruption in ['Reboot', 'Reimage']",
            "needs the disruption Reboot or Reimage",
            "hardware",
        ),
        rule(
            "self.disruption != 'Reimage' || (!has(self.services) || size(self.services) == 0)"
            " && (!has(self.tags) || size(self.tags) == 0) && (!has(self.skipTags) || size(self.skipTags) == 0)",
            "a reinstalled machine needs all of its services: leave out services, tags and skipTags",
            "disruption",
        ),
    )

    node_sets: list[Name] = Field(min_length=1, max_length=64)
    """The sets, which go side by side."""
    disruption: DisruptionLevel = "None"
    """Reboot and Reimage wait for `temper rollout approve`, or for `plan` to match."""
    hardware: bool = False
    """Brings servers to their profiles. With Reboot: BIOS settings and firmware. With Reimage: RAID too."""
    plan: str | None = Field(None, max_length=64)
    """The digest that `temper rollout plan` prints. If given, the rollout runs unasked only while it matches."""
    batches: list[Amount] = Field(default_factory=list, max_length=32)
    """Counts, or percentages of a set's targets. The last repeats. Left out: as wide as is allowed."""
    max_failures: int = Field(0, ge=0)
    """With more failed machines than this, no further batch begins."""
    pause_after_batch: Pause | None = None
    """A duration; or Manual, which waits for `temper rollout resume`."""
    limit: list[Pattern] = Field(default_factory=list, max_length=MAX_MEMBERS)
    """Names of machines, which may have * and ?."""
    services: list[Name] = Field(default_factory=list, max_length=64)
    """Run in place of the sets' own, whether or not they are up to date."""
    tags: list[Tag] = Field(default_factory=list, max_length=64)
    """Ansible's --tags."""
    skip_tags: list[Tag] = Field(default_factory=list, max_length=64)
    """Ansible's --skip-tags."""
    extra_vars: Variables = Field(default_factory=dict)
    """Variables that win over all others. They are never templated."""
    check: bool = False
    """Ansible's check mode, with diffs."""
    force: bool = False
    """Also run the services that are up to date; with Reimage, also reinstall the machines that match their class."""
    unreachable_retries: int = Field(2, ge=0, le=100)
    """After this many more tries, a machine that Ansible cannot reach has failed."""


class RolloutPhase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    PAUSED = "Paused"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"


class FailedMachine(Model):
    machine: str
    """The machine's name."""
    service: str | None = None
    """The service that failed there, if one did."""
    task: str | None = None
    """The task of it that failed."""
    message: str
    """The error, with secrets redacted."""


class NodeRolloutStatus(Status):
    phase: RolloutPhase | None = None
    """Pending until it starts. Succeeded, Failed and Cancelled are final."""
    plan: str | None = None
    """The digest of what it will do."""
    total: int | None = None
    """How many machines its plan has."""
    succeeded: int | None = None
    """Of the total, those that are done."""
    failed: int | None = None
    """Of the total, those that have failed."""
    skipped: int | None = None
    """Of the total, those that were deleted, or went into maintenance, before the rollout reached them."""
    failed_machines: list[FailedMachine] | None = None
    """The first hundred."""
    started: datetime | None = None
    """When its inputs were frozen."""
    finished: datetime | None = None
    """When it ended, in whichever way."""


class NodeRollout(Commanded):
    """One run over NodeSets: configure, reboot or reimage, in batches."""

    KIND = Kind("NodeRollout", "noderollouts")

    spec: NodeRolloutSpec
    status: NodeRolloutStatus | None = None
