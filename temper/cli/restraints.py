"""`temper pause`, `resume`, `protect` and `unprotect`."""

from typing import TYPE_CHECKING

import typer

from temper.cli.connection import with_kube
from temper.cli.options import NOT_WELL, AnyObject, Namespace, Yes, confirm
from temper.cli.output import say

if TYPE_CHECKING:
    from temper.commands.restraints import Target

NOT_PAUSED_WITH = {
    "NodeSet": "Its members are still repaired, unless you pause them too.",
    "MachineClass": "It is not checked again, but still serves installs.",
}


def pause(target: AnyObject, namespace: Namespace = None) -> None:
    """Stop all action on a Host, a machine or another object. Flux and Argo CD leave that in place."""
    from temper.api.base import PAUSED

    found = _find(target, namespace, PAUSED)
    _impose(found, f"is paused until `temper resume`. {NOT_PAUSED_WITH.get(found.resource.KIND.name, '')}")


def resume(target: AnyObject, namespace: Namespace = None, yes: Yes = False) -> None:
    """End a pause. It asks first if that lets a deletion go on."""
    from temper.api.base import PAUSED

    _lift(_find(target, namespace, PAUSED), "paused", yes=yes)


def protect(target: AnyObject, namespace: Namespace = None) -> None:
    """Forbid installing on and erasing a Host, or a machine's server. Flux and Argo CD leave that in place."""
    from temper.api.base import PROTECT

    _impose(_find(target, namespace, PROTECT), "is protected. Nothing is installed on its server, or erased from it.")


def unprotect(target: AnyObject, namespace: Namespace = None, yes: Yes = False) -> None:
    """End a protection. It asks first if that lets a deletion, an install or an erase go on."""
    from temper.api.base import PROTECT

    _lift(_find(target, namespace, PROTECT), "protected", yes=yes)


def _find(name: str, namespace: str | None, annotation: str) -> "Target":
    from temper.commands import restraints

    return with_kube(lambda kube: restraints.find(kube, namespace or kube.default_namespace, name, annotation))


def _impose(target: "Target", outcome: str) -> None:
    from temper.commands import restraints

    with_kube(lambda kube: restraints.impose(kube, target))
    say(f"{_title(target)} {outcome}")
    _warn_of([manager for manager, value in target.applied.items() if value.lower() == "false"], target)


def _lift(target: "Target", state: str, *, yes: bool) -> None:
    from temper.commands import restraints

    if target.resource.metadata.annotations.get(target.annotation, "false").lower() == "false":
        say(f"{_title(target)} is not {state} by an annotation of its own, so nothing was changed.")
        return
    if target.held_back:
        confirm(f"{target.held_back}. That will now go on, and may ERASE servers.", yes=yes)
    with_kube(lambda kube: restraints.lift(kube, target))
    say(f"{_title(target)} is no longer {state}.")
    _warn_of(list(target.applied), target)


def _warn_of(managers: list[str], target: "Target") -> None:
    if managers:
        say(f"But the manifest that {managers[0]} applies has {target.annotation}, so its next apply undoes this.")
        say("Remove the annotation from that manifest.")
        raise typer.Exit(NOT_WELL)


def _title(target: "Target") -> str:
    return f"{target.resource.KIND.name} {target.resource.name}"
