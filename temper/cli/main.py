"""The root of the command, and the one place where errors become a line of text."""

import atexit
import copy
import functools
import gc
import os
import sys
from typing import Annotated, Any, NoReturn

import typer

from temper.cli import (
    backup,
    completion,
    demo,
    diagnose,
    diff,
    host,
    lab,
    machine,
    migrate,
    netbox,
    network_boot,
    ramdisk,
    restraints,
    rollout,
    sets,
    ui,
)
from temper.cli.root import Root

app = typer.Typer(
    cls=Root,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    add_completion=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(diagnose.status)
app.command()(diagnose.why)
app.command()(ui.ui)
app.command()(diagnose.history)
app.command()(diagnose.doctor)
app.command()(diagnose.support_bundle)
app.command()(diff.diff)
app.command()(restraints.pause)
app.command()(restraints.resume)
app.command()(restraints.protect)
app.command()(restraints.unprotect)
app.add_typer(machine.app, name="machine")
app.add_typer(sets.app, name="set")
app.add_typer(rollout.app, name="rollout")
app.command()(sets.inventory)
app.add_typer(host.app, name="host")
app.add_typer(network_boot.app, name="network-boot")
app.add_typer(lab.app, name="lab")
app.add_typer(ramdisk.app, name="ramdisk")
app.command()(demo.demo)
app.command("import")(migrate.import_files)
app.command("import netbox")(netbox.import_netbox)
app.command()(backup.backup)
app.command()(backup.restore)
app.command()(backup.prepare_move)
app.command()(completion.completion)

LAB_MODULES = {"filelock", "platformdirs", "psutil", "rattler", "sushy_tools"}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"temper {version('temper-metal')}")
        raise typer.Exit


@app.callback()
def root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Takes bare-metal servers from powered off to running."""


@functools.cache
def _tree_for(word: str) -> Any:
    """Only the commands that begin with `word`, if there are any. Typer takes a millisecond to build each."""
    branch = copy.copy(app)
    branch.registered_groups = [group for group in app.registered_groups if group.name == word]
    branch.registered_commands = [command for command in app.registered_commands if _first_word(command) == word]
    return typer.main.get_command(branch if branch.registered_groups or branch.registered_commands else app)


def _first_word(command: Any) -> str:
    return str(command.name or typer.main.get_command_name(command.callback.__name__)).split()[0]


def main(arguments: list[str] | None = None) -> None:
    gc.set_threshold(100_000)  # a command keeps what it imports and reads, so a search for garbage finds little
    atexit.register(gc.freeze)  # or Python would search it all as it exits
    first, *_ = (sys.argv[1:] if arguments is None else arguments) or [""]
    if completion.VARIABLE in os.environ:
        from typer._completion_classes import completion_init

        completion_init()  # typer does this only along with its own --install-completion
    try:
        sys.exit(_tree_for(first)(arguments, prog_name="temper", standalone_mode=False))
    except typer.Abort:
        _fail("Stopped.", 130)
    except typer.TyperException as error:
        message = error.format_message()
        if message.startswith("Usage:"):  # no command was given, so this is the help
            sys.exit(message)
        _fail(f"{message} See --help.", 2)
    except ModuleNotFoundError as error:
        if error.name not in LAB_MODULES:
            raise
        _fail("The lab is not installed. Install Temper with the extra `lab`, such as by `pip install '.[lab]'`.")
    except Exception as error:
        from temper.api.problems import UserError
        from temper.clients.kubernetes import KubeError, Unreadable

        if isinstance(error, KubeError):
            _fail(f"Kubernetes: {error}. Check KUBECONFIG, and that Temper's CRDs are installed there.")
        if isinstance(error, Unreadable):
            _fail(str(error.problem))
        if isinstance(error, OSError) and error.filename:
            _fail(f"{error.filename}: {error.strerror}.")
        if isinstance(error, UserError | OSError):
            _fail(str(error))
        raise


def _fail(message: str, status: int = 1) -> NoReturn:
    from temper.api.problems import one_line

    print(f"temper: {one_line(message)}", file=sys.stderr)
    sys.exit(status)
