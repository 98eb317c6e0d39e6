"""Where a machine stands, and what that calls for."""

from datetime import datetime
from typing import Literal

from temper.api.base import Resource
from temper.api.host import Host, Power
from temper.api.machine import Address, MetalMachine, Phase
from temper.api.machine_class import MachineClassSpec
from temper.api.node_set import NodeSet
from temper.api.problems import Problem, Reason, unreadable_spec
from temper.api.reports import CachedImage
from temper.rules import trail
from temper.rules.hosts.booting import is_ours, needs_agent
from temper.rules.hosts.identity import holds_claim, lifting_commands, namespace_flag
from temper.rules.hosts.registration import new_request, released
from temper.rules.machines.cloud_init import errors_of, is_last_call
from temper.rules.operations.on_hosts import is_void
from temper.state.hold import Hold
from temper.state.install import Install, InstallState
from temper.state.record import HostFacts, MachineFacts
from temper.state.traits import OperationType


def phase_of(machine: MetalMachine, facts: MachineFacts, host: HostFacts | None) -> Phase:
    host = host if holds_claim(facts, host) else None
    operation = host.operation if host else None
    draining = operation is not None and operation.drain is not None and operation.drain.end is None
    if machine.deleting:
        return Phase.DRAINING if draining else Phase.DEPROVISIONING
    if machine.spec.pre_provisioned:
        return Phase.RUNNING
    if host is None or host.claim is None:
        return Phase.UNKNOWN if facts.bound else Phase.PENDING
    if operation is None:
        sickness = host.claim.sickness
        return Phase.RUNNING if sickness is None else Phase.FAILED if sickness.failed else Phase.UNKNOWN
    if operation.traits.deletes_machine:
        return Phase.UNKNOWN  # it lost its finalizer in mid-deletion, and was applied again
    if operation.grace:
        return Phase.REMOVED if operation.parked else Phase.DRAINING
    if operation.failure or (operation.traits.treats_failure and not draining):
        return Phase.FAILED
    if operation.traits.disrupts and not operation.committed:
        return Phase.DRAINING
    if not operation.installs:
        is_off = operation.parked or (operation.traits.parks and not operation.boot)
        return Phase.UNKNOWN if is_off else Phase.JOINING
    installed = not host.awaits_install and host.install and host.install.state == InstallState.INSTALLED
    return Phase.JOINING if installed else Phase.PROVISIONING


def came_up_late(host: HostFacts, *, node_ready: bool) -> bool:
    """Whether the server of a Failed machine has since done what was waited for."""
    install, operation = host.install, host.operation
    if install is None or operation is None:
        return False
    if operation.failure and operation.failure.problem.reason != Reason.JOIN_TIMEOUT:
        return False
    # After a board swap too, when its first boot and its Node are still those of the old board.
    if needs_agent(install, operation):
        if operation.order is None:
            return operation.agent is not None
        return operation.result is not None and operation.result.error is None
    has_told_all = is_last_call(install.first_boot) or install.adopted or install.proved_by_node
    return bool(errors_of(install)) or (node_ready and has_told_all)


def next_operation(
    machine: MetalMachine, facts: MachineFacts, host: HostFacts | None, *, offered: bool
) -> OperationType | None:
    """`offered`: a person has asked for some server to be adopted as this machine."""
    if machine.deleting:
        return "Deprovision"
    if machine.spec.pre_provisioned:
        return None
    if host is None or not holds_claim(facts, host):
        return "Provision" if offered or not facts.bound else None
    operation = host.operation
    if operation is None or operation.traits.deletes_machine or operation.parked or host.hold:
        return None
    return operation.type if offered or not operation.failure else None


def abandonment(machine: MetalMachine) -> Literal["Abandon", "ConfirmOff"] | None:
    match machine.request.action if machine.request else None:
        case "Abandon":
            return "Abandon"
        case "ConfirmOff":
            return "ConfirmOff"
    return None


def abandoned(machine: MetalMachine, host: Host, why: str) -> Problem:
    confirm = f"temper host confirm-off {host.name}{namespace_flag(host)}"
    return Problem(
        reason=Reason.ABANDONED,
        message=f"Machine {machine.name} was deleted {why}, so the server was not erased, and may be running.",
        remedy=f"Once it is off, `{confirm}` releases any Node and addresses that are left. {lifting_commands(host)}",
    )


def abandon(host: HostFacts, word: Literal["Abandon", "ConfirmOff"], why: Problem, now: datetime) -> None:
    """A server that this machine never started has nothing to abandon."""
    operation = host.operation
    assert operation
    if operation.abandoned != word and (is_ours(host) or operation.media):
        host.epoch += 1
        host.hold, operation.abandoned = host.hold or Hold(problem=why, since=now), word
        if word == "ConfirmOff":
            host.power, operation.fenced = Power.OFF, True


def with_remains(host: HostFacts, machine: MachineFacts) -> HostFacts:
    left = machine.model_copy(update={"note": None, "handled": None, "network": None, "trail": []})
    return host.model_copy(update={"remains": [*(earlier for earlier in host.remains if earlier.id != left.id), left]})


def awaits_rollout(failure: Problem, node_set: NodeSet) -> Problem:
    remedy = f"It takes no workloads until `temper rollout start {node_set.name}{namespace_flag(node_set)}` succeeds."
    return failure.model_copy(update={"remedy": remedy})


