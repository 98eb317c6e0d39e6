"""A server's architecture, which Redfish tells on each processor's own page."""

import contextlib

from sushy.exceptions import HTTPError

from temper.api.base import Json
from temper.api.fields import Architecture
from temper.drivers.bmc.redfish.errors import ODD_ANSWER, Misbehaved, Unsupported
from temper.drivers.bmc.redfish.line import Line

MAX_READ = 3
_NAMES: dict[str, Architecture] = {"x86-64": "amd64", "x86": "amd64", "ARM-A64": "arm64", "ARM": "arm64"}


def architecture(line: Line, system: Json) -> Architecture | None:
    """Two requests on most BMCs. No install depends on these pages, so a fault in them is no error."""
    with contextlib.suppress(HTTPError, Misbehaved, Unsupported, *ODD_ANSWER):
        # NVIDIA's Grace servers leave it out there, and give it as the summary's model.
        if str((system.get("ProcessorSummary") or {}).get("Model")).startswith(("ARMv8", "ARMv9")):
            return "arm64"
        listing = line.read_if_present((system.get("Processors") or {}).get("@odata.id"))
        paths = [str(member["@odata.id"]) for member in listing.get("Members") or []]
        paths.sort(key=lambda path: "cpu" not in path.lower())  # GPUs and FPGAs are listed too, and may come first
        for page in map(line.read_if_present, paths[:MAX_READ]):
            is_absent = (page.get("Status") or {}).get("State") == "Absent"
            if page and page.get("ProcessorType") in (None, "CPU") and not is_absent:
                return _NAMES.get(page.get("InstructionSet", "")) or _NAMES.get(page.get("ProcessorArchitecture", ""))
    return None
