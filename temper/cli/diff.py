"""`temper diff`."""

from typing import TYPE_CHECKING, Annotated

import typer

from temper.cli.connection import with_kube
from temper.cli.options import DataFormat, Namespace
from temper.cli.output import print_data, print_table, say
from temper.cli.plans import print_changes

if TYPE_CHECKING:
    from temper.commands.diff.report import Report

EXIT_CODES = {"Nothing": 0, "Changes": 3, "DestroysData": 4}


def diff(
    files: Annotated[list[str], typer.Option("--file", "-f", help="A manifest, a folder of them, or - for the input.")],
    namespace: Namespace = None,
    recursive: Annotated[bool, typer.Option("--recursive", "-R", help="Also read the folders in a folder.")] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Take what was applied earlier, and is not in the files, as deleted.")
    ] = False,
    selector: Annotated[str, typer.Option("--selector", "-l", help="Prune by these labels, in all namespaces.")] = "",
    output: DataFormat = "text",
) -> None:
    """Show what applying manifests would do to servers. It changes nothing.

    The exit code is 0 if nothing would change, 3 for changes, and 4 if data would be destroyed.
    """
    from temper.api.problems import UserError
    from temper.commands.diff.files import read_manifests
    from temper.commands.diff.report import compare

    if selector and not prune:
        raise UserError("--selector only narrows --prune. Give both, or neither.")
    found = read_manifests(files, recursive=recursive)
    report = with_kube(lambda kube: compare(kube, found, namespace, selector if prune else None))
    if output == "text":
        _print_report(report)
    else:
        print_data(report.to_json(), output)
    raise typer.Exit(EXIT_CODES[report.result])


def _print_report(report: "Report") -> None:
    from collections import Counter

    from temper.commands.plans import value_changes

    several = len({change.namespace for change in report.objects}) > 1
    for change in report.objects:
        say(f"{change.change}: {change.kind} {f'{change.namespace}/' * several}{change.name}", style="bold")
        for value in change.values:
            say(str(value), indent=2)
    print(end="\n" * bool(report.objects))
    names = [f"{effect.namespace}/" * several + effect.machine for effect in report.machines]
    if report.machines:
        rows = [
            [
                name,
                effect.host or "",
                effect.zone or "",
                effect.effect.upper() if effect.destroys_data else effect.effect,
                f"{effect.detail} Not yet: {effect.held_back}" if effect.held_back else effect.detail,
            ]
            for name, effect in zip(names, report.machines, strict=True)
        ]
        print_table(["MACHINE", "HOST", "ZONE", "EFFECT", "DETAIL"], rows)
        print()
        print_changes(
            value_changes(
                {name: effect.changes for name, effect in zip(names, report.machines, strict=True) if effect.changes}
            )
        )
    for note in report.notes:
        say(f"Note: {note}")
    counts = Counter(effect.effect for effect in report.machines)
    tally = (
        f"Machines: {', '.join(f'{count} {fate}' for fate, count in counts.items())}."
        if counts
        else "No server is touched."
    )
    verdict = {"Nothing": "Nothing would change.", "Changes": f"{tally} No data is destroyed."}
    say(verdict.get(report.result, f"{tally} DATA WOULD BE DESTROYED."), style="bold")