def pause_of(resource: Resource) -> Problem:
    if resource.fault:
        return unreadable_spec(resource.fault)
    message = f"{resource.KIND.name} {resource.name} is paused."
    return Problem(reason=Reason.PAUSED, message=message, remedy="Remove its annotation temper.metal/paused.")


def restraint(machine: MetalMachine, host: Host, *, destructive: bool) -> Problem | None:
    """The annotation, if any, that forbids going on."""
    for resource in (machine, host):
        if resource.paused:
            return pause_of(resource)
        if destructive and resource.protected:
            label = f"{resource.KIND.name} {resource.name}"
            remedy = "Remove its annotation temper.metal/protect to allow the install."
            return Problem(reason=Reason.PROTECTED, message=f"{label} is protected.", remedy=remedy)
    return None


def may_hand_over(machine: MetalMachine | None, host: Host | None, facts: HostFacts) -> bool:
    """Whether an order that was decided a while ago may still go to the agent."""
    if host is None or facts.operation is None or facts.hold or facts.adoption:
        return False
    if facts.own_operation:
        forbidden = host.protected and facts.own_operation.destroys_data
        return not (host.paused or forbidden or new_request(host, facts) or is_void(host, facts))
    if machine is None:
        return False
    destructive = facts.operation.installs or machine.deleting
    wanted = machine.deleting == facts.operation.traits.deletes_machine
    return wanted and not new_request(host, facts) and restraint(machine, host, destructive=destructive) is None


def next_install(before: Install | None, id_: str, image: CachedImage, now: datetime) -> Install:
    """Until its write begins, the disk holds what was there before, and a deletion must still erase that."""
    install = Install(id=id_, state=InstallState.WRITING, since=now, image=image)
    if before is None or not before.on_disk:
        return install
    written = before.state != InstallState.WRITING
    install.earlier = [before.id] if written else [before.id, *before.earlier]
    install.over_adopted = before.adopted or (before.over_adopted and not written)
    install.disk, install.halves = before.disk, dict.fromkeys(before.halves, "") if written else before.halves
    install.former_system = (before.first_boot and before.first_boot.machine_id) or before.former_system
    if not written:
        install.replaces, install.sanitizing = before.replaces, before.sanitizing
    return install


def addresses_of(machine: MachineFacts, host: HostFacts | None) -> list[Address]:
    """An install that has not ended adds those that its system has reported."""
    if not (host and host.operation and host.operation.installs and host.install and host.install.first_boot):
        return machine.addresses
    known = dict.fromkeys([*machine.leased, *map(str, host.install.first_boot.addresses)])
    internal = [Address(type="InternalIP", address=address) for address in known]
    return [*internal, Address(type="Hostname", address=machine.name)]


def needs_erase(host: HostFacts, class_snapshot: MachineClassSpec) -> bool:
    return host.install is not None and host.install.on_disk and class_snapshot.erase.on_release != "None"


def reason_to_keep(machine: MetalMachine, host: Host, facts: HostFacts) -> Problem | None:
    """Why deleting the machine must leave its server as it is."""
    if facts.adoption:
        message = f"Machine {machine.name} was deleted just as the server was to be adopted."
    elif machine.protected or host.protected:
        message = f"Machine {machine.name} was deleted while protected, so the server was left as it was."
    else:
        return None
    return Problem(reason=Reason.PROTECTED, message=message, remedy=lifting_commands(host))


def after_deletion(host: Host, facts: HostFacts, class_snapshot: MachineClassSpec, now: datetime) -> HostFacts:
    after = released(facts)
    install = facts.install
    if facts.operation:
        ended = facts.model_copy()
        trail.add_ending(ended, facts.operation, "The machine is gone.", now)
        after.trail = ended.trail
    if facts.hold and facts.hold.generation and is_ours(facts):
        # An edit could have cured this for the machine. Now only a person's word on the server's content can.
        cause = facts.hold.problem
        lasting = cause.model_copy(update={"remedy": lifting_commands(host)})
        after.hold = Hold(
            problem=not_erased(host, cause.message) if needs_erase(facts, class_snapshot) else lasting, since=now
        )
    if facts.hold and facts.hold.problem.reason == Reason.DATA_DISKS_KEPT and after.kept and after.kept.owner:
        after.hold = None  # its owner may have the server again
    if facts.hold and facts.hold.problem.reason == Reason.RAID_NEEDS_CONSENT and not (install and install.on_disk):
        after.hold = None  # the question was this machine's, and the next one's install asks its own
    if facts.hold and after.hold is None and facts.power not in (None, Power.OFF):
        # It was not powered off, since a person may have started a system of their own on it while it was Held.
        message = "Its machine was deleted while this Host was Held, so the server was left on."
        after.hold = Hold(
            problem=Problem(reason=Reason.POWERED_ON, message=message, remedy=lifting_commands(host)), since=now
        )
    if after.hold and facts.operation and facts.operation.log:
        after.hold = after.hold.model_copy(update={"agent_log": facts.operation.log})
    if facts.hold or install is None:
        return after
    if install.lost_half:
        why = f"A half of its mirror, the disk {install.lost_half}, is gone or cannot be read."
        after.hold = Hold(problem=not_erased(host, why), since=now)
    if install.disk and install.state != InstallState.ERASED:
        after.leftover = install.id
    return after


def not_erased(host: Host, why: str) -> Problem:
    return Problem(
        reason=Reason.NOT_ERASED,
        message=f"The server may still hold the last machine's data. {why}",
        remedy=f"Erase it by other means if the data matters. {lifting_commands(host)}",
    )
