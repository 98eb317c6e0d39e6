"""Whether an image can boot on a server."""

from temper.api.fields import Architecture
from temper.api.host import Host
from temper.state.record import HostFacts


def architecture_of(host: Host, facts: HostFacts | None) -> Architecture:
    """The spec's word comes first, so that a person can correct a BMC. A server of which nobody tells is amd64."""
    found = facts.hardware.architecture if facts and facts.hardware else None
    return host.spec.architecture or found or "amd64"
