"""The commands that would help an object that waits, ready to be pasted."""

import re

from temper.api.base import PAUSED, Resource, Wait
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass
from temper.api.problems import ROUTINE, Reason
from temper.api.subnet import Subnet
from temper.commands.diagnose.situation import Situation, label

_OF_A_SPEC = (Reason.ROOT_DISK_UNCLEAR, Reason.BOOT_MAC_MISSING, Reason.WRONG_BOOT_MODE, Reason.WRONG_ARCHITECTURE)
_OF_A_BMC = {
    Reason.ADDRESS_DENIED,
    Reason.ADDRESS_INVALID,
    Reason.BMC_UNREACHABLE,
    Reason.BMC_UNTRUSTED,
    Reason.BMC_ERROR,
    Reason.BMC_UNSUPPORTED,
}
_OF_TEMPER = {Reason.NO_WORKER, Reason.TEMPORAL_UNREACHABLE, Reason.GATEWAY_UNREACHABLE, Reason.QUEUED}
# Matches no shell metacharacter, so that a command taken from a remedy is safe to paste.
_QUOTED = re.compile(r"`((?:temper|kubectl) [-\w ./=,]+)`", re.ASCII)


def commands_for(situation: Situation, resource: Resource, wait: Wait) -> list[str]:
    """First the commands that follow from the reason and the objects, then those that the remedy quotes."""
    found = [*_by_reason(situation, resource, wait), *_QUOTED.findall(wait.remedy or "")]
    if (host := situation.host_of(resource)) and " console" in (wait.remedy or ""):
        found.append(f"temper host console {host.name}")
    if not found and wait.reason not in ROUTINE:
        found = [f"kubectl describe {resource.KIND.name.lower()} {resource.name}"]
    return list(
        dict.fromkeys(command if " -n " in command else f"{command} -n {resource.namespace}" for command in found)
    )


def _by_reason(situation: Situation, resource: Resource, wait: Wait) -> list[str]:
    own, host = f"{resource.KIND.name.lower()} {resource.name}", situation.host_of(resource)
    if wait.reason in _OF_TEMPER:
        return ["temper doctor"]
    if wait.reason == Reason.INTERNAL_ERROR:
        return ["temper support-bundle"]
    if wait.reason == Reason.SPEC_UNREADABLE and resource.fault:
        return [f"kubectl edit {own}"]
    if wait.reason == Reason.PAUSED:
        return [f"temper resume {label(resource)}"] if PAUSED in resource.metadata.annotations else []
    if host and wait.reason == Reason.LOGIN_REFUSED:
        return [f"kubectl edit secret {host.spec.bmc.credentials_secret.name}"]
    if host and wait.reason in _OF_A_BMC:
        return [f"kubectl edit host {host.name}", f"temper doctor --host {host.name}"]
    if host and wait.reason == Reason.MAINTENANCE:
        return [f"kubectl edit host {host.name}"] * host.spec.maintenance
    if host and wait.reason in _OF_A_SPEC:
        return [f"kubectl edit host {host.name}"]
    match resource:
        case MetalMachine():
            return _for_a_machine(situation, resource, host, wait)
        case MachineClass() | Subnet() if wait.reason not in ROUTINE and not resource.deleting:
            return [f"kubectl edit {own}"]
    return []


def _for_a_machine(situation: Situation, machine: MetalMachine, host: Host | None, wait: Wait) -> list[str]:
    match wait.reason:
        case Reason.NO_HOST_FITS:
            return ["kubectl get hosts --show-labels", f"kubectl edit machineclass {machine.spec.machine_class}"]
        case Reason.SUBNET_FULL:
            named = set(re.split(r"[ ,]+", wait.message.rstrip(".")))
            full = (
                resource for resource in situation.resources if isinstance(resource, Subnet) and resource.name in named
            )
            return [f"kubectl edit subnet {subnet.name}" for subnet in full if subnet.namespace == machine.namespace]
        case Reason.DRAIN_BLOCKED:
            return [f"temper machine drain {machine.name} --dry-run"]
        case Reason.JOIN_TIMEOUT | Reason.TOO_MANY_BOOTS if host:
            return [f"temper doctor --host {host.name}"]
    return []
