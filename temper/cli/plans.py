"""Prints a rollout's plan."""

from typing import TYPE_CHECKING

from temper.cli.output import print_table, say

if TYPE_CHECKING:
    from temper.commands.rollouts import Preview


def print_changes(lines: list[str]) -> None:
    for line in lines:
        say(line)
    print(end="\n" * bool(lines))


def print_plan(preview: "Preview") -> None:
    from temper.commands import plans

    if preview.plan.targets:
        print_table([title.upper() for title in plans.PlanRow._fields], [list(row) for row in plans.rows(preview)])
        print()
    print_changes(plans.changes_of(preview))
    for line in plans.remarks(preview):
        say(line)
    print(f"Plan: {preview.plan.digest}")
