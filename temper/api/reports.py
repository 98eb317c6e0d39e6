"""What servers and the gateway tell each other. Servers are not trusted, so every field has a limit."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, IPvAnyAddress

from temper.api.base import FirstFormat, Model
from temper.api.fields import Architecture, SecretRef
from temper.api.host import Serials
from temper.api.machine_class import BootPlatform, Image
from temper.api.problems import Problem

Word = Annotated[str, Field(max_length=256)]
FirmwareMode = Literal["UEFI", "Legacy"]
OrderAction = Literal["Write", "Erase", "AddBootEntry", "Listen", "Stress"]
EraseMethod = Literal["Signatures", "NVMeSanitize", "NVMeFormat", "ATASecureErase", "Overwrite"]


class Content(Model):
    """What the agent found on a disk."""

    state: Literal["Blank", "Unknown", "Writing", "Installed", "Erasing"]
    install: Word | None = None
    """The install that the disk's stamp names."""
    newer_stamp: bool = False
    """The disk has a stamp in a format that this agent does not read. Its state is then Unknown."""
    fingerprint: Word
    """Of both ends of the disk. An order quotes it, and is refused if the disk has changed since."""
    partitions: list[Word] = Field(default_factory=list, max_length=128)
    """The ids in its partition table."""
    arrays: list[Word] = Field(default_factory=list, max_length=128)
    """The ids of the md arrays that its partitions are members of."""
    blank_ends: bool = False
    """It has data only between its ends, as after an erase of its signatures. Its state is then Unknown."""


class Disk(Model):
    path: Word
    size: int = Field(ge=0, lt=2**63)
    serial: Word = ""
    wwn: Word = ""
    hctl: Word = ""
    model: Word = ""
    vendor: Word = ""
    rotational: bool = False
    links: list[Word] = Field(default_factory=list, max_length=32)
    """Its other names, under /dev/disk/by-path and /dev/disk/by-id."""
    attachment: Literal["Local", "USB", "Virtual", "Multipath", "SAN"] = "Local"
    """Virtual is a drive that the BMC offers."""
    sector_size: int = Field(512, ge=512, le=2**20)
    content: Content

    @property
    def name(self) -> str:
        """The disk's most stable name. The path is the last resort, since it changes from boot to boot."""
        return self.serial or self.wwn or self.path

    @property
    def key(self) -> str:
        """Unique among a server's disks, unlike `name`: NVMe namespaces share a serial, as may RAID volumes."""
        return "/".join(filter(None, (self.serial, self.wwn))) or self.path


class SeenNic(Model):
    mac: Word
    megabits: int = Field(0, ge=0, lt=10**7)
    """The speed of its link, or 0 with none."""
    switch: Word = ""
    port: Word = ""


class SeenGpu(Model):
    vendor: Word = ""
    model: Word = ""


class Inventory(Model):
    """What the agent sees of a server, apart from its disks. Empty or 0: it cannot tell."""

    processor: Word = ""
    cpus: int = Field(0, ge=0, lt=2**20)
    mebibytes: int = Field(0, ge=0, lt=2**53)
    nics: list[SeenNic] = Field(default_factory=list, max_length=256)
    gpus: list[SeenGpu] = Field(default_factory=list, max_length=64)
    bios: Word = ""
    settled: bool = False
    """Every link has had the time to come up, and every switch to announce itself."""


class AgentReport(Model):
    protocol: FirstFormat
    boot_id: Word
    system_uuid: Word
    serials: Serials | None = None
    macs: list[Word] = Field(max_length=256)
    disks: list[Disk] = Field(max_length=256)
    architecture: Architecture = "amd64"
    boot_mode: FirmwareMode = "UEFI"
    """How it was started. An agent of an earlier release tells neither, and runs only on amd64 under UEFI."""
    inventory: Inventory | None = None
    abilities: list[Word] = Field(default_factory=list, max_length=32)
    """What it can do that the first agent of this protocol could not: LargeSectors, Mirror."""

    def repeats(self, earlier: "AgentReport | None") -> bool:
        """The inventory does not count: it grows as switches are heard, and no order rests on it."""
        return earlier is not None and self.model_copy(update={"inventory": earlier.inventory}) == earlier


class ImageObstacles(Model):
    """Why an image cannot be put to these uses. Each completes "The image ..."."""

    large_sectors: str | None = None
    mirror: str | None = None


