"""Record: every fact that must not be forgotten. Written by Temper alone."""

from datetime import datetime
from typing import ClassVar, Literal

from pydantic import Field

from temper.api.base import BLOCK_MOVE, Fact, FirstFormat, Json, Kind, Object
from temper.api.host import BmcHealth, BootMethod, Hardware, Power
from temper.api.machine import Address, MachineKind
from temper.api.machine_class import Cluster, MachineClassSpec
from temper.api.problems import Problem
from temper.state.claim import Claim, Conclusion, KeptData, Refusal
from temper.state.console import ConsolePort, ConsoleTurn
from temper.state.hold import Adoption, Hold, TakeOver
from temper.state.install import Erasure, Install, Parts
from temper.state.operation import Note, Operation
from temper.state.rotation import Rotation
from temper.state.setup import Flash, Survey


class Entry(Fact):
    """One line of an audit trail."""

    time: datetime
    by: str | None = None
    what: str
    machine: str | None = None
    """In a Host's trail: the machine that it is about."""
    signature: str | None = None
    """The key of the annotation that it came from."""


class Facts(Fact):
    format: FirstFormat = 1
    """A release leaves a Record of a newer format untouched."""
    kind: str
    name: str
    """Of the object that this is the Record of."""
    id: str
    note: Note | None = None
    handled: str | None = None
    """The digest of the inputs on which the object converged. Absent while work is unfinished."""
    generation: int | None = None
    """Of the spec that was last reconciled."""
    uid: str | None = None
    """The Record's own, as it was last written. A restore or a move gives it another, or marks this one."""
    trail: list[Entry] = Field(default_factory=list)

    @property
    def under_way(self) -> bool:
        return False


class Retirement(Fact):
    id: str
    """Of the request, and so of its erase."""
    asked_by: str | None = None
    since: datetime
    host_uid: str
    erase_due: bool = True
    """The erase begins once the server is free. It does so only once, and not after a restore."""
    done: datetime | None = None


class Reservation(Fact):
    """One rollout at a time has a machine."""

    rollout: str
    id: str

    @property
    def asker(self) -> str:
        return f"the rollout {self.rollout}"


class Pin(Fact):
    """The SSH keys that a system without a first-boot call showed at first contact."""

    subject: str
    keys: list[str]


class NamedNics(Fact):
    """What the rules of a class and a profile have made of a server's NICs."""

    macs: dict[str, str]
    pending: bool = False
    """No agent has seen the NICs yet. The MACs are stand-ins, with which all else can be checked before a boot."""
    basis: str | None = None
    """The digest of the rules. Absent until the machine's own agent has borne the choice out."""


class MachineFacts(Facts):
    kind: MachineKind = "MetalMachine"
    """Both kinds file their Record under one name, so only one of two namesakes ever has a server."""
    provider_id: str = Field(alias="providerID")
    machine_class: str
    named_host: str | None = None
    """The spec's two immutable fields. A machine that differs in one is another machine."""
    host: str | None = None
    """The chosen Host. The Host's own Record says whether the claim succeeded."""
    bound: bool = False
    """Once its install has begun a machine never takes another server, whatever is lost."""
    class_snapshot: MachineClassSpec | None = Field(default=None, alias="recipe")
    """The class as last seen, so that the machine outlives it."""
    leased: dict[str, str] = Field(default_factory=dict)
    """The network of each of its addresses."""
    network: Json | None = None
    """The configuration that the install gets."""
    named_nics: NamedNics | None = None
    mac_fields: dict[str, str] = Field(default_factory=dict)
    """For each of its interfaces, the field of the Host that the MAC came from."""
    node: str | None = None
    addresses: list[Address] = Field(default_factory=list)
    adopted_system: str | None = None
    """The machine id that its Node showed when it was adopted."""
    node_system: str | None = None
    """The machine id that its Node showed when it joined."""
    former_cluster: Cluster | None = None
    """One that its class stopped naming before it had joined. Its system may join that one all the same."""
    node_set: str | None = None
    owner: str | None = None
    """The Machine of Cluster API that last owned it. Orphaning takes the reference away."""
    orphaned_by: str | None = None
    """The UID of its Machine or Cluster, once that was seen being deleted with `--cascade=orphan`."""
    budget: str | None = None
    """The one in which it may have a slot. Set before the slot is taken, and cleared after it is given back."""
    reservation: Reservation | None = None
    fresh: bool = False
    """It is new or reinstalled, and takes no workloads until it has its set's last revision."""
    configuring: bool = False
    """A service of that revision may be running on it."""
    service_failure: Problem | None = Field(default=None, alias="setback")
    """Why a fresh machine's latest service failed."""
    applied: dict[str, Parts] = Field(default_factory=dict)
    """By service."""
    pin: Pin | None = None

    @property
    def under_way(self) -> bool:
        return self.configuring

    @property
    def stays_cordoned(self) -> bool:
        return self.fresh or (self.reservation is not None and self.budget is not None)


