"""`temper host inspect` and `temper host burn-in`."""

from typing import TYPE_CHECKING, Annotated

import typer

from temper.cli.completion import names
from temper.cli.connection import with_kube
from temper.cli.options import Namespace, Yes, checked, confirm, pending
from temper.cli.output import say

if TYPE_CHECKING:
    from temper.api.host import HostAction
    from temper.api.problems import Problem

OneHost = Annotated[str | None, typer.Argument(metavar="[HOST]", autocompletion=names("Host"))]
Selector = Annotated[str | None, typer.Option("--selector", "-l", help="In place of HOST: all with these labels.")]


def inspect(name: OneHost = None, namespace: Namespace = None, selector: Selector = None, yes: Yes = False) -> None:
    """Find out what a free server has, and which switch ports it is on. It writes no disk, and leaves it off.

    It asks before it starts a Host that is Held, and --selector passes those over.
    """
    from temper.commands.inspection import hold_to_confirm

    hold = None
    if name and not selector:
        hold = with_kube(lambda kube: hold_to_confirm(kube, namespace or kube.default_namespace, name, "inspect"))
    if hold:
        say(f"Host {name} is Held: {hold.message}")
        confirm(
            f"If Host {name} does not boot the agent, the system on its disk starts, and has its power cut.", yes=yes
        )
    _begin(namespace, name, selector, "inspect", "is being inspected", confirmed=hold)


def burn_in(
    name: OneHost = None,
    namespace: Namespace = None,
    selector: Selector = None,
    duration: Annotated[str, typer.Option(help="How long the stress lasts, up to 168h.")] = "1h",
) -> None:
    """Stress a free server's processors and memory, and run its disks' self-tests. A Host that fails is Held.

    It writes no disk, and leaves the server off.
    """
    _begin(namespace, name, selector, "burn-in", "is being burnt in", checked("--duration", duration, _seconds))


def _seconds(text: str) -> int:
    import contextlib

    from temper.api.fields import seconds
    from temper.api.host import MAX_BURN_IN_SECONDS

    with contextlib.suppress(ValueError, OverflowError):
        if 1 <= (length := int(seconds(text))) <= MAX_BURN_IN_SECONDS:
            return length
    raise ValueError("must be a time from 1s to 168h, such as 30m")


def _begin(
    namespace: str | None,
    name: str | None,
    selector: str | None,
    action: "HostAction",
    doing: str,
    seconds: int | None = None,
    confirmed: "Problem | None" = None,
) -> None:
    from temper.api.problems import UserError
    from temper.commands import inspection

    if bool(name) == bool(selector):
        raise UserError("Name one Host, or give --selector.")
    answers = with_kube(
        lambda kube: inspection.begin(
            kube, namespace or kube.default_namespace, name, selector, action, seconds, confirmed
        )
    )
    for host, answer in answers.items():
        if isinstance(answer, UserError):
            say(f"Host {host} is passed over. {answer}")
        else:
            say(f"Host {host} {doing}." if answer else f"Host {host}: {pending('host')}")
    if all(isinstance(answer, UserError) for answer in answers.values()):
        raise UserError("Nothing was begun, for the reasons above.")
    say(f"`temper why host/{name or 'HOST'}{f' -n {namespace}' if namespace else ''}` says how far that is.")
