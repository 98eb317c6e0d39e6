"""`temper host maintenance`, `power` and `locate`."""

from typing import Annotated, Literal

import typer

from temper.cli.connection import with_kube
from temper.cli.options import NOT_WELL, HostName, Namespace, Yes, confirm, pending
from temper.cli.output import say

MAX_REASON = 200


def maintenance(
    name: HostName,
    namespace: Namespace = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Begin it. Status and history show this.")] = None,
    end: Annotated[bool, typer.Option("--end", help="End it. A machine is started and uncordoned.")] = False,
) -> None:
    """Drain and power off a Host's machine, and keep new ones away. Flux and Argo CD leave that in place."""
    from temper.api.base import MAINTENANCE
    from temper.api.host import Host
    from temper.api.problems import UserError, one_line
    from temper.commands import restraints
    from temper.rules.hosts.identity import namespace_flag

    reason = one_line(reason or "")
    if bool(reason) == end:
        raise UserError("Give --reason TEXT to begin maintenance, or --end to end it.")
    if len(reason) > MAX_REASON or reason.lower() == "false":
        raise UserError(f"--reason takes a few words, of at most {MAX_REASON} characters.")
    target = with_kube(
        lambda kube: restraints.find(kube, namespace or kube.default_namespace, f"host/{name}", MAINTENANCE)
    )
    host = target.resource
    assert isinstance(host, Host)
    machine, follow = host.status and host.status.machine, f"`temper why host/{name}{namespace_flag(host)}`"
    if reason:
        with_kube(lambda kube: restraints.impose(kube, target, reason))
        drain = f" Machine {machine} is being drained and powered off: wait until {follow} says so." if machine else ""
        return say(f"Host {name} goes into maintenance.{drain}")
    if not host.in_maintenance:
        return say(f"Host {name} is not in maintenance, so nothing was changed.")
    if host.maintenance_reason is not None:
        with_kube(lambda kube: restraints.lift(kube, target))
    if host.spec.maintenance or target.applied:
        where = "spec.maintenance: true" if host.spec.maintenance else f"the annotation {MAINTENANCE}"
        say(f"The manifest of Host {name} has {where}, which keeps it in maintenance. Change that manifest.")
        raise typer.Exit(NOT_WELL)
    return say(f"The maintenance of Host {name} is over.{f' Machine {machine} is being started.' if machine else ''}")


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
