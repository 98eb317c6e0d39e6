"""Sends a person's command to a set or a rollout as an annotation, and withdraws a request from any object."""

import asyncio
import contextlib
import time
from uuid import uuid4

from temper.api.base import REQUEST, TAKEN, Resource
from temper.api.commands import Command, CommandAction, Commanded
from temper.api.fields import checked_name
from temper.api.problems import UserError
from temper.clients.kubernetes import Conflict, Kube
from temper.clients.names import no_such
from temper.clients.records import RACES
from temper.clients.signing import signature, signed_request
from temper.rules.operations.requests import Pending, annotated, way_to_withdraw

ANSWER_SECONDS = 10
_TOLD = {"Approve": "Approved {}.", "Pause": "Paused it.", "Resume": "Resumed it.", "Cancel": "Cancelled it."}


async def send(kube: Kube, target: Commanded, action: CommandAction, approves: str = "") -> bool:
    """Returns whether Temper has taken up the command by now. If not, the command stays pending."""
    command = Command(id=str(uuid4()), action=action, uid=target.metadata.uid or "", approves=approves)
    await _annotate(kube, target, command)
    deadline = time.monotonic() + ANSWER_SECONDS
    while time.monotonic() < deadline and not target.paused:
        latest = await kube.get(type(target), target.namespace, target.name)
        if latest is None or latest.command is None or latest.command.id != command.id:
            return True
        await asyncio.sleep(0.2)
    return False


async def withdraw(kube: Kube, model: type[Resource], namespace: str, name: str) -> Pending:
    """The worker marks a request as taken before it acts, and this removes only one that bears no such mark."""
    label = f"{model.KIND.name} {name}"
    for _ in range(RACES):
        if (latest := await kube.get(model, checked_name(namespace), checked_name(name))) is None:
            raise await no_such(kube, model.KIND, namespace, name)
        if (pending := annotated(latest)) is None:
            raise UserError(f"No request is waiting on {label}. One that Temper has taken up cannot be withdrawn.")
        if latest.metadata.annotations.get(TAKEN) == pending.id:
            raise UserError(f"It is too late: Temper has just taken up the {pending.action} of {label}.")
        with contextlib.suppress(Conflict):
            signed = await signature(kube, latest, f"Withdrew the {pending.action}.")
            await kube.patch(latest, {"metadata": {"annotations": {REQUEST: None} | signed}})
            return pending
    raise UserError(f"{label} keeps changing. Run the command again.")


async def _annotate(kube: Kube, target: Commanded, command: Command) -> None:
    label = f"{target.KIND.name} {target.name}"
    for _ in range(RACES):
        latest = await kube.get(type(target), target.namespace, target.name)
        if latest is None or latest.metadata.uid != command.uid:
            raise UserError(f"{label} has just been deleted.")
        if (first := latest.command) and first.action != command.action and command.action != "Cancel":
            raise UserError(f"{label} has yet to take up the {first.action} by {first.by}. {way_to_withdraw(latest)}")
        with contextlib.suppress(Conflict):
            annotations = await signed_request(kube, latest, command, _TOLD[command.action].format(command.approves))
            return await kube.patch(latest, {"metadata": {"annotations": annotations}})
    raise UserError(f"{label} keeps changing. Run the command again.")
