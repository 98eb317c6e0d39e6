"""A machine's claim on a server, with its health and whose data the disks hold."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from temper.api.base import Fact
from temper.api.problems import Problem


class Sickness(Fact):
    problem: Problem
    since: datetime
    clocks: dict[str, datetime]
    """For each ailment, from when its timeout counts."""
    checked: datetime | None = None
    """When it was last checked. Absent once the clocks have been stopped."""
    failed: bool = False
    outlook: Problem | None = None
    """Why it is not being repaired."""
    prospect: str | None = None
    """Otherwise what will be done if it lasts, and when."""


class RepairAttempt(Fact):
    action: Literal["Reboot", "Reimage"]
    time: datetime


class Conclusion(Fact):
    """How an operation ended."""

    id: str
    type: str
    state: Literal["Successful", "Failed"]
    description: str
    time: datetime
    asked_by: str | None = None
    held: bool | None = None
    """Whether it left a free Host Held. Absent: it did if it failed."""


class Refusal(Fact):
    request: str
    problem: Problem


class DataOwner(Fact):
    namespace: str
    kind: Literal["NodeSet", "Cluster", "MachineClass"]
    name: str
    part: str | None = None
    """Of a Cluster: its control plane, or one MachineDeployment. Absent: the data is for any of its machines."""


class KeptData(Fact):
    """What earlier machines have left on a server's disks, other than the root disk."""

    owner: DataOwner | None = None
    """Absent if that is not known."""
    machine: str | None = None
    disks: dict[str, str] | None = None
    """The fingerprint of each that holds data. Absent if no agent has seen them since."""


class Claim(Fact):
    machine: str
    id: str
    machine_class: str
    owner: DataOwner | None = None
    """Whose data the machine puts on the disks."""
    started: bool = False
    """Whether Temper has ever powered the server on for this machine."""
    in_doubt: bool = False
    """The Record was restored or moved, and nothing has confirmed its install since."""
    rolled_back: datetime | None = None
    """When etcd was found to have gone back, and with it perhaps the machine's Node."""
    sickness: Sickness | None = None
    found_off: datetime | None = None
    """When the server was last found to have gone off."""
    repairs: list[RepairAttempt] = Field(default_factory=list)
    last: Conclusion | None = None
    refusal: Refusal | None = None
    """Of the latest request from the CLI, which waits to read it."""
