"""`temper host maintenance`, `power` and `locate`."""

from typing import Annotated, Literal

import typer

from temper.cli.connection import with_kube
from temper.cli.options import NOT_WELL, HostName, Namespace, Yes, confirm, pending
from temper.cli.output import say


def maintenance(
    name: HostName,
    namespace: Namespace = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Begin it. Status and history show this.")] = None,
    end: Annotated[bool, typer.Option("--end", help="End it. A machine is started and uncordoned.")] = False,
) -> None:
    """Drain and power off a Host's machine, and keep new ones away. Flux and Argo CD leave that in place."""
    from temper.api.problems import UserError, one_line
    from temper.commands import maintenance

    reason = one_line(reason or "")
    if bool(reason) == end:
        raise UserError("Give --reason TEXT to begin maintenance, or --end to end it.")
    if reason:
        return say(with_kube(lambda kube: maintenance.begin(kube, namespace or kube.default_namespace, name, reason)))
    outcome, is_over = with_kube(lambda kube: maintenance.end(kube, namespace or kube.default_namespace, name))
    say(outcome)
    if not is_over:
        raise typer.Exit(NOT_WELL)
    return None


def power(
    name: HostName,
    state: Annotated[Literal["on", "off"], typer.Argument(metavar="on|off")],
    namespace: Namespace = None,
    yes: Yes = False,
) -> None:
    """Power a server on or off while it is in maintenance, or power off one that has no machine.

    A system is asked to shut down first, and has a minute for that.
    """
    from temper.api.host import HostAction
    from temper.commands import hands_on

    action: HostAction = "power-on" if state == "on" else "power-off"
    target = with_kube(lambda kube: hands_on.find(kube, namespace or kube.default_namespace, name, action))
    if state == "off" and target.facts and target.facts.hold:
        confirm(f"Host {name} is Held: {target.facts.hold.problem.message} Whatever runs there will stop.", yes=yes)
    print(
        f"Host {name} is {state}." if with_kube(lambda kube: hands_on.switch(kube, target, action)) else pending("host")
    )


def locate(
    name: HostName,
    namespace: Namespace = None,
    off: Annotated[bool, typer.Option("--off", help="Turn it off again.")] = False,
) -> None:
    """Light the LED by which the server is found in its rack."""
    from temper.api.host import HostAction
    from temper.commands import hands_on

    action: HostAction = "locate-off" if off else "locate-on"
    target = with_kube(lambda kube: hands_on.find(kube, namespace or kube.default_namespace, name, action))
    done = with_kube(lambda kube: hands_on.switch(kube, target, action))
    print(f"The LED of Host {name} is {'off' if off else 'lit. --off turns it off'}." if done else pending("host"))
