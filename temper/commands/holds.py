"""A person's two ways to end a hold: to give up what is on the server, or to keep it as a machine."""

from dataclasses import dataclass

from temper.api.host import DataDisks
from temper.clients.kubernetes import Kube
from temper.commands import hosts
from temper.rules.hosts.data_disks import describe
from temper.rules.hosts.registration import word_on_data
from temper.state.raid import ANSWER


def loss_by_take_over(target: hosts.Target, *, keep_data_disks: bool) -> tuple[str, DataDisks | None]:
    """What the person must be told, and the word on the data disks that agreeing to it gives."""
    loss = f"Whatever runs on Host {target.host.name} will be powered off, and its root disk overwritten."
    if keep_data_disks:
        unanswered = " This does not agree to the changes of RAID." * bool(_raid_in_question(target))
        return f"{loss} The next machine can read its other disks.{unanswered}", "Keep"
    if _raid_in_question(target):
        loss += " ALL that is on the volumes and drives that the hold names will be ERASED."
    if kept := word_on_data(target.facts):
        unless = ", unless the next machine is that owner's" if kept.owner else ""
        return f"{loss} {describe(kept, target.host.namespace)} They will be ERASED too{unless}.", "Erase"
    return loss, None


def _raid_in_question(target: hosts.Target) -> str | None:
    return target.facts.hold.named.get(ANSWER) if target.facts and target.facts.hold else None


async def take_over(kube: Kube, target: hosts.Target, data_disks: DataDisks | None) -> str | None:
    """What to tell the person. None while the request is pending."""
    raid = None if data_disks == "Keep" else _raid_in_question(target)
    request = await hosts.send(kube, target.host, "take-over", data_disks=data_disks, raid=raid)
    granted = await hosts.is_answered(kube, target.host, request)
    installer = f"Machine {target.claimant}" if target.claimant else "The next machine"
    return f"Host {target.host.name} is taken over. {installer} may install on it." if granted else None


@dataclass(frozen=True)
class Adoption:
    machine: str | None
    create_as: str | None
    """The class with which the machine is to be created, if it does not exist."""
    keeper: str
    """For people: which machine gets the server."""


async def plan_adoption(kube: Kube, target: hosts.Target, machine: str | None, machine_class: str | None) -> Adoption:
    adopter, create = await hosts.adopter_for(kube, target, machine, machine_class)
    keeper = f"machine {adopter}" if adopter else f"the first machine with `host: {target.host.name}`"
    return Adoption(adopter, machine_class if create else None, keeper)


async def adopt(kube: Kube, target: hosts.Target, adoption: Adoption) -> str | None:
    """What to tell the person. None while the request is pending."""
    host = target.host
    granted = await hosts.ask(kube, host, "adopt", adoption.machine)
    if adoption.machine and adoption.create_as:
        await hosts.create_machine(kube, host, adoption.machine, adoption.create_as)
    warning = "" if host.protected else " Deleting that machine will erase it."
    return f"Host {host.name} is kept as it is, for {adoption.keeper}.{warning}" if granted else None
