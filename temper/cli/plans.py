"""Prints a rollout's plan."""

from typing import TYPE_CHECKING

from temper.cli.output import print_table, say

if TYPE_CHECKING:
    from temper.commands.rollouts import Preview
    from temper.state.fleet_record import ValueChange

ERASES = {"RootDisk": "root disk ERASED", "AllDisks": "ALL disks ERASED", "Secure": "ALL disks securely ERASED"}


def print_value_changes(by_machine: "dict[str, list[ValueChange]]") -> None:
    """Each once, with the machines that it is about."""
    from temper.rules.nodes.drain import listing

    changed: dict[str, list[str]] = {}
    for name, changes in by_machine.items():
        for change in changes:
            changed.setdefault(str(change), []).append(name)
    for text, names in changed.items():
        say(f"{text}  (on {listing(names)})")
    print(end="\n" * bool(changed))


def print_plan(preview: "Preview") -> None:
    from temper.rules.fleet.rollout_plan import ALL_SETS, summary
    from temper.rules.nodes.drain import listing

    plan = preview.plan
    rows = []
    numbers: dict[str, list[tuple[int, int]]] = {}
    for batch in sorted(plan.batches, key=lambda batch: batch.stage):
        waves = numbers.setdefault(batch.target, [])
        waves += [] if (batch.stage, batch.wave) in waves else [(batch.stage, batch.wave)]
        for name in batch.machines:
            erased = ERASES.get(preview.disks.get(name, "")) if batch.disruptive else None
            erased = f"{erased}, RAID drives ERASED" if plan.targets[name].raid else erased
            why = ", ".join(plan.targets[name].why) or "asked for"
            target = "(all)" if batch.target == ALL_SETS else batch.target
            place, services = preview.machines[name], ", ".join(plan.services[batch.place])
            rows.append(
                [target, str(len(waves)), name, place.host or "", place.zone or "", services, erased or "kept", why]
            )
    if plan.targets:
        print_table(["SET", "BATCH", "MACHINE", "HOST", "ZONE", "SERVICES", "DISKS", "WHY"], rows)
        print()
    print_value_changes({name: planned.changes for name, planned in preview.machines.items()})
    for name, why in plan.left_out.items():
        say(f"Left out: {name}, since {why}.")
    if preview.only_configured:
        print(f"Only configured, being pre-provisioned: {', '.join(preview.only_configured)}.")
    if preview.need_reimage:
        causes = list(dict.fromkeys(cause for changes in preview.need_reimage.values() for cause in changes))
        say(f"Only --disruption Reimage brings {listing(list(preview.need_reimage))} up to date: {listing(causes)}.")
    if preview.spec.disruption == "Reimage" and not plan.disrupted and not preview.spec.force:
        print("No machine that it could take is known to differ from its class. --force reinstalls them anyway.")
    if preview.coming:
        print(f"{preview.coming} The rollout would wait for them, and its plan then be another.")
    disks = f"Disks are written on {len(preview.disks)} of them." if preview.disks else "No disk is erased."
    print(f"{summary(preview.spec, plan)} {disks}" if plan.targets else "There is nothing to do.")
    print(f"Plan: {plan.digest}")
