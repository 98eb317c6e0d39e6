"""Whether a site's gateway can give a Host its agent."""

from temper.api.host import Host
from temper.api.problems import Polling, Reason
from temper.api.reports import GatewayOffer
from temper.rules.hosts.bootability import architecture_of
from temper.state.record import HostFacts

TURN_ON_NETWORK_BOOT = "Start the site's gateway with --network-boot and --network-boot-address."


def require_network_boot(host: Host, offer: GatewayOffer) -> None:
    if not offer.network_boot:
        message = f"Host {host.name} boots from the network, which is off at the site {host.spec.site}."
        raise Polling(Reason.AGENT_UNAVAILABLE, message, TURN_ON_NETWORK_BOOT)


def require_agent(host: Host, facts: HostFacts, offer: GatewayOffer) -> None:
    """Before a power-on. An agent that has reported needs neither any more."""
    if facts.operation and facts.operation.agent:
        return
    if facts.boot_method == "Network":
        require_network_boot(host, offer)
    if (architecture := architecture_of(host, facts)) not in offer.architectures:
        raise Polling(
            Reason.AGENT_UNAVAILABLE,
            f"Host {host.name} is {architecture}, and the gateway of the site {host.spec.site} has no agent for that.",
            f"Run `temper ramdisk build --architecture {architecture}`, and give it that as --boot-iso-{architecture}.",
        )
