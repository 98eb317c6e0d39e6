"""`temper host discover`."""

import contextlib
import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from temper.cli.connection import with_kube
from temper.cli.options import NOT_WELL, Namespace, Yes, checked, confirm
from temper.cli.output import print_table, say

if TYPE_CHECKING:
    from temper.api.host import Host
    from temper.commands.discovery import Cluster, Found, LeftOut, Search
    from temper.drivers.bmc.probe import Greeting


def discover(
    cidr: Annotated[str, typer.Argument(metavar="CIDR", help="At most 4,096 addresses, or a single one.")],
    credentials_secret: Annotated[
        str, typer.Option(metavar="NAME", help="The Secret with the BMCs' username and password.")
    ],
    namespace: Namespace = None,
    ca_secret: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Its ca.crt is the BMCs' CA. Over Redfish, no others get the login."),
    ] = None,
    site: Annotated[str, typer.Option(help="The Hosts' site.")] = "default",
    protocol: Annotated[
        Literal["redfish", "ipmi"] | None, typer.Option(help="Only this one. Default: IPMI where there is no Redfish.")
    ] = None,
    redfish_ports: Annotated[str, typer.Option(help="For HTTPS, such as 443,8443 or 8000-8009.")] = "443",
    ipmi_ports: Annotated[str, typer.Option(help="Likewise for IPMI.")] = "623",
    rate: Annotated[int, typer.Option(min=1, max=200, help="The most probes or logins that begin in a second.")] = 20,
    revisit: Annotated[
        bool, typer.Option("--revisit", help="Also log in to BMCs that Hosts have, to find their other systems.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Find the BMCs in a range of addresses, and print a Host for each new server. It changes nothing.

    It runs on this computer. Only what shows itself to be a BMC gets the login, once. Before that goes to
    certificates that no CA vouches for, it shows them and asks. All but the manifests goes to standard error.

    Exit status: 0, every server that was found is printed or is a Host; 3, some are left out; 1, no BMC was found.
    """
    from temper.commands import discovery
    from temper.importers import values
    from temper.importers.manifests import namespace_name
    from temper.rules.hosts.discovery import addresses_in, ports_in

    search = discovery.Search(
        checked("CIDR", cidr, addresses_in),
        [] if protocol == "ipmi" else checked("--redfish-ports", redfish_ports, ports_in),
        [] if protocol == "redfish" else checked("--ipmi-ports", ipmi_ports, ports_in),
        rate,
    )
    login = checked("--credentials-secret", credentials_secret, values.name)
    ca = None if ca_secret is None else checked("--ca-secret", ca_secret, values.name)
    site, place = checked("--site", site, values.site), namespace and checked("--namespace", namespace, namespace_name)
    cluster = with_kube(lambda kube: discovery.read_cluster(kube, place or kube.default_namespace, login, ca))
    search_and_print(search, cluster, site, revisit=revisit, yes=yes)


def search_and_print(search: "Search", cluster: "Cluster", site: str, *, revisit: bool, yes: bool) -> None:
    from temper.api.problems import UserError
    from temper.commands import discovery
    from temper.importers.importer import counted
    from temper.importers.output import document_of

    with contextlib.redirect_stdout(sys.stderr):
        say(f"Asking {counted(len(search.addresses), 'address')} for a BMC, with no login, at {search.rate} a second.")
        answers = discovery.probe(search, cluster.ca)
        bmcs, passed_over = discovery.choose(answers, cluster, revisit=revisit)
        _print_left_out(passed_over)
        if not any(answer.is_bmc for answer in answers):
            raise UserError("No BMC answers. Check the range, the ports, and that this computer reaches their network.")
        _confirm_certificates([bmc for bmc in bmcs if bmc.unvouched], cluster, yes=yes)
        found, left_out = discovery.visit(bmcs, cluster, search.rate)
        hosts = discovery.hosts_for(found, cluster, site)
        _print_left_out(left_out)
        faults = sum(one.is_fault for one in (*passed_over, *left_out))
        _print_summary(hosts, found, cluster, faults)
    sys.stdout.writelines(map(document_of, [*discovery.pins_for(found, cluster), *hosts]))
    if faults:
        raise typer.Exit(NOT_WELL)


def _print_left_out(left_out: list["LeftOut"]) -> None:
    for one in left_out:
        say(f"{one.address} is {'left out' if one.is_fault else 'passed over'}. {one.why}")


def _confirm_certificates(bmcs: list["Greeting"], cluster: "Cluster", *, yes: bool) -> None:
    from temper.commands.certificates import fingerprint_of

    if bmcs:
        print_table(
            ["BMC", "CERTIFICATE'S SHA-256"], [[bmc.address, fingerprint_of(bmc.unvouched or "")] for bmc in bmcs]
        )
        confirm(
            "No CA vouches for these certificates. Whoever holds the key to one, a BMC or not, will be sent the"
            f" password in Secret {cluster.login_secret}.",
            yes=yes,
        )


def _print_summary(hosts: list["Host"], found: list["Found"], cluster: "Cluster", faults: int) -> None:
    from temper.api.host import Power
    from temper.importers.importer import counted

    rows = []
    for host, one in zip(hosts, found, strict=True):
        model = " ".join(filter(None, (one.server.hardware.manufacturer, one.server.hardware.model)))
        boots_by = "Network" if one.needs_network_boot else "VirtualMedia"
        rows.append([host.name, one.server.address, model[:40], one.power, boots_by, str(len(host.spec.nics))])
    if rows:
        print_table(["HOST", "BMC", "MODEL", "POWER", "BOOT", "MACS"], rows)
    say(f"Found {counted(len(hosts), 'new server')}." + (f" Left out for a fault: {faults}." if faults else ""))
    advice = {
        "Booted from the network: {}. The site's gateway needs --network-boot.": sum(
            one.needs_network_boot for one in found
        ),
        "With no bootMAC, since the BMC lists several or none: {}. Give each that of its cabled interface.": sum(
            not host.spec.boot_mac for host in hosts
        ),
        "Powered on: {}. Temper holds each until you adopt it or take it over.": sum(
            one.power != Power.OFF for one in found
        ),
    }
    for text, count in advice.items():
        if count:
            say(text.format(counted(count, "Host")))
    if hosts and not cluster.sees_all_hosts:
        say(f"You may not list the Hosts outside {cluster.namespace}, so some of these may be Hosts there.")
