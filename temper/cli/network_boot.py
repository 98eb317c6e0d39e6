"""`temper network-boot`."""

from ipaddress import IPv4Address
from typing import Annotated, Literal

import typer

from temper.cli.options import checked

app = typer.Typer(
    help="What a site needs to boot servers from the network.", no_args_is_help=True, rich_markup_mode=None
)

_PLACES = {
    "dnsmasq": "# For Temper. Put this in a file of /etc/dnsmasq.d, and restart dnsmasq.",
    "kea": '// For Temper. Put this just after `"Dhcp4": {` in kea-dhcp4.conf, or merge it if the key is there.',
}


@app.command("dhcp-config")
def dhcp_config(
    server: Annotated[Literal["dnsmasq", "kea"], typer.Argument(help="The site's DHCP server.")],
    address: Annotated[str, typer.Option(help="The gateway's --network-boot-address.")],
    port: Annotated[int, typer.Option(min=1, max=65535, help="The gateway's --network-boot-port.")] = 8080,
    secure_boot: Annotated[bool, typer.Option("--secure-boot", help="All UEFI servers run under Secure Boot.")] = False,
    secure_boot_mac: Annotated[
        list[str] | None, typer.Option(help="The server with this boot MAC does. May be repeated.")
    ] = None,
    next_server_only: Annotated[
        bool, typer.Option("--next-server-only", help="Only what Secure Boot and Arm need beside the gateway's proxy.")
    ] = False,
) -> None:
    """Print the lines with which the site's own DHCP server sends servers to the gateway.

    They are for a gateway with `--network-boot files`. It needs no cluster, and changes nothing.
    """
    from temper.api.problems import UserError
    from temper.commands import site_dhcp
    from temper.importers import values

    gateway = checked("--address", address, _reachable)
    macs = tuple(sorted({checked("--secure-boot-mac", mac, values.mac) for mac in secure_boot_mac or ()}))
    if sum(map(bool, (secure_boot, macs, next_server_only))) > 1:
        raise UserError("Give only one of --secure-boot, --secure-boot-mac and --next-server-only.")
    site, is_kea = site_dhcp.Site(gateway, port, secure_boot, macs), server == "kea"
    print(_PLACES[server])
    if next_server_only:
        print((site_dhcp.next_server_for_kea if is_kea else site_dhcp.next_server_for_dnsmasq)(gateway))
    else:
        print((site_dhcp.for_kea if is_kea else site_dhcp.for_dnsmasq)(site))


def _reachable(text: str) -> IPv4Address:
    try:
        address = IPv4Address(text.strip())
    except ValueError:
        raise ValueError("must be an IPv4 address, such as 192.0.2.2, since DHCP's next-server is one") from None
    if address.is_unspecified or address.is_loopback or address.is_multicast or address.is_reserved:
        raise ValueError("must be an address at which the servers reach the gateway")
    return address
