"""The Record of a site, which holds the permits under its limits."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from temper.api.base import Fact
from temper.state.record import Facts, Record


class Permit(Fact):
    namespace: str
    host: str
    operation: str
    since: datetime


class SiteFacts(Facts):
    """Who has a permit under a site's limits."""

    kind: Literal["Site"] = "Site"
    installs: list[Permit] = Field(default_factory=list)
    power_ons: list[Permit] = Field(default_factory=list)
    next_installs: list[Permit] = Field(default_factory=list)
    next_power_ons: list[Permit] = Field(default_factory=list)
    """Machines in service that wait for a permit."""


class SiteRecord(Record):
    PREFIX = "site"
    spec: SiteFacts
