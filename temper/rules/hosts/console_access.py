"""Whether a person may be at a Host's console, and for how long."""

from temper.api.base import DELETE_FOR_MOVE
from temper.api.host import Host
from temper.state.record import HostFacts


def refusal(host: Host, facts: HostFacts) -> str | None:
    """A pause is none: it keeps Temper from restarting the server under the hands of whoever mends it."""
    if facts.is_retired:
        return f"Host {host.name} is retired, so Temper leaves its BMC alone."
    if DELETE_FOR_MOVE in host.metadata.annotations:
        return f"Host {host.name} is moving to another cluster."
    return None


def ending(first: Host, first_facts: HostFacts, host: Host | None, facts: HostFacts | None) -> str | None:
    """Why a session that began with `first` is over. The server's next user may be anybody, in any namespace."""
    if host is None or facts is None or (host.metadata.uid, facts.id) != (first.metadata.uid, first_facts.id):
        return f"Host {first.name} is gone."
    if (facts.claim and facts.claim.id) != (first_facts.claim and first_facts.claim.id):
        return f"A machine has taken or left Host {host.name}."
    if _way_to(host, facts) != _way_to(first, first_facts):
        return f"Host {host.name} has another BMC address, site or server now."
    return refusal(host, facts)


def _way_to(host: Host, facts: HostFacts) -> tuple[str | None, ...]:
    return host.spec.bmc.address, host.spec.site, facts.sought
