"""Host: one server."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import AwareDatetime, Field, ValidationError

from temper.api.base import MAINTENANCE, REQUEST, Kind, Model, Resource, Status
from temper.api.fields import (
    Architecture,
    BmcAddress,
    Duration,
    Fingerprint,
    Mac,
    Quantity,
    SecretKeyRef,
    SecretRef,
    Site,
    checked_by,
    rule,
)
from temper.api.raid import FoundController
from temper.api.signatures import requester

DEFAULT_SITE = "default"
MAX_BURN_IN_SECONDS = 7 * 24 * 3600

CdBootTarget = Literal["Cd", "UsbCd"]
BootMethod = Literal["VirtualMedia", "Network"]
BootMode = Literal["UEFI", "UEFISecureBoot", "Legacy"]
HostAction = Literal[
    "take-over", "adopt", "replace", "confirm-off", "erase", "cancel", "retire", "unretire",
    "power-on", "power-off", "locate-on", "locate-off",
    "inspect", "burn-in", "configure",
    "rotate-password",
]  # fmt: skip
HealthLevel = Literal["OK", "Warning", "Critical"]
DataDisks = Literal["Erase", "Keep"]
"""A person's decision on what earlier machines left on the data disks, in case the next has another owner."""


class BmcSpec(Model):
    """How to reach the server's BMC."""

    model_config = checked_by(
        rule(
            "!(has(self.caSecret) && self.insecureSkipVerify)",
            "give either caSecret or insecureSkipVerify, not both",
            "insecureSkipVerify",
        )
    )

    address: BmcAddress
    """For Redfish the system's URL, whose path may be left out on a BMC with one system. For IPMI, ipmi://HOST, with
    :PORT if that is not 623."""
    credentials_secret: SecretRef
    """Keys: username, password."""
    ca_secret: SecretKeyRef | None = None
    """The CA of the BMC's certificate, or that certificate alone (key: ca.crt). Left out: the system's CAs."""
    insecure_skip_verify: bool = False
    """Accept any certificate."""
    ssh_host_key: Fingerprint | None = None
    """The fingerprint of the BMC's SSH host key, for a serial console that it offers only by SSH."""
    cd_boot_target: CdBootTarget | None = None
    """The boot target that is the virtual CD. Left out: UsbCd on most Supermicro servers, and else Cd."""

    @property
    def is_ipmi(self) -> bool:
        return self.address.startswith("ipmi://")


class BootSpec(Model):
    """How the server starts."""

    method: BootMethod | None = None
    """How it gets Temper's agent. Left out: by virtual media where the BMC has that, and else from the network."""
    mode: BootMode = "UEFI"
    """Legacy is the BIOS. UEFISecureBoot has a network boot use only signed loaders; virtual media always does."""
    window: Duration = "10m"
    """How long after Temper has powered it on the server may take to boot from the network. It is then restarted."""


class Nic(Model):
    mac: Mac
    """The interface's MAC address."""


class RootDisk(Model):
    """Which disk to install on. Exactly one must match all that is given, or two for a class with rootMirror."""

    serial: str | None = None
    """Its serial number."""
    wwn: str | None = None
    """In either case, with or without 0x, naa. or eui."""
    path: str | None = None
    """The kernel's name for it, or a link under /dev/disk/by-path or /dev/disk/by-id."""
    hctl: str | None = None
    """Its SCSI address, such as 0:2:0:0."""
    model: str | None = None
    """As lsblk prints it."""
    vendor: str | None = None
    """As lsblk prints it."""
    min_size: Quantity | None = None
    """It has at least this size."""
    rotational: bool | None = None
    """True for a spinning disk, and false for a solid-state one."""


