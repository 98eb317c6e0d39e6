"""A machine's network on a new board. Only its MACs change, and they come from the Host's spec."""

import re
from collections import Counter

from temper.api.base import Json
from temper.api.host import Host
from temper.api.problems import Failed, Held, Problem, Reason, Waiting
from temper.api.reports import AgentReport, Order, OrderResult
from temper.rules.hosts.identity import lifting_commands, namespace_flag
from temper.rules.network.devices import BOOT
from temper.state.install import Install, System
from temper.state.operation import BootSource, Operation
from temper.state.record import HostFacts, MachineFacts

BOOT_MAC = "spec.bootMAC"
BY_HAND = "correct the MACs in the system's network configuration, at its console"


def macs_of(network: Json | None) -> dict[str, str]:
    return {name: nic["match"]["macaddress"] for name, nic in (network or {}).get("ethernets", {}).items()}


def _given(host: Host) -> dict[str, str]:
    named = {f"spec.nics.{name}": nic.mac for name, nic in host.spec.nics.items()}
    return {field: mac.lower() for field, mac in ({BOOT_MAC: host.spec.boot_mac} | named).items() if mac}


def fields_of(host: Host, network: Json | None) -> dict[str, str]:
    """The field of the Host that each interface's MAC is from. Where none has it, the interface's name must tell."""
    given, fields = _given(host), {}
    for name, mac in macs_of(network).items():
        own = f"spec.nics.{name}"
        if own not in given and re.fullmatch(f"{BOOT}|[0-9a-f]{{12}}", name):
            own = BOOT_MAC
        fields[name] = own if own in given else next((field for field in given if given[field] == mac), own)
    return fields


def _fields(host: Host, machine: MachineFacts) -> dict[str, str]:
    """A Record of an earlier release has none."""
    return fields_of(host, machine.network) | machine.mac_fields


def remade(host: Host, facts: HostFacts, machine: MachineFacts) -> Json | None:
    """The machine's network with the MACs that the Host has now. Waits while one is known to be wrong."""
    given, fields, before = _given(host), _fields(host, machine), macs_of(machine.network)
    if not (machine.network and before):
        return machine.network
    listed = {mac.lower() for mac in (facts.hardware.macs if facts.hardware else [])}
    # A NIC that is still there stays in use: an edit of its field was meant for the next install.
    # An interface whose field has gone keeps its MAC, as long as the Host lists that.
    wanted = {name: mac if mac in listed else given.get(fields[name], mac) for name, mac in before.items()}
    # A BMC may list only the board's own NICs, so its silence counts only for one that it used to list.
    gone = {mac.lower() for mac in (facts.install.former_macs if facts.install and listed else [])} - listed
    wrong = [name for name, mac in wanted.items() if mac not in listed and gone & {mac, before[name]}]
    if wrong:
        has = f"its BMC lists {', '.join(sorted(listed))}"
        lack = _lacks(host, {fields[name]: wanted[name] for name in wrong}, has)
        again = f"If the BMC's list is incomplete, run `temper host replace {host.name}{namespace_flag(host)}` again."
        raise Waiting(lack.reason, lack.message, f"{lack.remedy} {again}")
    if unknown := [name for name, mac in wanted.items() if mac not in {*given.values(), *listed}]:
        message = f"Host {host.name} does not say which MAC takes the place of {before[unknown[0]]}."
        raise Waiting(Reason.INTERFACE_MISSING, message, f"Add {fields[unknown[0]]} to it.")
    uses = Counter(wanted.values())
    if shared := [fields[name] for name, mac in wanted.items() if uses[mac] > 1]:
        message = f"{' and '.join(shared)} of Host {host.name} are different interfaces, and share a MAC."
        raise Waiting(Reason.INTERFACE_MISSING, message, "Correct them.")
    nics = {name: nic | {"match": {"macaddress": wanted[name]}} for name, nic in machine.network["ethernets"].items()}
    return machine.network | {"ethernets": nics}


def must_restart_agent(operation: Operation) -> bool:
    """For other MACs, since it reads its network only as it starts. An edit is no ask for a boot, but a retry is."""
    boot = operation.boot
    if boot is None or boot.source != BootSource.AGENT or operation.agent:
        return False
    if boot.number > 0:  # a retry counts the boots afresh
        message = "The agent was started with the Host's earlier MACs."
        raise Failed(Reason.INTERFACE_MISSING, message, "It must be started again.")
    return True


def require_macs(host: Host, machine: MachineFacts, report: AgentReport) -> None:
    """The agent sees every NIC, also those that the BMC does not list."""
    fields, present = _fields(host, machine), {mac.lower() for mac in report.macs}
    if wrong := {fields[name]: mac for name, mac in macs_of(machine.network).items() if mac not in present}:
        raise Held.of(_lacks(host, wrong, f"it has {', '.join(report.macs) or 'none'}"))


def _lacks(host: Host, wrong: dict[str, str], has: str) -> Problem:
    missing = " or ".join(f"{mac} ({field})" for field, mac in wrong.items())
    return Problem(
        reason=Reason.INTERFACE_MISSING,
        message=f"The server has no interface {missing}; {has}.",
        remedy=f"Correct {' and '.join(wrong)} of Host {host.name}.",
    )


def require_stamped(host: Host, install: Install) -> None:
    """The agent could do nothing for an adopted system, and may not even get on its network."""
    if install.adopted:
        message = "The system was adopted, so it has no stamp to know it by, and Temper cannot give it new MACs."
        remedy = f"{lifting_commands(host)} If you keep it and its MACs have changed, {BY_HAND}."
        raise Held(Reason.UNKNOWN_DISK_CONTENT, message, remedy)


def require_rewritten(order: Order, result: OrderResult, system: System = System.CLOUD_INIT) -> None:
    if result.error is None and not result.rewritten and system != System.IGNITION:  # which reads no seed again
        message = f"The new MACs are not on {order.disk}, since the boot ISO or the gateway is of an earlier release."
        raise Failed(Reason.WRITE_FAILED, message, "Upgrade both, and power the server off at its BMC before a retry.")


def silent_agent(host: Host, machine: MachineFacts, problem: Problem) -> Problem:
    fields = _fields(host, machine)
    used = ", ".join(f"{mac} ({fields[name]})" for name, mac in macs_of(machine.network).items())
    hint = f"It looks for {used}. Correct the Host if the new board has other MACs."
    return problem.model_copy(update={"remedy": f"{problem.remedy} {hint}"}) if used else problem


def silent_system(problem: Problem) -> Problem:
    hint = f"A system takes new MACs only if it reads its seed at each boot, unlike Ignition. If not, {BY_HAND}."
    return problem.model_copy(update={"remedy": f"{problem.remedy or ''} {hint}".strip()})
