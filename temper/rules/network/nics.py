"""Whether a server has the NICs that its machine is to use."""

from temper.api.base import Json
from temper.api.host import Host
from temper.api.machine_class import MachineClassSpec
from temper.api.problems import Held, Reason
from temper.api.reports import AgentReport
from temper.rules.network.new_board import macs_of
from temper.state.install import InstallState
from temper.state.record import HostFacts


def macs_were_corrected(host: Host, facts: HostFacts, network: Json | None) -> bool:
    """The machine's network has a MAC that the Host no longer has, and there is still time to make it anew."""
    listed = {mac.lower() for mac in (host.spec.boot_mac, *(nic.mac for nic in host.spec.nics.values())) if mac}
    unwritten = facts.install is not None and facts.install.state == InstallState.WRITING
    unordered = facts.operation is not None and facts.operation.order is None
    return unwritten and unordered and not set(macs_of(network).values()) <= listed


def require_nics(host: Host, class_snapshot: MachineClassSpec, network: Json | None, report: AgentReport) -> None:
    """Holds the Host if a NIC in use is missing. A bond comes up without a member, so nothing else would notice."""
    in_meta_data = {datum.mac.nic for datum in class_snapshot.meta_data if datum.mac}
    present = {mac.lower() for mac in report.macs}
    missing = [
        f"{nic.mac} (spec.nics.{name})"
        for name, nic in host.spec.nics.items()
        if (name in in_meta_data or nic.mac.lower() in macs_of(network).values()) and nic.mac.lower() not in present
    ]
    if missing:
        message = f"The server has no interface {' or '.join(missing)}; it has {', '.join(report.macs) or 'none'}."
        raise Held(Reason.INTERFACE_MISSING, message, "Correct spec.nics.")
