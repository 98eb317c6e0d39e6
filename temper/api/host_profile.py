"""HostProfile: what a model of server must contain, and how it is set."""

from pydantic import Field

from temper.api.base import Kind, Model, Resource, Status
from temper.api.fields import Quantity, Selector, Speed
from temper.api.part_rules import NicRules, RootDiskRule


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


class HostProfileSpec(Model):
    host_selector: Selector = Field(default_factory=Selector)
    """The Hosts that it is for. Left out: every Host. One that two profiles select has neither, and is not claimed."""
    expect: Expectation = Field(default_factory=Expectation)
    root_disk: RootDiskRule | None = None
    nics: NicRules | None = None
    """Names for NICs, by speed, switch or port. For each name a Host's own entry counts first, then its profile's."""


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
