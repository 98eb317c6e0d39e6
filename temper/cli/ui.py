"""`temper ui`."""

import contextlib
from typing import TYPE_CHECKING, Annotated

import typer

from temper.cli.connection import cluster_flags, with_kube
from temper.cli.options import Everywhere, Home, Namespace, TemporalUi

if TYPE_CHECKING:
    from temper.clients.kubernetes import Kube


def ui(
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. 0 means any that is free.")] = 0,
    temporal_ui: TemporalUi = "",
    home: Home = "temper-system",
) -> None:
    """Serve a web page of the fleet to your own browser, with the rights of your kubeconfig.

    It prints an address that works once. For the steps of operations it asks the Temporal at $TEMPORAL_ADDRESS.
    """
    from temper.api.fields import checked_name
    from temper.ui.server import serve
    from temper.ui.views import Options

    printed: list[str] = []

    def announce(address: str) -> None:
        print(f"For another browser: {address}" if printed else f"Open {address}\nCtrl-C ends it.", flush=True)
        printed.append(address)

    async def run(kube: "Kube") -> None:
        scope = None if everywhere else checked_name(namespace or kube.default_namespace)
        await serve(kube, Options(scope, home, temporal_ui, cluster_flags()), port, announce)

    with contextlib.suppress(KeyboardInterrupt):
        with_kube(run)
