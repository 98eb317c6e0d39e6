"""The proof that a server's disks were erased. It is a Record of its own, so that it outlives the Host."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from temper.api.host import Hardware
from temper.state.operation import CertifiedDisk
from temper.state.record import Facts, Record


class CertificateFacts(Facts):
    """`id` is that of the erase, and `name` is made from it."""

    kind: Literal["Certificate"] = "Certificate"
    host: str
    hardware: Hardware | None = None
    asked_by: str | None = None
    asked_at: datetime | None = None
    erased_at: datetime
    secure: bool = False
    retirement: bool = False
    disks: list[CertifiedDisk] = Field(default_factory=list)


class CertificateRecord(Record):
    PREFIX = "certificate"
    spec: CertificateFacts
