"""`temper completion`, and the names that it offers."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from temper.cli.connection import with_kube

if TYPE_CHECKING:
    from temper.clients.kubernetes import Kube

VARIABLE = "_TEMPER_COMPLETE"
PATIENCE_SECONDS = 10
MACHINES = ("MetalMachine", "TemperMachine")
OBJECTS = (*MACHINES, "Host", "HostProfile", "MachineClass", "Subnet", "NodeSet", "NodeService", "NodeRollout")


def completion(shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument()]) -> None:
    """Print a shell's completion script.

    It completes commands, flags and the names of objects. For example: source <(temper completion bash)
    """
    from typer._completion_shared import get_completion_script

    print(get_completion_script(prog_name="temper", complete_var=VARIABLE, shell=shell))


def names(*kinds: str) -> Callable[[typer.Context, str], list[str]]:
    def complete(context: typer.Context, incomplete: str) -> list[str]:
        word, slash, _ = incomplete.rpartition("/")
        return [word + slash + name for name in _names(kinds, word, context.params.get("namespace"))]

    return complete


def _names(kinds: tuple[str, ...], word: str, namespace: str | None) -> list[str]:
    """`word` is the kind that was typed before a slash. An error would only garble the line that is being typed."""
    import asyncio

    from temper.api.base import Kind
    from temper.api.fields import checked_name
    from temper.api.problems import UserError
    from temper.clients.names import names_in
    from temper.commands.diagnose.situation import KINDS, kind_meant

    async def listed(kube: "Kube") -> list[str]:
        if kinds == ("Namespace",):
            return await names_in(kube, Kind("Namespace", "namespaces", "v1"), None)
        where = checked_name(namespace or kube.default_namespace)
        wanted = [KINDS[kind].KIND for kind in kinds if not word or kind == kind_meant(word)]
        found = await asyncio.gather(*(names_in(kube, kind, where) for kind in wanted))
        return sorted({name for of_kind in found for name in of_kind})

    try:
        return with_kube(lambda kube: asyncio.wait_for(listed(kube), PATIENCE_SECONDS))
    except (UserError, OSError):
        return []
