"""`temper host console`."""

from typing import TYPE_CHECKING, Annotated

import typer

from temper.cli.connection import with_kube
from temper.cli.options import HostName, Namespace, checked

if TYPE_CHECKING:
    from temper.clients.kubernetes import Kube


def console(
    name: HostName,
    namespace: Namespace = None,
    via: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="A tunnel to the site's gateway, if that is out of reach.")
    ] = None,
) -> None:
    """Attach this terminal to the server's serial console. Ctrl-] detaches.

    It goes through the site's gateway and worker. It takes the right to create ConsoleRequests, and enters the audit
    trail.
    """
    import sys

    from temper.cli import terminal
    from temper.commands.console_session import attach

    tunnel = checked("--via", via, _host_and_port) if via is not None else None

    async def run(kube: "Kube") -> None:
        async with attach(kube, namespace or kube.default_namespace, name, tunnel) as session:
            key = "Ctrl-]" if sys.stdin.isatty() else "Ctrl-C"
            print(f"Attached to the console of Host {name}. {key} detaches.", file=sys.stderr)
            await terminal.join(session)
        print("Detached.", file=sys.stderr)

    with_kube(run)


def _host_and_port(text: str) -> str:
    from pydantic import TypeAdapter, ValidationError

    from temper.clients.temporal_access import HostAndPort

    try:
        return TypeAdapter(HostAndPort).validate_python(text)
    except ValidationError:
        raise ValueError("must be HOST:PORT, such as localhost:8443") from None
