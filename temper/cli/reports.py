"""Prints what the commands that diagnose have found."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from temper.cli.connection import cluster_flags
from temper.cli.output import aligned, say

if TYPE_CHECKING:
    from temper.api.problems import Problem
    from temper.commands.diagnose.checks import Check
    from temper.commands.diagnose.history import History
    from temper.commands.diagnose.overview import Finding, Overview
    from temper.commands.diagnose.timeline import Run
    from temper.commands.diagnose.why import Explanation

LISTED = 20
BAR = 30
STYLES = {"ok": "green", "warning": "yellow", "fault": "red", "skipped": None}


def print_overview(found: "Overview", *, everywhere: bool, wide: bool) -> None:
    _print_outages(found.outages)
    groups = {"NEEDS A PERSON": found.needs_a_person, "PLANNED": found.planned, "UNDER WAY": found.under_way}
    for title, findings in groups.items():
        if not findings:
            continue
        urgent = findings is found.needs_a_person
        say(title, style="bold red" if urgent else "bold")
        shown = findings if wide else findings[:LISTED]
        for finding in shown:
            behind = f"  (holds up {finding.holds_up} more)" if finding.holds_up else ""
            say(_headline(finding, everywhere=everywhere) + behind, indent=2)
            if urgent or wide:
                say(
                    f"{finding.waiting.message} {finding.waiting.remedy or ''}" if finding.waiting else finding.message,
                    indent=4,
                )
        if len(shown) < len(findings):
            say(f"and {len(findings) - LISTED} more; -o wide has all", indent=2)
        print()
    rows = [
        [*[row.namespace] * everywhere, row.zone or "-", row.node_set or "-", row.phase, str(row.machines)]
        for row in found.machines
    ]
    for line in aligned([[*["NAMESPACE"] * everywhere, "ZONE", "SET", "PHASE", "MACHINES"], *rows]) if rows else ():
        say(line)
    hosts = ", ".join(f"{count} {state}" for state, count in sorted(found.hosts.items()))
    print("" if rows else "No machines.")
    say(f"Hosts: {hosts or 'none'}")


def print_explanation(answer: "Explanation", workflow: str, *, everywhere: bool, wide: bool) -> None:
    from temper.commands.diagnose.spans import clock

    root = answer.chain[-1]
    _print_outages([outage for outage in answer.outages if not root.waiting or outage.message != root.waiting.message])
    for depth, link in enumerate(answer.chain):
        line = "└─ " * bool(depth) + _headline(link, everywhere=everywhere)
        say(line, indent=3 * max(depth - 1, 0), style="bold" if link is root else None)
        if link is root or wide:
            say(link.waiting.message if link.waiting else link.message, indent=3 * depth or 2)
    if answer.also:
        print()
        say("Also:", style="bold")
    for other in answer.also:
        say(_headline(other, everywhere=everywhere), indent=2)
        say(other.waiting.message if other.waiting else other.message, indent=4)
    for host, health in answer.bmc_health.items():
        print()
        events = " Its latest critical events:" * bool(health.events)
        say(f"The BMC of Host {host} gives its health as {health.level or 'unknown'}.{events}", style="bold")
        for event in health.events:
            say(f"{f'{event.time:%Y-%m-%d %H:%M} UTC' if event.time else 'undated':20}  {event.message}", indent=2)
    if kept := answer.console:
        print()
        say(f"The console of Host {kept.boot.host} in {kept.boot}, at {clock(kept.taken)}:", style="bold")
        if not wide and len(kept.lines) > LISTED:
            say(f"({len(kept.lines) - LISTED} earlier lines; -o wide has all)", indent=2)
        for text in kept.lines if wide else kept.lines[-LISTED:]:
            say(f"| {text}", indent=2)
    elif answer.console_withheld:
        print()
        say(f"Any lines of the console are in Secret {answer.console_withheld}, which you may not read.")
    if root.waiting is None:
        return
    print()
    if before := answer.before_the_outage:
        say(f"Before that: {before.reason}. {before}")
    say(f"What helps: {root.waiting.remedy or f'See {root.waiting.reason} in the manual, under Troubleshooting.'}")
    for number, command in enumerate(answer.commands):
        say(f"{'' if number else 'Commands:':12}{command}{cluster_flags()}", style="bold")
    say(f"Workflow:   {workflow}")


def print_history(history: "History", *, wide: bool) -> None:
    from temper.commands.diagnose.spans import clock

    say(f"{history.object}  {history.note or ''}", style="bold")
    for time, what in history.lines:
        say(f"{clock(time)}  {what}")
    for run in history.runs:
        print()
        _print_run(run, name_machine=history.object.startswith("host/"), wide=wide)


def _print_run(run: "Run", *, name_machine: bool, wide: bool) -> None:
    from temper.commands.diagnose.spans import clock, duration

    end = run.ended or datetime.now(UTC)
    whole = max((end - run.began).total_seconds(), 0.001)
    of = f" of {run.machine}" if name_machine and run.machine else ""
    asked = f", asked for by {run.asked_by}" if run.asked_by else ""
    say(f"{clock(run.began)}  {run.type}{of}{asked}", style="bold")
    if wide:
        say(f"Workflow {run.workflow}, run {run.run}", indent=2)
    rows = []
    for span in run.steps:
        start, stop = ((time - run.began).total_seconds() for time in (span.began, span.ended or end))
        left = min(max(int(start / whole * BAR), 0), BAR - 1)
        bar = " " * left + "█" * min(max(round(stop / whole * BAR) - left, 1), BAR - left)
        took = duration(stop - start) + ("" if span.ended else "+")
        rows.append([span.step, took.rjust(7), f"|{bar:{BAR}}|", ", ".join(span.waits)])
    for line in aligned(rows):
        say(line, indent=2)
    say(f"{'After' if run.ended else 'For'} {duration(whole)}: {run.outcome}", indent=2)


def print_checks(checks: list["Check"]) -> None:
    width = max(len(check.name) for check in checks)
    for check in checks:
        say(f"{check.verdict:7}  {check.name:{width}}  {check.message}", style=STYLES[check.verdict])
        if check.remedy:
            say(check.remedy, indent=width + 11)


def _print_outages(outages: list["Problem"]) -> None:
    for outage in outages:
        say(f"DOWN: {outage}", style="bold red")
    if outages:
        print()


def _headline(found: "Finding", *, everywhere: bool) -> str:
    wait = found.waiting
    name = f"{found.object} -n {found.namespace}" if everywhere else found.object
    waiting = [f"{wait.reason} for {_age(wait.since)}", wait.step and f'at "{wait.step}"'] if wait else []
    return "  ".join(filter(None, [name, found.state, *waiting]))


def _age(since: datetime) -> str:
    seconds = max(int((datetime.now(UTC) - since).total_seconds()), 0)
    size, unit = next(scale for scale in ((86_400, "d"), (3600, "h"), (60, "m"), (0, "s")) if seconds >= 2 * scale[0])
    return f"{seconds // max(size, 1)}{unit}"
