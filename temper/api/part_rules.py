"""How a class or a profile chooses a server's root disk and NICs, so that no Host need name them."""

from typing import Annotated, Literal

from pydantic import Field

from temper.api.base import Model, keyed_by
from temper.api.fields import InterfaceName, Quantity, Speed

Text = Annotated[str, Field(min_length=1, max_length=256)]


class RootDiskRule(Model):
    """Which local disk to install on, for a Host with no rootDisk. A profile's comes before a class's."""

    model: Text | None = None
    """As lsblk prints it."""
    vendor: Text | None = None
    """As lsblk prints it."""
    min_size: Quantity | None = None
    """It has at least this size."""
    rotational: bool | None = None
    """True for a spinning disk, and false for a solid-state one."""
    pick: Literal["Smallest", "Largest"] | None = None
    """Of those that match all else. Of equal ones it takes a blank one. Left out: exactly one must match."""


class NicRule(Model):
    """A name for a NIC, on each Host whose own `nics` lack that name."""

    name: InterfaceName
    """For a class's interfaces, networks and meta data to use."""
    min_speed: Speed | None = None
    """Its link has at least this speed."""
    max_speed: Speed | None = None
    """Its link has at most this speed."""
    switch: Text | None = None
    """The name of the switch that it is cabled to, by LLDP. * stands for any text, and ? for one character."""
    port: Text | None = None
    """That switch's port, written likewise."""


NicRules = Annotated[list[NicRule], Field(max_length=16, json_schema_extra=keyed_by("name"))]
