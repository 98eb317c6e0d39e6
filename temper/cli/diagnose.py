"""`temper status`, `why`, `history`, `doctor` and `support-bundle`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from temper.cli import reports
from temper.cli.completion import names
from temper.cli.connection import with_kube
from temper.cli.options import NOT_WELL, AnyObject, DataFormat, Everywhere, Format, Home, Namespace, TemporalUi
from temper.cli.output import console, print_data, say

if TYPE_CHECKING:
    from temper.clients.kubernetes import Kube

REFRESH_SECONDS = 2
DATA = ("json", "yaml")


def _scope(kube: "Kube", namespace: str | None, everywhere: bool) -> str | None:
    return None if everywhere else namespace or kube.default_namespace


def status(
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    selector: Annotated[str, typer.Option("--selector", "-l", help="Only the objects with these labels.")] = "",
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Print it again whenever it changes.")] = False,
    output: Format = "text",
    home: Home = "temper-system",
) -> None:
    """Show what needs a person, what is under way, and the fleet by zone, set and phase."""
    import asyncio

    from temper.commands.diagnose.overview import read_overview

    async def show(kube: "Kube") -> None:
        last, on_a_screen = None, watch and sys.stdout.isatty() and output not in DATA
        while True:
            found = await read_overview(kube, _scope(kube, namespace, everywhere), selector, home)
            if on_a_screen:  # redrawn even if nothing changed, since the ages do
                console().clear()
            elif last and found != last and output != "json":
                print("---")
            if output in DATA and found != last:
                print_data(found.to_json(), output)
            elif on_a_screen or found != last:
                reports.print_overview(found, everywhere=everywhere, wide=output == "wide")
            if not watch:
                return
            last = found
            await asyncio.sleep(REFRESH_SECONDS)

    with_kube(show)


def why(
    target: AnyObject,
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    ui: TemporalUi = "",
    output: Format = "text",
    home: Home = "temper-system",
) -> None:
    """Follow an object's wait to its root, and say what would help. The exit code is 0 if it is ready, and 3 if not."""
    from temper.commands.diagnose.services import link_to
    from temper.commands.diagnose.why import explain

    answer = with_kube(lambda kube: explain(kube, target, _scope(kube, namespace, everywhere), home))
    if output in DATA:
        print_data(answer.to_json(), output)
    else:
        link = link_to(ui, answer.workflow) if ui else answer.workflow
        reports.print_explanation(answer, link, everywhere=everywhere, wide=output == "wide")
    if not answer.chain[-1].ready:
        raise typer.Exit(NOT_WELL)


def history(
    target: AnyObject,
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    limit: Annotated[int, typer.Option(min=1, max=500, help="How many of the latest runs.")] = 10,
    output: Format = "text",
) -> None:
    """Show who asked for what and when, how long each step took, and the outcome.

    The last 50 commands and operations are in the object's Record. For the steps it asks the Temporal at
    $TEMPORAL_ADDRESS, which also knows deleted objects.
    """
    from temper.commands.diagnose.history import read_history

    found = with_kube(lambda kube: read_history(kube, target, _scope(kube, namespace, everywhere), limit))
    if output in DATA:
        print_data(found.to_json(), output)
    else:
        reports.print_history(found, wide=output == "wide")


def doctor(
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    host: Annotated[
        str | None,
        typer.Option(help="Also read this Host's BMC. It is given no command.", autocompletion=names("Host")),
    ] = None,
    output: DataFormat = "text",
    home: Home = "temper-system",
) -> None:
    """Check CRDs, permissions, Temporal, workers, gateways and clocks. The exit code is 3 if any is at fault.

    What lies beyond Kubernetes is asked through the Temporal at $TEMPORAL_ADDRESS.
    """
    from temper.api.problems import UserError
    from temper.commands.diagnose.checks import Verdict
    from temper.commands.diagnose.doctor import examine

    if host and everywhere:
        raise UserError("--host does not go with -A. Give the Host's namespace with -n.")
    checks = with_kube(lambda kube: examine(kube, _scope(kube, namespace, everywhere), home, host))
    if output in DATA:
        print_data([check.to_json() for check in checks], output)
    else:
        reports.print_checks(checks)
    if any(check.verdict == Verdict.FAULT for check in checks):
        raise typer.Exit(NOT_WELL)


def support_bundle(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Default: temper-support-TIME.tar.gz.")] = None,
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    home: Home = "temper-system",
) -> None:
    """Write objects, Records, Events, timelines, logs and the doctor's report to one archive, without secrets."""
    from temper.api.base import now
    from temper.commands.diagnose import bundle

    file = file or Path(f"temper-support-{now():%Y%m%d-%H%M%S}.tar.gz")
    bundle.check_destination(file)
    gathered = with_kube(lambda kube: bundle.gather(kube, _scope(kube, namespace, everywhere), home))
    bundle.write(file, files := gathered.files())
    for gap in gathered.gaps:
        say(f"Left out: {gap}")
    say(f"Wrote {len(files)} files to {file}. Names and addresses are in it, so read it before you send it.")
