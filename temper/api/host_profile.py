"""HostProfile: what a model of server must contain, and how it is set."""

from pydantic import Field, field_validator

from temper.api.base import Json, Kind, Model, Resource, Status, keyed_by
from temper.api.fields import Checksum, FreeForm, Quantity, SecretRef, Selector, Speed, Url
from temper.api.part_rules import NicRules, RootDiskRule
from temper.api.raid import Raid

MAX_ATTRIBUTES = 2000


class ExpectedDisks(Model):
    """Some of the server's local disks."""

    count: int = Field(1, ge=1, le=256)
    """At least this many match all that is given."""
    min_size: Quantity | None = None
    """Each has at least this size."""
    rotational: bool | None = None
    """True for spinning disks, and false for solid-state ones."""


class ExpectedNics(Model):
    """Some of the server's network interfaces."""

    count: int = Field(1, ge=1, le=64)
    """At least this many match all that is given."""
    min_speed: Speed | None = None
    """Each has a link of at least this speed."""


class Expectation(Model):
    """The least that a server must contain. A Host that is known to fall short is not claimed."""

    cpus: int | None = Field(None, ge=1)
    """Compared with the Host's status.hardware.cpus."""
    memory: Quantity | None = None
    """Compared with the Host's status.hardware.memory."""
    disks: list[ExpectedDisks] = Field(default_factory=list, max_length=16)
    """No disk counts for two entries."""
    nics: list[ExpectedNics] = Field(default_factory=list, max_length=16)
    """No interface counts for two entries."""


class Bios(Model):
    """The settings that matter. Any other is left as it is."""

    attributes: FreeForm = Field(default_factory=dict)
    """By the vendor's names, as the BMC's Bios page has them. Each is a text, a number or a boolean."""
    secure_boot: bool | None = None
    """Left out: either will do."""

    @field_validator("attributes")
    @classmethod
    def _are_plain(cls, attributes: Json) -> Json:
        if len(attributes) > MAX_ATTRIBUTES:
            raise ValueError(f"has more than {MAX_ATTRIBUTES} entries")
        for name, value in attributes.items():
            if not isinstance(value, str | int | float):
                raise ValueError(f"{name[:64]} must be a text, a number or a boolean")
        return attributes


class Firmware(Model):
    """The version that one component is to have. A newer one differs too."""

    component: str = Field(min_length=1, max_length=128)
    """As status.hardware.firmware names it."""
    version: str = Field(min_length=1, max_length=128)
    """As status.hardware.firmware shows it once this file is in effect."""
    url: Url
    """Where each site's gateway fetches the vendor's file."""
    checksum: Checksum
    """sha256:<hex>, sha512:<hex>, or the URL of a SHA256SUMS or SHA512SUMS file."""
    credentials_secret: SecretRef | None = None
    """Keys: username and password, as for an image."""
    model: str | None = Field(None, max_length=256)
    """The status.hardware.model that the file is for. No other server is sent it."""


class HostProfileSpec(Model):
    host_selector: Selector = Field(default_factory=Selector)
    """The Hosts that it is for. Left out: every Host. One that two profiles select has neither, and is not claimed."""
    expect: Expectation = Field(default_factory=Expectation)
    root_disk: RootDiskRule | None = None
    nics: NicRules | None = None
    """Names for NICs, by speed, switch or port. For each name a Host's own entry counts first, then its profile's."""
    bios: Bios = Field(default_factory=Bios)
    firmware: list[Firmware] = Field(default_factory=list, max_length=32, json_schema_extra=keyed_by("component"))
    """At most one for each component."""
    raid: Raid | None = None


class HostProfileStatus(Status):
    hosts: int | None = None
    """How many it selects."""
    matching: int | None = None
    """Those that are known to match it."""
    differing: int | None = None
    """Those that are known not to. Of the rest, too little is known."""


class HostProfile(Resource):
    """What a model of server must contain, and how it is set. Editing one changes no server."""

    KIND = Kind("HostProfile", "hostprofiles")

    spec: HostProfileSpec
    status: HostProfileStatus | None = None
