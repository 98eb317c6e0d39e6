"""Whether what runs on a simulated server finds its NICs, and its addresses. Only `new-macs` takes a NIC away."""

import ast
import json
import re
from ipaddress import ip_address
from pathlib import Path

from temper.agent import new_macs
from temper.api.base import Json
from temper.lab.rack.server import Server
from temper.rules.network.new_board import macs_of


def _found(server: Server, network: Json | None) -> list[bool]:
    macs = macs_of(network).values() if "new-macs" in server.faults else ()
    return [mac in (server.mac, server.second_mac) for mac in macs]


def on_loopback(addresses: list[str]) -> list[str]:
    """Only these can a simulated system have, since the lab listens on no others."""
    return [text for text in addresses if (address := ip_address(text)).is_loopback and address.version == 4]


def agent_is_online(server: Server, network: Json | None) -> bool:
    """It sets up what it can, as a bond that lacks a member."""
    return any(_found(server, network) or [True])


def system_is_online(server: Server, root: Path, network: Json | None, vendor_data: str) -> bool:
    """As with cloud-init, the seed's network counts only at the first boot, and a boot hook runs at each."""
    rendered = root / "etc/netplan/50-cloud-init.yaml"
    if not rendered.exists():
        for file in (root / new_macs.STATE, rendered):
            file.parent.mkdir(parents=True, exist_ok=True)
        rendered.write_text(json.dumps(network))
    if vendor_data.startswith("#cloud-boothook"):
        first, wanted = ast.literal_eval(re.findall(r"^main(.+)$", vendor_data, re.MULTILINE)[-1])
        new_macs.rewrite(first, wanted, root)
    return all(_found(server, json.loads(rendered.read_text())))
