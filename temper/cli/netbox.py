"""`temper import netbox`."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from temper.cli.migrate import print_result
from temper.cli.options import AllowPlainHttp, checked, read_secret

Several = list[str] | None


def import_netbox(
    url: Annotated[str, typer.Argument(metavar="URL", help="That of NetBox's front page.")],
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Put everything there.")] = None,
    token_file: Annotated[Path | None, typer.Option(help="It holds the API token. Default: $NETBOX_TOKEN.")] = None,
    ca_file: Annotated[
        Path | None, typer.Option(help="The CA of NetBox's certificate. Default: the system's CAs.")
    ] = None,
    allow_plain_http: AllowPlainHttp = False,
    sites: Annotated[Several, typer.Option("--site", metavar="SLUG", help="Only devices of this NetBox site.")] = None,
    racks: Annotated[Several, typer.Option("--rack", metavar="NAME", help="Only devices in this rack.")] = None,
    roles: Annotated[
        Several, typer.Option("--role", metavar="SLUG", help="Only this role. Default: all that may be a server's.")
    ] = None,
    tags: Annotated[Several, typer.Option("--tag", metavar="SLUG", help="Only devices with this tag.")] = None,
    statuses: Annotated[Several, typer.Option("--status", help="Only devices with this status.")] = None,
    prefixes: Annotated[
        Several, typer.Option("--prefix", metavar="CIDR", help="Only prefixes within this. Default: the Hosts' own.")
    ] = None,
    vrf: Annotated[str | None, typer.Option(metavar="NAME", help="Only prefixes of this VRF, or of global.")] = None,
    no_subnets: Annotated[bool, typer.Option("--no-subnets", help="Read no prefixes.")] = False,
    network: Annotated[str, typer.Option(help="The network of a prefix with no role and no VLAN.")] = "ctlplane",
    credentials_secret: Annotated[
        str | None, typer.Option(metavar="NAME", help="The Secret with all BMCs' login. Default: HOST-bmc for each.")
    ] = None,
    bmc_ca_secret: Annotated[str | None, typer.Option(metavar="NAME", help="The Secret with the BMCs' CA.")] = None,
    bmc: Annotated[Literal["redfish", "ipmi"], typer.Option(help="The BMCs' protocol.")] = "redfish",
    temper_site: Annotated[str, typer.Option(help="The Hosts' spec.site: whose worker serves them.")] = "default",
    machine_class: Annotated[
        str | None, typer.Option("--class", help="Make a machine of this class for each Host, with its addresses.")
    ] = None,
    provisioned: Annotated[
        bool, typer.Option("--provisioned", help="Every server is in use, whatever its status: protect them all.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail if anything would be left out.")] = False,
) -> None:
    """Print Hosts and Subnets for NetBox's devices and prefixes.

    It only reads NetBox, and applying its output installs nothing. What is left out goes to standard error. --site,
    --rack, --role, --status and --prefix may be repeated to take more, and --tag to take less.

    Exit status: 0, printed; 3, printed, but whole objects were skipped; 1, nothing printed.
    """
    from temper.clients import plain_http
    from temper.importers import netbox, netbox_api, values
    from temper.importers.findings import Findings
    from temper.importers.job import Options
    from temper.importers.manifests import namespace_name
    from temper.importers.netbox_devices import Filters
    from temper.importers.netbox_hosts import Access
    from temper.importers.netbox_prefixes import Wanted

    def name(flag: str, text: str | None) -> str | None:
        return None if text is None else checked(flag, text, values.name)

    given = {"--site": sites, "--rack": racks, "--role": roles, "--tag": tags, "--status": statuses}
    for flag, texts in given.items():
        if not all(text.strip() for text in texts or ()):  # NetBox would take it for no filter, and give every device
            raise typer.BadParameter("it is empty.", param_hint=flag)
    if no_subnets and (prefixes or vrf):
        raise typer.BadParameter("it cannot go with --prefix or --vrf.", param_hint="--no-subnets")
    if bmc == "ipmi" and bmc_ca_secret:
        raise typer.BadParameter("IPMI has no certificates.", param_hint="--bmc-ca-secret")
    filters = Filters(*(texts or [] for texts in given.values()))
    within = [checked("--prefix", text, values.cidr) for text in prefixes or ()]
    access = Access(
        site=checked("--temper-site", temper_site, values.site),
        credentials_secret=name("--credentials-secret", credentials_secret),
        ca_secret=name("--bmc-ca-secret", bmc_ca_secret),
    )
    options = Options(
        namespace=None if namespace is None else checked("--namespace", namespace, namespace_name),
        machine_class=name("--class", machine_class),
        network=checked("--network", network, values.network_name),
        provisioned=provisioned,
        bmc_scheme=values.bmc_scheme(bmc),
    )
    url = checked("URL", url, netbox_api.base_url)
    token = read_secret(token_file, "token") if token_file else os.environ.get(netbox_api.TOKEN_VARIABLE) or None
    if token:
        plain_http.check_command("The token", url, is_allowed=allow_plain_http)
    source = netbox_api.NetBox(url, token, ca_file, Findings())
    wanted = None if no_subnets else Wanted(within, vrf, everywhere=not (sites or racks))
    print_result(netbox.run(source, filters, wanted, access, options), strict=strict)