class CachedImage(Model):
    url: str
    digest: str
    """Of the file as published: sha256:<hex> or sha512:<hex>."""
    size: int
    """Of the disk that it describes."""
    content: str
    """The digest of its blocks, which the agent checks."""
    partitions: list[str] = Field(default_factory=list)
    """The ids in its partition table."""
    table: Literal["GPT", "MBR"] = "GPT"
    boots_on: list[BootPlatform] = Field(default=["amd64/UEFI"])
    """An earlier release checked an image for that alone."""
    obstacles: ImageObstacles | None = None
    """Absent if the gateway is of an earlier release."""
    credentials_secret: SecretRef | None = None


class ImageRequest(Image):
    """Asks the gateway to cache an image."""

    namespace: str = ""
    machine_class: str | None = None
    """Set if it is asked for a class, and not for one install."""
    pinned: str | None = None
    architecture: Architecture | None = None
    """Which to take, where a registry has the image for several."""
    is_firmware: bool = False
    """It is no disk, and is kept as it is published."""


class ImageState(Model):
    """The gateway's answer when it is asked to cache an image: one of the two."""

    image: CachedImage | None = None
    problem: Problem | None = None
    published: str | None = None
    """With a pinned image: the digest that its checksum file gives now."""


class GatewayOffer(Model):
    """What a gateway can boot. One of an earlier release says nothing."""

    network_boot: bool = False
    architectures: list[str] = Field(default_factory=lambda: ["amd64"])


class TicketCall(Model):
    secret: str = Field(min_length=16, max_length=256)
    """Made up by the agent, which can so repeat a call whose answer was lost."""


class Order(Model):
    id: str
    action: OrderAction
    disk: str
    """Empty in an order that changes no disk."""
    expect: str
    """The fingerprint that the disk must still have."""
    install: str
    image: CachedImage | None = None
    others: dict[str, str] = Field(default_factory=dict)
    """More disks to erase, each with the fingerprint that it must still have."""
    halves: list[str] = Field(default_factory=list)
    """Those of `others` that are a mirror with `disk`. All that is done to it is done to them."""
    secure: bool = False
    whole: bool = False
    """All of each disk is to become unreadable, by the fastest way. With neither, only the signatures go."""
    verify: bool = False
    """Each disk is then to be looked at afresh, and must be blank."""
    seed_files: dict[str, str] = Field(default_factory=dict)
    """With a boot entry: new texts for these files of the first-boot partition. They hold no secret."""
    seconds: int | None = None
    """Of a burn-in's stress."""


class OrderResult(Model):
    order: Word
    error: str | None = Field(None, max_length=2000)
    erased: dict[Word, EraseMethod] = Field(default_factory=dict, max_length=256)
    blank: list[Word] = Field(default_factory=list, max_length=256)
    """The disks that were verified."""
    rewritten: list[Word] = Field(default_factory=list, max_length=16)
    """The order's seed files. An agent of an earlier release overlooks them."""
    faults: list[Annotated[str, Field(max_length=2000)]] = Field(default_factory=list, max_length=1024)
    untested: list[Word] = Field(default_factory=list, max_length=256)
    """What a burn-in found wrong, and the disks that ran no self-test."""
    inventory: Inventory | None = None


def _without_zone(address: IPvAnyAddress) -> IPvAnyAddress:
    if "%" in str(address):  # any text may follow it, of any length
        raise ValueError("must have no zone")
    return address


class CloudInit(Model):
    finished: bool
    errors: list[Word] = Field(default_factory=list, max_length=32)
    """Each names a module that failed, and quotes nothing of the user data."""


class FirstBoot(Model):
    """The call by which an installed system proves that it has booted."""

    boot_id: Word
    machine_id: Word = ""
    system_uuid: Word
    serials: Serials | None = None
    addresses: list[Annotated[IPvAnyAddress, AfterValidator(_without_zone)]] = Field(max_length=256)
    ssh_port: int = Field(22, ge=1, le=65535)
    ssh_host_keys: list[Annotated[str, Field(max_length=4096)]] = Field(max_length=16)
    cloud_init: CloudInit | None = None
    """Absent from the call of a system that an earlier release installed."""


class MirrorReport(Model):
    """What a system with a mirrored root sees of its arrays."""

    state: Literal["Whole", "Rebuilding", "Degraded"]
    working: list[Word] = Field(default_factory=list, max_length=8)
    """The disks that are in sync in every array, each by its serial number or else its name."""