class HostSpec(Model):
    model_config = checked_by(
        rule(
            "!(self.bmc.address.startsWith('ipmi:') && has(self.boot) && has(self.boot.method)"
            " && self.boot.method == 'VirtualMedia')",
            "IPMI has no virtual media; leave out boot.method, or give the BMC's Redfish address",
            "boot",
        ),
        rule(
            "!(has(self.architecture) && self.architecture == 'arm64' && has(self.boot) && self.boot.mode == 'Legacy')",
            "an arm64 server boots only by UEFI; leave out boot.mode, or correct architecture",
            "boot",
        ),
    )

    bmc: BmcSpec
    boot: BootSpec = Field(default_factory=BootSpec)
    architecture: Architecture | None = None
    """Its processors'. Needed only for an Arm server whose BMC does not tell, as none does over IPMI."""
    serial: str | None = Field(None, min_length=1, max_length=128)
    """Its serial number or service tag. A free server whose BMC gives another is not used."""
    boot_mac: Mac | None = Field(None, alias="bootMAC")
    """The interface that boots from the network, and that the installed system brings up. The server must have it."""
    nics: dict[str, Nic] = Field(default_factory=dict, max_length=64)
    """Names for a class's interfaces to use."""
    root_disk: RootDisk = Field(default_factory=RootDisk)
    site: Site = DEFAULT_SITE
    """Whose worker and gateway serve this server."""
    maintenance: bool = False
    """Drains and powers off its machine, which is then not repaired, and keeps new machines away."""


class HostState(StrEnum):
    REGISTERING = "Registering"
    AVAILABLE = "Available"
    CLAIMED = "Claimed"
    CLEANING = "Cleaning"
    INSPECTING = "Inspecting"
    CONFIGURING = "Configuring"
    MAINTENANCE = "Maintenance"
    HELD = "Held"
    RETIRED = "Retired"


class Power(StrEnum):
    ON = "On"
    OFF = "Off"
    POWERING_ON = "PoweringOn"
    POWERING_OFF = "PoweringOff"
    UNKNOWN = "Unknown"


class Serials(Model):
    """The serial numbers that both a BMC's FRU and the server's DMI data have."""

    board: str = Field("", max_length=256)
    """The mainboard's."""
    product: str = Field("", max_length=256)
    """The whole system's."""


class FoundDisk(Model):
    """A disk that the server has."""

    size: int
    """In bytes."""
    rotational: bool | None = None
    """True for a spinning disk, and false for a solid-state one."""
    serial: str | None = None
    """Its serial number."""
    wwn: str | None = None
    """Its World Wide Name."""
    vendor: str | None = None
    """Its maker."""
    model: str | None = None
    """Its model."""
    sector_size: int | None = None
    """In bytes, if the agent has seen that it is not 512."""


class FoundNic(Model):
    """A network interface that the server has."""

    mac: str
    """In lower case."""
    speed: str | None = None
    """Of its link, in bits a second, such as 25G. Absent with no link."""
    switch: str | None = None
    """The name of the switch that it is cabled to, by LLDP."""
    port: str | None = None
    """That switch's port."""


class FoundGpu(Model):
    """A GPU or other accelerator that the server has."""

    vendor: str | None = None
    """Its maker."""
    model: str | None = None
    """Its model."""


