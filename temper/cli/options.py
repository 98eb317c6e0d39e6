"""What the commands that talk to Kubernetes have in common."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import typer

from temper.cli.completion import OBJECTS, names

T = TypeVar("T")

NOT_WELL = 3
"""The exit code of a command that worked, and found something waiting or at fault."""
MAX_SECRET_BYTES = 4096

Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace", "-n", help="Default: that of the kubeconfig's context.", autocompletion=names("Namespace")
    ),
]
Everywhere = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")]
Format = Annotated[
    Literal["text", "wide", "json", "yaml"], typer.Option("--output", "-o", help="wide leaves nothing out.")
]
AllowPlainHttp = Annotated[
    bool, typer.Option("--allow-plain-http", help="Send the login to an http:// URL, unencrypted.")
]
DataFormat = Annotated[Literal["text", "json", "yaml"], typer.Option("--output", "-o")]
Home = Annotated[
    str, typer.Option("--system-namespace", envvar="TEMPER_OWN_NAMESPACE", help="The namespace that Temper runs in.")
]
TemporalUi = Annotated[str, typer.Option("--temporal-ui", envvar="TEMPER_TEMPORAL_UI", help="Its URL, for links.")]
AnyObject = Annotated[str, typer.Argument(metavar="[KIND/]NAME", autocompletion=names(*OBJECTS))]
HostName = Annotated[str, typer.Argument(metavar="HOST", autocompletion=names("Host"))]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. Needed where there is no terminal to ask on.")]


def checked(option: str, text: str, parse: Callable[[str], T]) -> T:
    """A ValueError from `parse` completes the sentence "It ..."."""
    try:
        return parse(text)
    except ValueError as error:
        raise typer.BadParameter(f"it {error}.", param_hint=option) from None


def confirm(consequence: str, *, yes: bool) -> None:
    from temper.api.problems import UserError, one_line

    if yes:
        print(one_line(consequence))
    elif sys.stdin and sys.stdin.isatty():
        typer.confirm(f"{one_line(consequence)} Go on?", abort=True, err=True)
    else:
        raise UserError(f"{consequence} Nothing was done, since there is no terminal to ask on. To go on, give --yes.")


def read_secret(file: Path | None, what: str, *, twice: bool = False, if_not_text: str = "") -> str:
    """The first line of the file that --`what`-file names, or else what is typed on the terminal."""
    from temper.api.problems import UserError
    from temper.rules.machines.classes import as_text

    if file:
        with file.open("rb") as stream:
            saved = stream.read(MAX_SECRET_BYTES + 1)
        if len(saved) > MAX_SECRET_BYTES:
            raise UserError(f"{file} has more than {MAX_SECRET_BYTES} bytes. It should hold only the {what}.")
        try:
            return as_text(saved).partition("\n")[0].removesuffix("\r")
        except ValueError as error:
            raise UserError(f"{file} {error}. {if_not_text}") from None
    if not sys.stdin.isatty():
        raise UserError(f"A {what} is needed, and there is no terminal to ask on. Give --{what}-file.")
    return str(typer.prompt(what.title(), hide_input=True, confirmation_prompt=twice, err=True))


def pending(kind: str) -> str:
    return f"Temper has not acted on this yet, and will when it can; `kubectl describe {kind}` says what it waits for."


def withdrawn(request: object) -> str:
    return f"The {request} is withdrawn."
