"""How many of a site's servers may install at once, and how many may be powering on."""

from datetime import datetime, timedelta

from temper.api.problems import Problem, Reason
from temper.state.record import HostFacts
from temper.state.site_record import Permit, SiteFacts

POWER_ON_LASTS = timedelta(seconds=10)
TIME_TO_BEGIN = timedelta(seconds=60)
PLACE_LASTS = timedelta(seconds=90)
"""Longer than the longest pause between two askings."""


def is_installing(permit: Permit, host: HostFacts | None, moment: datetime) -> bool:
    """A permit is never given back, so none can be leaked. It lasts as long as its operation is under way.

    One that cannot begin, as with a dead BMC or a profile that does not fit, loses it.
    """
    if not (host and host.under_way and host.operation and host.operation.id == permit.operation):
        return False
    awaits_changes = host.operation.setup is not None and host.operation.setup.changes is None
    return not (host.awaits_install or awaits_changes) or _is_recent(permit, moment, TIME_TO_BEGIN)


def admit_install(
    site: SiteFacts, permit: Permit, limit: int, over: list[Permit], *, in_service: bool
) -> Problem | None:
    """Like the next, it changes `site`, and returns why the asker must wait, if it must."""
    site.installs = [other for other in site.installs if other not in over]
    if any(other.operation == permit.operation for other in site.installs):
        return None
    if _has_room(site.installs, site.next_installs, permit, limit, in_service):
        site.installs.append(permit)
        return None
    message = f"The site {site.name} has as many installs under way or due as its limit allows ({limit})."
    if site.installs:
        oldest = site.installs[0]
        where = f"on Host {oldest.host}" if oldest.namespace == permit.namespace else "in another namespace"
        message += f" The oldest is {where}."
    remedy = "It starts when one ends. The limit is the workers' --max-installs."
    return Problem(reason=Reason.SITE_BUSY, message=message, remedy=remedy)


def admit_power_on(site: SiteFacts, permit: Permit, limit: int, *, in_service: bool) -> Problem | None:
    site.power_ons = [
        other for other in _others(site.power_ons, permit) if _is_recent(other, permit.since, POWER_ON_LASTS)
    ]
    if _has_room(site.power_ons, site.next_power_ons, permit, limit, in_service):
        site.power_ons.append(permit)
        return None
    message = f"The site {site.name} has as many servers powering on or due as its limit allows ({limit})."
    remedy = "Its permit comes by itself. The limit is the workers' --max-power-ons."
    return Problem(reason=Reason.SITE_BUSY, message=message, remedy=remedy)


def renew_power_on(site: SiteFacts, permit: Permit) -> None:
    """Never refused: BMCs that need longer than a permit to get ready would take it from each other for ever."""
    site.power_ons = [*_others(site.power_ons, permit), permit]


def _has_room(holders: list[Permit], places: list[Permit], permit: Permit, limit: int, in_service: bool) -> bool:
    """A machine in service that must wait keeps one of the `places`, and first installs leave a permit for each."""
    places[:] = [other for other in _others(places, permit) if _is_recent(other, permit.since, PLACE_LASTS)]
    has_room = len(holders) + (0 if in_service else len(places)) < limit
    if in_service and not has_room and len(places) < limit:
        places.append(permit)
    return has_room


def _others(permits: list[Permit], own: Permit) -> list[Permit]:
    return [other for other in permits if other.operation != own.operation]


def _is_recent(permit: Permit, moment: datetime, span: timedelta) -> bool:
    return abs(moment - permit.since) <= span
