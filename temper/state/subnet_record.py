"""The Record of a Subnet."""

from datetime import datetime
from typing import Literal

from temper.state.record import Facts, Record


class SubnetFacts(Facts):
    kind: Literal["Subnet"] = "Subnet"
    cidr: str | None = None
    since: datetime | None = None
    """When it got that CIDR."""


class SubnetRecord(Record):
    PREFIX = "subnet"
    spec: SubnetFacts
