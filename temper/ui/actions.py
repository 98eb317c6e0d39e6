"""The page's buttons. Each asks first, in the words of its command, and then calls that command."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from temper.api.base import Resource, digest
from temper.api.commands import CommandAction
from temper.api.host import Host, HostState
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass
from temper.api.node_rollout import NodeRollout, RolloutPhase
from temper.api.problems import Reason, UserError
from temper.clients.kubernetes import Kube
from temper.commands import holds, hosts, machines, maintenance, rollouts
from temper.rules.hosts.identity import end_of_maintenance
from temper.state.work import Asked
from temper.ui.troubles import TROUBLES

Form = Mapping[str, str]
PENDING = "Temper has not acted on this yet, and will when it can. The page says what it waits for."


@dataclass(frozen=True)
class Notice:
    text: str
    is_done: bool


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    choices: list[str] | None = None


@dataclass(frozen=True)
class Prompt:
    consequences: list[str]
    run: Callable[[Form], Awaitable[Notice | str | None]]
    """Returns what to tell the person. Plain text tells of a success, and None of a request that is pending."""
    about: object = None
    """What else must be as it was when the person was asked."""
    destroys: bool = False
    fields: list[Field] = field(default_factory=list)
    preview: rollouts.Preview | None = None
    otherwise: tuple[str, dict[str, str]] | None = None
    """A link to another form of the action: its text and its query."""

    def digest_for(self, resource: Resource) -> str:
        return digest(resource.metadata.uid, self.consequences, self.about)


@dataclass(frozen=True)
class Action:
    model: type[Resource]
    title: str
    prompt: Callable[[Kube, Resource, Form], Awaitable[Prompt]]
    """Raises a UserError if the command would be refused."""
    fits: Callable[[Resource], bool] = lambda _: True
    """Whether to show its button. The command alone decides what is allowed."""


async def _begin_maintenance(kube: Kube, host: Resource, _: Form) -> Prompt:
    machine = host.status.machine if isinstance(host, Host) and host.status else None
    drain = [f"Machine {machine} will be drained and powered off. Its disks are kept."] * bool(machine)
    return Prompt(
        [*drain, f"No new machine will claim Host {host.name}."],
        lambda form: maintenance.begin(kube, host.namespace, host.name, form.get("reason", "")),
        about=isinstance(host, Host) and host.maintenance_reason,
        fields=[Field("reason", "The reason, for status and history")],
    )


async def _end_maintenance(kube: Kube, host: Resource, _: Form) -> Prompt:
    async def run(_: Form) -> Notice:
        return Notice(*await maintenance.end(kube, host.namespace, host.name))

    assert isinstance(host, Host)
    if host.spec.maintenance:
        raise UserError(f"The manifest of Host {host.name} keeps it in maintenance. {end_of_maintenance(host)}")
    if machine := host.status and host.status.machine:
        then = f"Machine {machine} is started and uncordoned, or an install that has waited for this goes on."
    else:
        then = "A machine may claim it at once, and install on it."
    return Prompt([f"Host {host.name} goes back into service. {then}"], run, about=host.maintenance_reason)


async def _take_over(kube: Kube, host: Resource, query: Form) -> Prompt:
    target, keeps = await hosts.find(kube, host.namespace, host.name), bool(query.get("keep-data-disks"))
    loss, word = holds.loss_by_take_over(target, keep_data_disks=keeps)
    return Prompt(
        [*_why_held(target), loss],
        lambda _: holds.take_over(kube, target, word),
        about=(target.host.spec, target.facts and target.facts.epoch),
        destroys=True,
        otherwise=("Keep the data disks for the next machine", {"keep-data-disks": "yes"})
        if word and not keeps
        else None,
    )


async def _adopt(kube: Kube, host: Resource, _: Form) -> Prompt:
    target = await hosts.find(kube, host.namespace, host.name)

    async def run(form: Form) -> str | None:
        machine, machine_class = (form.get(name, "").strip() or None for name in ("machine", "class"))
        return await holds.adopt(kube, target, await holds.plan_adoption(kube, target, machine, machine_class))

    classes = [found.name for found in await kube.list_all(MachineClass, host.namespace)]
    fields = [
        Field("machine", "The machine that it becomes. Left empty: the one that names this Host"),
        Field("class", "The class with which to create that machine, if there is none", ["", *classes]),
    ]
    keeper = f"machine {target.claimant}" if target.claimant else "a machine"
    effect = f"What runs on Host {host.name} is kept, as {keeper}. Deleting that machine will erase its root disk."
    return Prompt([*_why_held(target), effect], run, target.host.spec, fields=[] if target.claimant else fields)


def _why_held(target: hosts.Target) -> list[str]:
    hold = target.facts.hold if target.facts else None
    return [f"Host {target.host.name} is Held: {hold.problem.message}"] if hold else []


async def _ask(
    action: Asked, effect: str, begun: str, kube: Kube, machine: Resource, _: Form, *, erases: bool = False
) -> Prompt:
    target = await machines.find(kube, machine.namespace, machine.name)
    machines.check(target, action)
    erase = (await machines.erase_policies(kube, target)).on_reimage if erases else None

    async def run(_: Form) -> str | None:
        return f"Machine {machine.name} {begun}." if await machines.ask(kube, target, action, erase=erase) else None

    told = [effect.format(machine.name), *([machines.loss(target, erase)] if erase else [])]
    return Prompt(told, run, about=target.server and target.server.epoch, destroys=erase is not None)


async def _retry(kube: Kube, machine: Resource, query: Form) -> Prompt:
    prompt = await _ask("Retry", "Machine {} goes on from the step that failed.", "goes on", kube, machine, query)
    target = await machines.find(kube, machine.namespace, machine.name)
    server, class_spec = target.server, target.facts.class_snapshot if target.facts else None
    if server and (operation := server.operation):
        loss = f"That is of a {operation.type}: what it has yet to erase on Host {server.name} will be lost."
        destroys = operation.traits.destroys_data
        return replace(prompt, consequences=prompt.consequences + [loss] * destroys, destroys=destroys)
    told = [f"The repairs of machine {machine.name} start again, if its class has any. The first is a reboot."]
    if class_spec and class_spec.health.repair == "Reimage":
        erase = (await machines.erase_policies(kube, target)).on_reimage
        loss = f"If that does not help, it is installed again. {machines.loss(target, erase)}"
        return replace(prompt, consequences=[*told, loss], destroys=True)
    return replace(prompt, consequences=told)


async def _approve(kube: Kube, rollout: Resource, _: Form) -> Prompt:
    preview = await rollouts.awaiting_approval(kube, rollout.namespace, rollout.name)
    told = "What is on those disks will be lost." if preview.disks else "This is what it will do."
    run = partial(_send, kube, rollout, "Approve", "is approved", preview.plan.digest)
    return Prompt([told], run, about=preview.plan.digest, destroys=bool(preview.disks), preview=preview)


async def _command(action: CommandAction, effect: str, done: str, kube: Kube, rollout: Resource, _: Form) -> Prompt:
    return Prompt([effect], partial(_send, kube, rollout, action, done, ""))


async def _resume(kube: Kube, rollout: Resource, _: Form) -> Prompt:
    erases = isinstance(rollout, NodeRollout) and rollout.spec.disruption == "Reimage"
    told = ["The batches that are left go on, up to the next pause or the end."]
    told += ["They ERASE and reinstall their machines, as the plan that was approved says."] * erases
    return Prompt(told, partial(_send, kube, rollout, "Resume", "goes on", ""), destroys=erases)


async def _send(kube: Kube, rollout: Resource, action: CommandAction, done: str, plan: str, _: Form) -> str | None:
    taken = await rollouts.command(kube, rollout.namespace, rollout.name, action, plan)
    return f"The rollout {rollout.name} {done}." if taken else None


def _in_maintenance(host: Resource) -> bool:
    return isinstance(host, Host) and host.in_maintenance


def _is_in(*states: str) -> Callable[[Resource], bool]:
    return lambda one: (getattr(one.status, "phase", None) or getattr(one.status, "state", None)) in states


def _awaits_approval(rollout: Resource) -> bool:
    return bool(rollout.status and rollout.status.waiting and rollout.status.waiting.reason == Reason.AWAITING_APPROVAL)


_REBOOT = partial(_ask, "Reboot", "Machine {} will be drained, and powered off and on.", "is being rebooted")
_REINSTALL = "Machine {} will be drained and installed again, from its class as it is now."
_PAUSE = partial(
    _command, "Pause", "The batches that have begun finish, and no other begins.", "begins no further batch"
)
_STOP = "Ansible is stopped, and what can be is put back. A reboot or reinstall that has begun finishes by itself."
_NOT_OVER = _is_in(RolloutPhase.PENDING, RolloutPhase.RUNNING, RolloutPhase.PAUSED)

ACTIONS = {
    "retry": Action(MetalMachine, "Retry", _retry),
    "reboot": Action(MetalMachine, "Reboot", _REBOOT),
    "reprovision": Action(
        MetalMachine, "Reprovision", partial(_ask, "Reprovision", _REINSTALL, "is being reprovisioned", erases=True)
    ),
    "take-over": Action(Host, "Take over", _take_over, _is_in(HostState.HELD)),
    "adopt": Action(Host, "Adopt", _adopt, _is_in(HostState.HELD)),
    "maintenance": Action(Host, "Begin maintenance", _begin_maintenance, lambda host: not _in_maintenance(host)),
    "end-maintenance": Action(Host, "End maintenance", _end_maintenance, _in_maintenance),
    "approve": Action(NodeRollout, "Approve", _approve, _awaits_approval),
    "pause": Action(NodeRollout, "Pause", _PAUSE, _is_in(RolloutPhase.RUNNING)),
    "resume": Action(NodeRollout, "Resume", _resume, _is_in(RolloutPhase.PAUSED)),
    "cancel": Action(
        NodeRollout, "Cancel the rollout", partial(_command, "Cancel", _STOP, "is being cancelled"), _NOT_OVER
    ),
}


async def offered(kube: Kube, resources: list[Resource]) -> list[tuple[Resource, str, str]]:
    """The object, the name and the title of each action whose command would not refuse."""
    found = []
    for name, action in ACTIONS.items():
        for resource in (one for one in resources if isinstance(one, action.model) and action.fits(one)):
            with contextlib.suppress(UserError):
                with contextlib.suppress(*(error for error in TROUBLES if error is not UserError)):
                    await action.prompt(kube, resource, {})  # of any other trouble, the prompt will tell
                found.append((resource, name, action.title))
    return found


async def carry_out(prompt: Prompt, resource: Resource, form: Form) -> Notice:
    """`prompt` has just been made anew, and `form` answers the one that the person saw."""
    if form.get("shown") != prompt.digest_for(resource):
        what = "The plan has" if prompt.preview else "Something has"
        raise UserError(f"{what} changed since you were asked. Read this again.")
    if prompt.destroys and form.get("name", "").strip() != resource.name:
        raise UserError(f"To confirm this, type {resource.name}.")
    told = await prompt.run(form)
    return told if isinstance(told, Notice) else Notice(told or PENDING, is_done=bool(told))
