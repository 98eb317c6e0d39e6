"""The step that an install comes to with each write to its Host's Record. The note goes along, and so costs none."""

from datetime import datetime

from temper.api.problems import Problem, Reason
from temper.api.reports import Order
from temper.rules.hosts.network_boot import how_far
from temper.rules.machines.cloud_init import AWAITING_CLOUD_INIT
from temper.rules.nodes.matching import not_joined
from temper.state.install import Install, InstallState, System
from temper.state.operation import BootSource, Note, Operation
from temper.state.record import Facts, HostFacts, MachineFacts
from temper.state.work import Step

AWAITING_CD = Problem(
    reason=Reason.AWAITING_AGENT,
    message="The server is on, and its agent has not reported yet.",
    remedy="If this lasts, look at its console: it must boot the virtual CD, and reach the gateway.",
)
_FIRST_BOOT = {
    System.CLOUD_INIT: ("has not made its first-boot call", "the image must run cloud-init, and reach the gateway"),
    System.IGNITION: (
        "has not made its first-boot call",
        "the image must be one for OpenStack, Ignition must succeed, and the system must reach the gateway",
    ),
    System.TALOS: ("has not registered its Node", "the image must be Talos's for nocloud, and reach the cluster"),
}
_DOING = {"Write": "writing the image to", "Erase": "erasing", "AddBootEntry": "making a boot entry for"}


def awaiting_agent(operation: Operation) -> Problem:
    return how_far(operation.network_boot) if operation.network_boot else AWAITING_CD


def awaiting_first_boot(install: Install) -> Problem:
    lack, needs = _FIRST_BOOT[install.system]
    return Problem(
        reason=Reason.AWAITING_FIRST_BOOT,
        message=f"The server is starting from disk, and {lack} yet.",
        remedy=f"If this lasts, look at its console: {needs}.",
    )


def awaiting_disk(order: Order) -> Problem:
    message = f"The agent is {_DOING[order.action]} {order.disk}."
    return Problem(reason=Reason.AWAITING_DISK, message=message, remedy="If this lasts, look at the server's console.")


def note_next_step(facts: HostFacts, now: datetime) -> None:
    operation, install = facts.operation, facts.install
    if operation is None or not operation.installs:
        return
    if operation.failure or (install and install.adopted):
        operation.note = None
    elif install and not facts.awaits_install and not (install.first_boot and operation.note):
        _note(operation, *_next_step(operation, install), now)


def note_first_boot(operation: Operation, machine: MachineFacts, now: datetime) -> None:
    """Notes what a system that has just called is usually awaited for."""
    is_node = machine.class_snapshot is not None and machine.class_snapshot.kubernetes is not None
    if operation.failure is None:
        _note(operation, Step.JOIN, not_joined(machine.name) if is_node else AWAITING_CLOUD_INIT, now)


def _note(operation: Operation, step: Step, problem: Problem | None, now: datetime) -> None:
    if not says(operation.note, step, problem):
        before = operation.note
        goes_on = (
            before and before.step == step and before.problem and problem and before.problem.reason == problem.reason
        )
        operation.note = Note(step=step, problem=problem, since=before.since if before and goes_on else now)


def _next_step(operation: Operation, install: Install) -> tuple[Step, Problem | None]:
    running = operation.boot.source if operation.boot and operation.boot.accepted else None
    if install.state != InstallState.WRITING:
        return (Step.FIRST_BOOT, awaiting_first_boot(install)) if running == BootSource.DISK else (Step.BOOT_DISK, None)
    if running != BootSource.AGENT:
        return Step.BOOT_AGENT, None
    if operation.order:
        return Step.WRITE, awaiting_disk(operation.order)
    return Step.AWAIT_AGENT, awaiting_agent(operation)


def says(note: Note | None, step: str | None, problem: Problem | None) -> bool:
    return note is not None and (note.step, note.problem) == (step, problem)


def note_of(machine: Facts, operation: Operation | None) -> Note | None:
    """The machine has a note of its own only while its workflow has something else to say than its operation."""
    return machine.note or (operation.note if operation else None)