class Hardware(Model):
    """What is known of a server, most of it from its BMC."""

    uuid: str
    """The system's UUID, which is the server's identity. If its BMC gives none, Temper makes one of a serial number."""
    manufacturer: str | None = None
    """As the BMC spells it."""
    model: str | None = None
    """As the BMC spells it."""
    serial: str | None = None
    """The system's serial number. On a Dell, the board's."""
    sku: str | None = None
    """On a Dell, the service tag."""
    serials: Serials | None = None
    """From the FRU, over IPMI."""
    architecture: Architecture | None = None
    """Its processors', once its BMC or Temper's agent has told."""
    cpus: int | None = None
    """Logical processors, or sockets where the BMC counts only those."""
    memory: str | None = None
    """In all, as a size such as 64Gi."""
    macs: list[str] = Field(default_factory=list)
    """Of the interfaces that the BMC lists."""
    processor: str | None = None
    """The processors' model."""
    disks: list[FoundDisk] | None = None
    """Its local disks. Absent while that is not known, as with `nics` and `gpus`."""
    nics: list[FoundNic] | None = None
    """Its network interfaces."""
    nics_unsettled: bool | None = None
    """True if the agent left before every link could come up and every switch be heard, so some may be missing."""
    gpus: list[FoundGpu] | None = None
    """Its GPUs."""
    firmware: dict[str, str] | None = None
    """The version of each component, such as BIOS and BMC."""
    raid: list[FoundController] | None = None
    """Its RAID controllers. They are read only for a Host whose profile has `raid`."""
    inspected: datetime | None = None
    """When Temper's agent last looked. Until it has, all of this is the BMC's word."""

    @property
    def knows_links(self) -> bool:
        """Whether a NIC with no speed has no link, and one with no switch hears none."""
        return self.inspected is not None and not self.nics_unsettled


class BmcEvent(Model):
    """An entry of the BMC's hardware log."""

    time: datetime | None = None
    """By the BMC's clock."""
    message: str
    """In the BMC's words."""


class BmcHealth(Model):
    """What the BMC says of the server's health. Temper only shows it."""

    level: HealthLevel | None = None
    """Over IPMI it covers only the faults of power, fans and drives that the chassis shows."""
    events: list[BmcEvent] = Field(default_factory=list)
    """The latest critical ones, newest first. Their cause may have been mended since."""


class HostStatus(Status):
    state: HostState | None = None
    """Available: a machine may claim it. Held: a person must decide."""
    machine: str | None = None
    """The machine that has claimed it."""
    power: Power | None = None
    """As Temper last saw it. The condition PowerCurrent says how old that may be."""
    power_since: datetime | None = None
    """When Temper saw it change."""
    hardware: Hardware | None = None
    bmc_health: BmcHealth | None = None
    boot_method: BootMethod | None = None
    """How it gets Temper's agent."""
    agent_log: list[str] | None = None
    """The end of the agent's log, while the Host is Held after an erase or a burn-in that failed."""


class Request(Model):
    """A person's decision about a Host, on its way from the CLI to the Record."""

    id: str
    action: HostAction
    uid: str
    """Of the Host that the person saw. A restore or a move changes the uid, which voids the request."""
    machine: str | None = None
    time: AwareDatetime | None = None
    data_disks: DataDisks | None = None
    by: str | None = None
    epoch: int | None = None
    """That of the Host's Record, as the person saw it. An erase or a power command counts only under that."""
    secure: bool | None = None
    profile: str | None = Field(None, max_length=64)
    """For a configure: the digest of the settings and firmware that the person saw."""
    raid: str | None = Field(None, max_length=64)
    """Of the changes of RAID whose loss of data the person has agreed to, in a configure or a take-over."""
    seconds: int | None = Field(None, ge=1, le=MAX_BURN_IN_SECONDS)
    """Of a burn-in's stress. Left out: an hour."""


class Host(Resource):
    """A server: its BMC, its interfaces, its root disk and its site."""

    KIND = Kind("Host", "hosts")

    spec: HostSpec
    status: HostStatus | None = None

    @property
    def request(self) -> Request | None:
        try:
            request = Request.model_validate_json(self.metadata.annotations.get(REQUEST, ""))
        except ValidationError:
            return None
        request.by = requester(self, request.by)
        return request if request.uid == self.metadata.uid else None

    @property
    def in_maintenance(self) -> bool:
        """By its manifest, or by `temper host maintenance`, whose annotation a manifest does not undo."""
        return self.spec.maintenance or self._flag(MAINTENANCE)

    @property
    def maintenance_reason(self) -> str | None:
        return self.metadata.annotations[MAINTENANCE] if self._flag(MAINTENANCE) else None