class ShownCertificate(Fact):
    address: str
    pem: str


class HostFacts(Facts):
    kind: Literal["Host"] = "Host"
    hardware: Hardware | None = None
    """Its UUID is the pinned identity."""
    bios_by_agent: str | None = None
    """The BIOS version in `hardware`, if it is the agent's word and not the BMC's."""
    bmc_health: BmcHealth | None = None
    survey: Survey | None = None
    flashes: list[Flash] = Field(default_factory=list)
    restored: datetime | None = None
    """When the Record was last restored or moved, and so may have lost a flash."""
    boot_method: BootMethod = "VirtualMedia"
    """Chosen when the BMC was last checked."""
    sought: str | None = None
    """The UUID of the server whose lock this Host holds, or waits for."""
    power: Power | None = None
    access: str | None = None
    """The version of the address, CA and credentials that last led to the pinned server."""
    refused_login: str | None = None
    """The version of the address and credentials that the BMC refused. They are not tried again."""
    refused_spares: list[str] = Field(default_factory=list)
    """The same, of the other passwords that rotations have left in the Secret. Emptied when a login works."""
    console_ports: list[ConsolePort] | None = None
    """Absent until the BMC has been asked."""
    refused_consoles: list[str] = Field(default_factory=list)
    """Each is a protocol and the version of the login that it refused. Neither is tried with the other again."""
    console_turn: ConsoleTurn | None = None
    rotation: Rotation | None = None
    """The latest change of the BMC's password."""
    untrusted: ShownCertificate | None = None
    """The certificate for which the BMC was last refused. `temper host trust` offers to pin it."""
    requests: list[str] = Field(default_factory=list)
    """The ids of the latest requests, so that none counts twice."""
    hold: Hold | None = None
    hold_set_aside: Hold | None = None
    """For the time of an operation that does not lift it."""
    take_over: TakeOver | None = None
    adoption: Adoption | None = None
    claim: Claim | None = None
    install: Install | None = None
    leftover: str | None = None
    """An install that was released without an erase. Its stamp may be written over."""
    kept: KeptData | None = None
    erased: list[Erasure] = Field(default_factory=list)
    """What the latest erase did to each disk."""
    remains: list[MachineFacts] = Field(default_factory=list)
    """Deleted machines that may still be running. Their Nodes and leases wait for a person's word that they are not."""
    epoch: int = 0
    operation: Operation | None = None
    last: Conclusion | None = None
    """Of the latest operation that needed no machine, until a machine has had the server."""
    retirement: Retirement | None = None
    refusal: Refusal | None = None
    """Of the latest command for its power or its LED, whose sender waits to read it."""

    @property
    def is_rotating(self) -> bool:
        return self.rotation is not None and not self.rotation.is_over

    @property
    def is_retired(self) -> bool:
        return self.retirement is not None and self.retirement.done is not None

    @property
    def own_operation(self) -> Operation | None:
        """One that needs no machine, and that the Host's own workflow runs."""
        return self.operation if self.operation and not self.operation.traits.needs_machine else None

    @property
    def under_way(self) -> bool:
        return self.operation is not None and not (self.operation.failure or self.operation.parked or self.hold)

    @property
    def awaits_install(self) -> bool:
        """Whether the operation has yet to record its own install."""
        return self.install is None or (self.operation is not None and self.operation.replaces == self.install.id)


class ServerFacts(Facts):
    """The lock on a server: `name` is its UUID, and `id` that of the Host that owns it."""

    kind: Literal["Server"] = "Server"
    host: str
    host_namespace: str
    kept: KeptData | None = None
    """Left by a Host that was deleted, for the next that has this server."""
    retirement: Retirement | None = None


class Record(Object):
    """What Temper must remember of one object. Back it up with the rest, and never edit it."""

    KIND = Kind("Record", "records")
    PREFIX: ClassVar[str]

    spec: Facts

    @classmethod
    def name_for(cls, subject: str) -> str:
        return f"{cls.PREFIX}.{subject}"

    def manifest(self) -> Json:
        """The write that begins or ends some work also blocks or frees `clusterctl move`."""
        manifest = super().manifest()
        manifest["metadata"]["annotations"].pop(BLOCK_MOVE, None)
        manifest["metadata"]["annotations"] |= {BLOCK_MOVE: ""} if self.spec.under_way else {}
        return manifest


class HostRecord(Record):
    PREFIX = "host"
    spec: HostFacts


class MachineRecord(Record):
    PREFIX = "machine"
    spec: MachineFacts


class ServerRecord(Record):
    PREFIX = "server"
    spec: ServerFacts
