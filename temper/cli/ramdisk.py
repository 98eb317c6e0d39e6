"""`temper ramdisk`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

app = typer.Typer(help="The boot ISO that carries the agent.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def build(
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write the ISO.")] = Path("temper.iso"),
    architecture: Annotated[
        Literal["amd64", "arm64"], typer.Option(help="The servers'. Either builds on any computer.")
    ] = "amd64",
    mirror: Annotated[
        list[str] | None,
        typer.Option(help="A Debian mirror's URL or a sources.list line, in place of Debian's own. May be repeated."),
    ] = None,
) -> None:
    """Build the ISO from Debian's packages. Give it to temper-gateway as --boot-iso, or --boot-iso-arm64."""
    from temper.ramdisk.build import build

    build(output, architecture, mirror or [], print)
    print(f"Wrote {output} ({output.stat().st_size / 2**20:.0f} MiB)")
