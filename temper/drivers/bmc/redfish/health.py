"""The BMC's word on the server's health, and the critical events in its hardware log."""

import contextlib
from datetime import UTC, datetime

from temper.api.base import Json
from temper.api.host import BmcEvent, HealthLevel
from temper.drivers.bmc.redfish.extras import Extras, if_told, text
from temper.drivers.bmc.redfish.system import System

HARDWARE_LOGS = ("iml", "sel", "platformlog", "eventlog", "log1", "log")
"""By their ids, the best first. The others hold logins, POST codes and the BMC's own journal."""
MAX_LOGS = 2
MAX_PAGES = 10
_WORST_FIRST: tuple[HealthLevel, ...] = ("Critical", "Warning", "OK")


def level(system: Json) -> HealthLevel | None:
    status = system.get("Status")
    told = [status.get(name) for name in ("Health", "HealthRollup")] if isinstance(status, dict) else []
    return next((word for word in _WORST_FIRST if word in told), None)


def critical_events(extras: Extras, system: System) -> list[BmcEvent]:
    """Dell keeps the log with the manager, and HPE with the system."""
    logs = if_told(lambda: _logs(extras, [system.json])) or if_told(lambda: _logs(extras, system.managers))
    return if_told(lambda: [event for log in logs or [] for event in _events(extras, log)]) or []


def _logs(extras: Extras, owners: list[Json]) -> list[Json]:
    links = [link for owner in owners for link in extras.page(owner.get("LogServices")).get("Members") or []]
    by_id = {link["@odata.id"].rstrip("/").rpartition("/")[2].lower(): link for link in links}
    return [by_id[name] for name in HARDWARE_LOGS if name in by_id][:MAX_LOGS]


def _events(extras: Extras, log: Json) -> list[BmcEvent]:
    """Some logs begin with their newest entry and some with their oldest, so all pages are read."""
    link = extras.page(log).get("Entries")
    entries: list[Json] = []
    for _ in range(MAX_PAGES):
        page = extras.page(link)
        entries += page.get("Members") or []
        link = {"@odata.id": page.get("Members@odata.nextLink")}
    return [
        BmcEvent(time=_time(entry.get("Created")), message=message)
        for entry in entries
        if entry.get("Severity") == "Critical" and (message := text(entry.get("Message")))
    ]


def _time(written: object) -> datetime | None:
    with contextlib.suppress(ValueError, OverflowError):  # iLO writes all zeros before its clock is set
        time = datetime.fromisoformat(str(written))
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    return None
