"""`temper host rotate-password`."""

from typing import TYPE_CHECKING, Annotated

import typer

from temper.cli.completion import names
from temper.cli.connection import with_kube
from temper.cli.options import NOT_WELL, Namespace, Yes, confirm
from temper.cli.output import say

if TYPE_CHECKING:
    from temper.clients.kubernetes import Kube


def rotate_password(
    name: Annotated[str | None, typer.Argument(metavar="[HOST]", autocompletion=names("Host"))] = None,
    namespace: Namespace = None,
    selector: Annotated[
        str | None, typer.Option("--selector", "-l", help="In place of HOST: all Hosts with these labels.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Give each BMC a new password of its own, and write it to the Host's Secret.

    The server may be free or running. Neither its power nor its disks are touched.
    """
    from temper.api.host import Host
    from temper.api.problems import UserError
    from temper.clients.many import map_concurrently
    from temper.commands import adoption, passwords

    if bool(name) == bool(selector):
        raise UserError("Name one Host, or give --selector.")
    chosen = with_kube(lambda kube: adoption.selected_hosts(kube, namespace or kube.default_namespace, name, selector))
    whose = f"Host {chosen[0]}" if len(chosen) == 1 else f"{len(chosen)} Hosts"
    confirm(f"The BMC password of {whose} will change. Whatever else uses the old one can lock the account.", yes=yes)

    async def rotate_all(kube: "Kube") -> list[str]:
        where = namespace or kube.default_namespace
        neighbours = await kube.list_readable(Host, where)

        async def rotate(host: str) -> str:
            result = await passwords.rotate(kube, where, host, neighbours)
            say(f"{host}: {result.outcome}. {result.message}")
            return result.outcome

        return await map_concurrently(chosen, rotate)

    outcomes = with_kube(rotate_all)
    rotated = outcomes.count("Rotated")
    if set(outcomes) != {"Refused"}:  # a rotation that has failed may yet have reached the BMC
        when = "once those that are pending have ended" if "Pending" in outcomes else "now"
        say(f"{rotated} of {len(chosen)} rotated. No earlier backup or snapshot of etcd has a new password.")
        say(f"Take a new one {when}: temper backup FILE --secrets")
    if rotated < len(chosen):
        raise typer.Exit(NOT_WELL)
