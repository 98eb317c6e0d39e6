"""Takes out of a BMC's pages all that tells whose server it is.

Vendors put serial numbers and addresses under names of their own, so a value stays only if it is known to be harmless.
"""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from temper.api.base import Json
from temper.rules.hosts.identity import server_uuid

REFUSED = "@Temper.Refused"
"""In place of a page, the HTTP status with which the BMC refused it."""
_KEPT = re.compile(
    rf"{REFUSED}|@odata\.type|DataType|Id|RedfishVersion|MessageId"
    r"|Vendor|Manufacturer|Model|FirmwareVersion|BiosVersion|ManagerType|SystemType|PowerState"
    r"|BootSourceOverride(Target|Enabled|Mode)|MediaTypes|ConnectedVia|Transfer(Method|ProtocolType)|RMediaStatus"
    r"|ProcessorType|ProcessorArchitecture|InstructionSet"
    r"|State|Health|Count|LogicalProcessorCount|TotalSystemMemoryGiB|Members@odata\.count"
)
_CHOICES = re.compile(
    r"AllowableValues"
    r"|(ResetType|BootSourceOverride(Target|Enabled|Mode)|Transfer(Method|ProtocolType))@Redfish\.AllowableValues"
)
"""Other lists of choices name what the server has: iLO's UEFI targets hold addresses, URLs and disks' ids."""
_LINKS = ("@odata.id", "target", "@Redfish.ActionInfo")
_TELLING = re.compile(r"serial(num|no)|sku|servicetag|assettag|uuid|guid|mac_?addr|hostname|fqdn|nodeid", re.IGNORECASE)
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_MAC = r"(?<![0-9a-f])[0-9a-f]{2}(?:[-:]?[0-9a-f]{2}){5}(?![0-9a-f])"
_SERIAL_AS_ID = re.compile(r"/(?:Systems|Managers|Chassis)/((?=[^/]*\d{3})[-A-Z0-9]{7,})(?![^/])")
"""Cisco and Intel name a system for its serial number."""
SHORTEST = 5
"""Shorter values, such as NA, are placeholders, and would match unrelated text."""


def anonymous(pages: dict[str, Json]) -> dict[str, Json]:
    telling = {*_telling_values(pages), *(serial for path in pages for serial in _SERIAL_AS_ID.findall(path))}
    scrubber = _Scrubber(telling)
    return {scrubber.text(path): scrubber.value(page) for path, page in pages.items()}


def _telling_values(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _telling_values(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _telling_values(item, name)
    # A serial number has a digit. Without one it is a vendor's filler, such as "Default string".
    elif _TELLING.search(name) and re.search(r"\d", text := str(value).strip()) and len(text) >= SHORTEST:
        yield text


class _Scrubber:
    def __init__(self, telling: set[str]) -> None:
        patterns = [_UUID, *map(re.escape, sorted(telling, key=len, reverse=True)), _MAC]
        self._telling = re.compile("|".join(patterns), re.IGNORECASE)
        self._numbers: dict[str, int] = {}

    def text(self, text: str) -> str:
        """Each value gets a stand-in of its own, so that links still lead to their pages."""
        return self._telling.sub(lambda found: f"hidden{self._number(found[0])}", text)

    def value(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            kept = {"Name": str(value["Name"])} if name == "Parameters" and "Name" in value else {}  # of an action
            return {self.text(key): self.value(item, key) for key, item in value.items()} | kept
        if isinstance(value, list):
            return [self.value(item, name) for item in value]
        if value is None or isinstance(value, bool):
            return value
        if not isinstance(value, str):
            return value if _KEPT.fullmatch(name) else 0
        if name in _LINKS:
            return self.text(urlsplit(value).path)
        if name == "UUID":  # a placeholder stays, since Temper refuses the server for it
            return f"11111111-2222-4333-8444-{self._number(value):012}" if server_uuid(value) else self._filler(value)
        if name == "MACAddress" and value:
            return f"00:00:5e:00:53:{self._number(value) % 256:02x}"
        is_kept = _KEPT.fullmatch(name) or (_CHOICES.fullmatch(name) and value.isalnum())
        return self.text(value) if is_kept else ""

    def _filler(self, uuid: str) -> str:
        return uuid if re.fullmatch(_UUID, uuid, re.IGNORECASE) else ""

    def _number(self, value: str) -> int:
        return self._numbers.setdefault(value.lower(), len(self._numbers) + 1)
