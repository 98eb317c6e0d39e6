"""`temper set` and `temper inventory`."""

from typing import Annotated

import typer

from temper.cli import completion
from temper.cli.connection import with_kube
from temper.cli.options import Namespace, Yes, confirm, pending, withdrawn

app = typer.Typer(help="Approve a change of a set's members.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def approve(
    name: Annotated[str, typer.Argument(metavar="NAME", autocompletion=completion.names("NodeSet"))],
    namespace: Namespace = None,
    yes: Yes = False,
) -> None:
    """Let a set erase the members that it no longer wants, with no grace, or make anew those that were lost."""
    from temper.commands import sets

    node_set, proposal, erases = with_kube(
        lambda kube: sets.proposal_of(kube, namespace or kube.default_namespace, name)
    )
    if proposal.remove:
        listed = (f"{member} ({erases[member]})" if member in erases else member for member in proposal.remove)
        print(f"To be deleted, and erased as their class says, but no more than is shown: {', '.join(listed)}")
    if proposal.recreate:
        print(f"To be made anew, on the servers that their Records still name: {', '.join(proposal.recreate)}")
    confirm("This cannot be taken back.", yes=yes)
    taken = with_kube(lambda kube: sets.approve(kube, node_set, proposal))
    print(f"The set {name} goes on, within its disruption budget." if taken else pending("nodeset"))


@app.command()
def cancel(
    name: Annotated[str, typer.Argument(metavar="NAME", autocompletion=completion.names("NodeSet"))],
    namespace: Namespace = None,
) -> None:
    """Withdraw an approval that Temper has not taken up yet."""
    from temper.api.node_set import NodeSet
    from temper.clients import commands

    print(
        withdrawn(with_kube(lambda kube: commands.withdraw(kube, NodeSet, namespace or kube.default_namespace, name)))
    )


def inventory(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="SET", help="Default: all.", autocompletion=completion.names("NodeSet")),
    ] = None,
    namespace: Namespace = None,
    show_secrets: Annotated[bool, typer.Option("--show-secrets", help="Do not mask what comes from Secrets.")] = False,
) -> None:
    """Print the sets' inventory, for `ansible -i FILE.yaml`."""
    from temper.commands import sets
    from temper.drivers.ansible import render_inventory

    hosts, left_out = with_kube(
        lambda kube: sets.inventory(kube, namespace or kube.default_namespace, names or [], secrets=show_secrets)
    )
    for note in left_out:
        typer.echo(f"note: {note}", err=True)
    print(render_inventory(hosts), end="")
