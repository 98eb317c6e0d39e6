"""Which commit a service from Git stands at, and what follows when its repository cannot be read."""

from collections.abc import Collection, Mapping

from temper.api.node_service import NodeServiceSpec
from temper.api.problems import Problem
from temper.rules.fleet.installed import body_of, readings_of
from temper.state.fleet_record import Fingerprint
from temper.state.service_record import Checkout, Reading, ServiceFacts


def current(service: NodeServiceSpec, facts: ServiceFacts | None) -> Checkout | None:
    """The last good one of this URL, ref and path. It stands while the repository cannot be read."""
    checkout = facts.checkout if facts else None
    return checkout if checkout and checkout.body == body_of(service) else None


def last_seen(service: NodeServiceSpec, facts: ServiceFacts | None, site: str) -> str | None:
    reading = (readings_of(service, facts) or {}).get(site)
    return reading.commit if reading else None


def is_news(service: NodeServiceSpec, facts: ServiceFacts | None, site: str, commit: str) -> bool:
    """A site whose mirror lags sees what it saw before, and so does not take the others back to that."""
    if (checkout := current(service, facts)) is None:
        return True
    is_seen = any(reading.commit == checkout.commit for reading in (readings_of(service, facts) or {}).values())
    return commit != checkout.commit and not (is_seen and commit == last_seen(service, facts, site))


def note_checkout(
    facts: ServiceFacts, service: NodeServiceSpec, before: Checkout | None, made: Checkout | None
) -> None:
    """Changes `facts`. `before` is what they had when the reading began: a slow site replaces no other's newer one."""
    if service.git is None:
        facts.checkout = None
    elif made and facts.checkout == before:
        facts.checkout = made


def faults(name: str, readings: Mapping[str, Reading] | None) -> list[Problem]:
    """Each cause once, with the sites that have it unless all do."""
    found = {site: reading.fault for site, reading in sorted((readings or {}).items()) if reading.fault}
    problems = []
    for fault in {fault.message: fault for fault in found.values()}.values():
        sites = [site for site, own in found.items() if own.message == fault.message]
        where = "" if len(sites) == len(readings or {}) else f", at the site {', '.join(sites)}"
        message = f"NodeService {name}{where}: {fault.message}"
        problems.append(Problem(reason=fault.reason, message=message, remedy=fault.remedy))
    return problems


def doubts(fingerprint: Fingerprint) -> list[str]:
    return [
        f"There may be a newer commit. {fault.message}"
        for service in fingerprint.services
        for fault in faults(service.name, service.installed)
    ]


def why_stale(fingerprint: Fingerprint, sites: Collection[str]) -> Problem | None:
    """A new rollout must not pass off the last known commit as the one that the ref names."""
    for service in fingerprint.services:
        readings = {site: reading for site, reading in (service.installed or {}).items() if site in sites}
        if found := faults(service.name, readings):
            return found[0]
    return None
