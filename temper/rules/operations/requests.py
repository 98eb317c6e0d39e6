"""A person's request, between the moment that it is made and the moment that Temper takes it up."""

from dataclasses import dataclass
from datetime import datetime

from temper.api.base import Resource
from temper.api.commands import Commanded
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.node_set import NodeSet
from temper.api.problems import Problem, Reason
from temper.rules.hosts.identity import namespace_flag


@dataclass(frozen=True)
class Pending:
    id: str
    action: str
    by: str = ""
    started: datetime | None = None
    """Of a workflow that a person started in Temporal."""

    def __str__(self) -> str:
        return f"{self.action}, asked for by {self.by}," if self.by else self.action


def annotated(resource: Resource) -> Pending | None:
    """The request that a command has left on it. A word on a deletion stays as long as that, and is none."""
    match resource:
        case MetalMachine() if (asked := resource.request) and not resource.deleting:
            return None if asked.action in ("Abandon", "ConfirmOff") else Pending(asked.id, asked.action, asked.by)
        case Host() if decision := resource.request:
            return Pending(decision.id, decision.action, decision.by or "")
        case Commanded() if command := resource.command:
            return Pending(command.id, command.action, command.by)
    return None


def is_withdrawn(machine: MetalMachine, started: datetime | None) -> bool:
    """Whether `temper machine cancel` has been run since a workflow was started for it."""
    return started is not None and machine.withdrawn is not None and started <= machine.withdrawn


def way_to_withdraw(resource: Resource) -> str:
    match resource:
        case MetalMachine():
            command = "machine cancel"
        case Host():
            command = "host cancel"
        case NodeSet():
            command = "set cancel"
        case _:
            command = "rollout withdraw"
    return f"`temper {command} {resource.name}{namespace_flag(resource)}` withdraws it."


def told(resource: Resource, pending: Pending, obstacle: Problem | None) -> Problem:
    message = f"The {pending} has not been taken up yet. {obstacle or ''}"
    calls_off = isinstance(resource, MetalMachine | Host) and pending.action.lower() == "cancel"
    return Problem(reason=Reason.REQUESTED, message=message, remedy="" if calls_off else way_to_withdraw(resource))
