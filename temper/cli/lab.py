"""`temper lab`."""

import shlex
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from temper.cli.output import console, print_data

if TYPE_CHECKING:
    from temper.lab.lab import Lab

app = typer.Typer(
    help="Run Temper on this computer, with simulated servers. State is in $TEMPER_LAB_DIR.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Part = Annotated[Literal["worker", "watcher", "gateway", "temporal", "kubernetes"], typer.Argument()]
ServerName = Annotated[str, typer.Argument(metavar="SERVER")]
COLUMNS = ("name", "power", "boots", "installs", "erases", "requests", "failedLogins")


def _lab() -> "Lab":
    from temper.lab.folder import Folder
    from temper.lab.lab import Lab

    return Lab(Folder.from_environment())


@app.command()
def up(
    servers: Annotated[int, typer.Option(min=1, max=5000, help="How many servers the rack has.")] = 3,
    workers: Annotated[int, typer.Option(min=1, max=16, help="How many copies of temper-worker run.")] = 1,
    vm: Annotated[bool, typer.Option("--vm", help="Servers under QEMU, which boot the real ISO and Debian.")] = False,
    kubernetes: Annotated[
        str | None, typer.Option(metavar="VERSION", help="Such as 1.31. Default: the newest that the lab has.")
    ] = None,
    bmc: Annotated[
        Literal["redfish", "ipmi"], typer.Option(help="What the BMCs speak. With ipmi, servers boot from the network.")
    ] = "redfish",
) -> None:
    """Start everything, and return when it is ready. Nothing is applied."""
    from temper.lab.tools import NEWEST_KUBERNETES

    lab = _lab()
    lab.up(console(), servers, workers, vm=vm, kubernetes=kubernetes or NEWEST_KUBERNETES, bmc=bmc)
    print(f"The lab is up, and its servers are Off. Temporal UI: {lab.ui_url}")
    print('  eval "$(temper lab env)"')
    print(
        "  "
        + shlex.join(["kubectl", "apply", "-f", str(lab.folder / "hosts.yaml"), "-f", str(lab.folder / "class.yaml")])
    )


@app.command()
def env() -> None:
    """Print the `export` lines that point kubectl and temporal at the lab."""
    import os

    lab = _lab()
    path = os.pathsep.join(dict.fromkeys([str(lab.folder / "bin"), *os.get_exec_path()]))
    for name, value in (lab.environment() | {"PATH": path}).items():
        print(f"export {name}={shlex.quote(value)}")


@app.command()
def servers(output: Annotated[Literal["table", "json", "yaml"], typer.Option("--output", "-o")] = "table") -> None:
    """Show the rack's own account of each server, kept apart from Temper's."""
    accounts = _lab().servers()
    if output != "table":
        print_data(accounts, output)
        return
    from rich.table import Table

    table = Table(*(column.replace("L", " L").upper() for column in COLUMNS), "FAULTS", box=None, pad_edge=False)
    for account in accounts:
        table.add_row(*(str(account[column]) for column in COLUMNS), ",".join(account["faults"]))
    console().print(table)


@app.command()
def power(server: ServerName, state: Annotated[Literal["on", "off"], typer.Argument()]) -> None:
    """Press a server's power button."""
    _lab().power(server, state)


@app.command()
def fault(
    server: ServerName,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    clear: Annotated[bool, typer.Option("--clear", help="Take the fault away.")] = False,
) -> None:
    """Give a server a fault.

    NAME is bmc-down, bmc-slow, bmc-flaky, bad-password, no-boot, kernel-panic, disk-hangs, node-not-ready or ssh-down.
    """
    _lab().fault(server, name, clear=clear)


@app.command()
def stop(
    part: Part,
    kill: Annotated[bool, typer.Option("--kill", help="With SIGKILL.")] = False,
    wipe: Annotated[bool, typer.Option("--wipe", help="Also discard what it has stored.")] = False,
) -> None:
    """Stop one part of the lab."""
    _lab().stop(part, kill=kill, wipe=wipe)


@app.command()
def start(part: Part) -> None:
    """Start a part that was stopped."""
    _lab().start(part)


@app.command()
def down() -> None:
    """Stop all that `up` started. Logs and disks stay until the next `up`."""
    lab = _lab()
    if lab.folder.exists:
        lab.down()
    else:
        print(f"There is no lab in {lab.folder.root}.")


@app.command()
def fetch(vm: Annotated[bool, typer.Option("--vm", help="Also build what virtual servers boot.")] = False) -> None:
    """Fetch the lab's servers now, rather than at the first `up`."""
    from temper.lab import tools
    from temper.lab.vm import artifacts

    tools.fetch(console())
    if vm:
        artifacts.fetch(console())
