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
    secure_boot_mac: Annotated[
        list[str] | None, typer.Option(help="The boot MAC of an x86-64 server under Secure Boot. May be repeated.")
    ] = None,
    arm_mac: Annotated[list[str] | None, typer.Option(help="The boot MAC of an Arm server. May be repeated.")] = None,
    next_server_only: Annotated[
        bool, typer.Option("--next-server-only", help="Only what Secure Boot and Arm need beside the gateway's proxy.")
    ] = False,
) -> None:
    """Print the lines with which the site's own DHCP server sends servers to the gateway.

    They are for a gateway with `--network-boot files`. It needs no cluster, and changes nothing.
    """
    from temper.api.fields import Architecture
    from temper.api.problems import UserError
    from temper.commands import site_dhcp
    from temper.importers import values

    gateway = checked("--address", address, _reachable)
    signed: dict[str, Architecture] = {
        checked("--secure-boot-mac", mac, values.mac): "amd64" for mac in secure_boot_mac or ()
    }
    signed |= {checked("--arm-mac", mac, values.mac): "arm64" for mac in arm_mac or ()}
    if signed and next_server_only:
        raise UserError("--next-server-only is for all servers, and takes no MACs. Leave out one or the other.")
    site, is_kea = site_dhcp.Site(gateway, port, signed), server == "kea"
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
