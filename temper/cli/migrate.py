"""`temper import`."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from temper.cli.options import checked

if TYPE_CHECKING:
    from temper.importers.importer import Result

SOME_SKIPPED = 3


def import_files(
    files: Annotated[list[str], typer.Argument(metavar="FILE", help="- is standard input.")],
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Put everything there. Default: where the source has it.")
    ] = None,
    machine_class: Annotated[
        str | None, typer.Option("--class", help="Make machines of this class where the source has no image.")
    ] = None,
    network: Annotated[str, typer.Option(help="The network of a rack list's or Tinkerbell's addresses.")] = "ctlplane",
    provisioned: Annotated[
        bool, typer.Option("--provisioned", help="Every server is in use, whatever the source says: protect them all.")
    ] = False,
    bmc: Annotated[
        Literal["redfish", "ipmi"] | None,
        typer.Option(help="The protocol where a rack list names none, and for Tinkerbell. Default: mostly Redfish."),
    ] = None,
    mappings: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="TITLE=COLUMN", help="What a rack list's title means. TITLE= leaves it out."),
    ] = None,
    labels: Annotated[
        list[str] | None, typer.Option("--label", metavar="TITLE", help="Keep this column of a rack list as a label.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail if anything would be left out.")] = False,
) -> None:
    """Print Temper's manifests for rack lists and other systems' objects.

    It reads CSV, TSV and xlsx, and the YAML or JSON of Metal3, Tinkerbell, the OpenStack dataplane operator and
    Gardener. It changes nothing, and applying its output installs nothing. What is left out goes to standard error.

    Exit status: 0, printed; 3, printed, but whole objects were skipped; 1, nothing printed.
    """
    from temper.importers import importer, titles, values
    from temper.importers.job import Options
    from temper.importers.manifests import namespace_name

    if files[0] == "netbox" and "://" in "".join(files[1:2]):
        raise typer.BadParameter("options go after `temper import netbox`.", param_hint="FILE")
    given = [checked("--map", text, titles.mapping) for text in mappings or ()]
    kept = [checked("--label", title, titles.labelling) for title in labels or ()]
    options = Options(
        namespace=None if namespace is None else checked("--namespace", namespace, namespace_name),
        machine_class=None if machine_class is None else checked("--class", machine_class, values.name),
        network=checked("--network", network, values.network_name),
        provisioned=provisioned,
        bmc_scheme=bmc and values.bmc_scheme(bmc),
        titles=titles.Titles(dict(given), dict(kept)),
    )
    print_result(importer.run(files, options), strict=strict)


def print_result(result: "Result", *, strict: bool) -> None:
    from temper.api.problems import UserError
    from temper.importers.findings import Level

    refusal = result.refusal(strict=strict)
    if not refusal:
        sys.stdout.writelines(result.output.documents())
        sys.stdout.flush()
    for line in result.findings.lines():
        print(line, file=sys.stderr)
    if refusal:
        raise UserError(refusal)
    print(*result.summary(), sep="\n", file=sys.stderr)
    if result.findings.count(Level.SKIPPED):
        raise typer.Exit(SOME_SKIPPED)
