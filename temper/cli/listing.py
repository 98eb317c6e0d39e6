"""`temper host list` and `temper machine list`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from temper.cli.connection import with_kube
from temper.cli.options import Everywhere, Namespace
from temper.cli.output import print_csv, print_data, print_table

if TYPE_CHECKING:
    from temper.api.base import Json

Selector = Annotated[str, typer.Option("--selector", "-l", help="Only those with these labels.")]
GroupBy = Annotated[
    str,
    typer.Option(metavar="KEYS", help="Count by model, zone, state, image, another column or a label. With commas."),
]
ListFormat = Annotated[
    Literal["text", "wide", "csv", "json", "yaml"],
    typer.Option("--output", "-o", help="All but text have every column."),
]
_OF_HOSTS = ("name", "state", "power", "zone", "model", "serial", "machine")
_OF_MACHINES = ("name", "state", "set", "host", "zone", "addresses", "image")


def list_hosts(
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    selector: Selector = "",
    group_by: GroupBy = "",
    output: ListFormat = "text",
) -> None:
    """List the servers, with their hardware and their machines, or count them by group."""
    from temper.commands import listing

    rows = with_kube(
        lambda kube: listing.host_rows(kube, None if everywhere else namespace or kube.default_namespace, selector)
    )
    _print(rows, [*["namespace"] * everywhere, *_OF_HOSTS], listing.HOST_COLUMNS, group_by, output)


def list_machines(
    namespace: Namespace = None,
    everywhere: Everywhere = False,
    selector: Selector = "",
    group_by: GroupBy = "",
    output: ListFormat = "text",
) -> None:
    """List the machines, with their Hosts and their images, or count them by group."""
    from temper.commands import listing

    rows = with_kube(
        lambda kube: listing.machine_rows(kube, None if everywhere else namespace or kube.default_namespace, selector)
    )
    _print(rows, [*["namespace"] * everywhere, *_OF_MACHINES], listing.MACHINE_COLUMNS, group_by, output)


def _print(rows: "list[Json]", usual: Sequence[str], every: Sequence[str], group_by: str, output: str) -> None:
    from temper.commands.listing import grouped

    columns = usual if output == "text" else [*every, "labels"]
    if keys := list(dict.fromkeys(key.strip() for key in group_by.split(",") if key.strip())):
        rows, columns = grouped(rows, keys), [*keys, "count"]
    cells = [[_cell(row[column]) for column in columns] for row in rows]
    if output == "csv":
        print_csv([list(columns), *cells])
    elif output in ("json", "yaml"):
        print_data(
            [{key: str(value) if isinstance(value, str) else value for key, value in row.items()} for row in rows],
            output,
        )
    else:
        print_table([column.upper() for column in columns], cells)


def _cell(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{key}={text}" for key, text in sorted(value.items()))
    return ",".join(value) if isinstance(value, list) else "" if value is None else str(value)
