"""What a Host shows of its BMC's word on the server's health. It decides nothing."""

import math

from temper.api.host import BmcEvent, BmcHealth, HealthLevel

MAX_EVENTS = 5


def health_of(level: HealthLevel | None, events: list[BmcEvent]) -> BmcHealth | None:
    """Newest first. Of an event that recurs only the latest is kept, so that it does not push out the others."""
    latest: dict[str, BmcEvent] = {}
    oldest_first = sorted(events, key=lambda event: event.time.timestamp() if event.time else -math.inf)
    for event in reversed(oldest_first):
        latest.setdefault(event.message, event)
    return BmcHealth(level=level, events=list(latest.values())[:MAX_EVENTS]) if level or latest else None


def has_changed(known: BmcHealth | None, level: HealthLevel | None) -> bool:
    """The level comes with every reading of the power. Only a change is worth the requests for the log."""
    return level != (known.level if known else None)
