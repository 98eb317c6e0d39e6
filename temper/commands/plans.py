"""A rollout's plan in words, as a person reads it before approving it."""

from typing import NamedTuple

from temper.commands.rollouts import Preview
from temper.rules.fleet.rollout_batches import ALL_SETS
from temper.rules.fleet.rollout_plan import summary
from temper.rules.nodes.drain import listing
from temper.state.fleet_record import RolloutPlan, ValueChange

ERASES = {"RootDisk": "root disk ERASED", "AllDisks": "ALL disks ERASED", "Secure": "ALL disks securely ERASED"}
KEPT = "kept"


class PlanRow(NamedTuple):
    set: str
    batch: str
    machine: str
    host: str
    zone: str
    services: str
    disks: str
    why: str


def batch_numbers(plan: RolloutPlan) -> list[tuple[int, int]]:
    """Each batch's index, and the number that people know it by within its set, in the order in which they run."""
    waves: dict[str, dict[tuple[int, int], int]] = {}
    numbered = []
    for index, batch in sorted(enumerate(plan.batches), key=lambda entry: entry[1].stage):
        known = waves.setdefault(batch.target, {})
        numbered.append((index, known.setdefault((batch.stage, batch.wave), len(known) + 1)))
    return numbered


def rows(preview: Preview) -> list[PlanRow]:
    plan, found = preview.plan, []
    for index, number in batch_numbers(plan):
        batch = plan.batches[index]
        for name in batch.machines:
            erased = ERASES.get(preview.disks.get(name, "")) if batch.disruptive else None
            erased = f"{erased}, RAID drives ERASED" if batch.disruptive and plan.targets[name].raid else erased
            why = ", ".join(plan.targets[name].why) or "asked for"
            target = "(all)" if batch.target == ALL_SETS else batch.target
            place, services = preview.machines[name], ", ".join(plan.services[batch.place])
            found.append(
                PlanRow(target, str(number), name, place.host or "", place.zone or "", services, erased or KEPT, why)
            )
    return found


def value_changes(by_machine: dict[str, list[ValueChange]]) -> list[str]:
    """Each once, with the machines that it is about."""
    changed: dict[str, list[str]] = {}
    for name, changes in by_machine.items():
        for change in changes:
            changed.setdefault(str(change), []).append(name)
    return [f"{text}  (on {listing(names)})" for text, names in changed.items()]


def changes_of(preview: Preview) -> list[str]:
    return value_changes({name: planned.changes for name, planned in preview.machines.items()})


def remarks(preview: Preview) -> list[str]:
    """What it leaves out, and last what it comes to."""
    plan = preview.plan
    lines = [f"Left out: {name}, since {why}." for name, why in plan.left_out.items()]
    if preview.only_configured:
        lines.append(f"Only configured, being pre-provisioned: {', '.join(preview.only_configured)}.")
    if preview.need_reimage:
        causes = list(dict.fromkeys(cause for changes in preview.need_reimage.values() for cause in changes))
        behind = listing(list(preview.need_reimage))
        lines.append(f"Only --disruption Reimage brings {behind} up to date: {listing(causes)}.")
    if preview.spec.disruption == "Reimage" and not plan.disrupted and not preview.spec.force:
        lines.append("No machine that it could take is known to differ from its class. --force reinstalls them anyway.")
    if preview.coming:
        lines.append(f"{preview.coming} The rollout would wait for them, and its plan then be another.")
    disks = f"Disks are written on {len(preview.disks)} of them." if preview.disks else "No disk is erased."
    return [*lines, f"{summary(preview.spec, plan)} {disks}" if plan.targets else "There is nothing to do."]
