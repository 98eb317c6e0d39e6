"""A proxy DHCP server, as the PXE specification has it. It names a boot file, and never an address."""

import asyncio
import struct
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import cast
from uuid import UUID

import dpkt
from dpkt import dhcp

from temper.rules.network.boot_files import HTTP_CLIENT, IPXE_USER_CLASS, PXE_CLIENT

Peer = tuple[str, int]

VENDOR_OPTIONS, USER_CLASS, RELAY_INFORMATION, CLIENT_TYPE, CLIENT_UUID, IPXE_FEATURES = 43, 77, 82, 93, 97, 175
CLIENT_PORT, BROADCAST = 68, "255.255.255.255"
SMALLEST_PACKET = 300
"""Relays and old firmware drop shorter ones."""
LARGEST_PACKET = 1500
"""Firmware sends no fragments, and the time to parse a packet grows with the square of its size."""
_USE_THIS_FILE = bytes([6, 1, 8, 255])
"""PXE's discovery control: load the file of this offer, and look for no boot server."""
_IPXE_HTTP, _IPXE_BZIMAGE, _IPXE_EFI = 0x13, 0x18, 0x24


@dataclass(frozen=True)
class BootRequest:
    mac: str
    uuid: str | None
    client_type: int
    runs_ipxe: bool
    """One that can start Linux by HTTP. That in a NIC's own ROM may be built without."""
    packet: dhcp.DHCP


def read_request(datagram: bytes, kind: int) -> BootRequest | None:
    """None for all but a DHCP message of this kind from firmware that wants to boot."""
    if len(datagram) > LARGEST_PACKET:
        return None
    try:
        packet = dhcp.DHCP(datagram)
        options = dict(packet.opts)
        (client_type,) = struct.unpack_from("!H", options[CLIENT_TYPE])
    except (dpkt.Error, LookupError, struct.error):
        return None
    is_boot = options.get(dhcp.DHCP_OPT_VENDOR_ID, b"").startswith((PXE_CLIENT.encode(), HTTP_CLIENT.encode()))
    header = (packet.op, packet.magic, packet.hln, options.get(dhcp.DHCP_OPT_MSGTYPE))
    if not is_boot or header != (dhcp.DHCP_OP_REQUEST, dhcp.DHCP_MAGIC, 6, bytes([kind])):
        return None
    identifier, features = options.get(CLIENT_UUID, b""), _codes_in(options.get(IPXE_FEATURES, b""))
    can_boot_linux = _IPXE_HTTP in features and bool(features & {_IPXE_BZIMAGE, _IPXE_EFI})
    return BootRequest(
        mac=packet.chaddr.hex(":"),
        uuid=str(UUID(bytes_le=identifier[1:])) if len(identifier) == 17 else None,
        client_type=client_type,
        runs_ipxe=options.get(USER_CLASS) == IPXE_USER_CLASS.encode() and can_boot_linux,
        packet=packet,
    )


def _codes_in(nested: bytes) -> set[int]:
    codes = set()
    while len(nested) > 1:
        codes.add(nested[0])
        nested = nested[2 + nested[1] :]
    return codes


def write_answer(request: BootRequest, kind: int, address: IPv4Address, file: str) -> bytes:
    asked, options = request.packet, dict(request.packet.opts)
    by_http = options[dhcp.DHCP_OPT_VENDOR_ID].startswith(HTTP_CLIENT.encode())
    answer = dhcp.DHCP(op=dhcp.DHCP_OP_REPLY, xid=asked.xid, chaddr=asked.chaddr, file=file.encode())
    answer.ciaddr, answer.giaddr, answer.siaddr = asked.ciaddr, asked.giaddr, int(address)
    answer.flags = asked.flags if asked.ciaddr else 0x8000  # with no address to send it to, a relay must broadcast it
    answer.opts = [
        (dhcp.DHCP_OPT_MSGTYPE, bytes([kind])),
        (dhcp.DHCP_OPT_SERVER_ID, address.packed),
        (dhcp.DHCP_OPT_VENDOR_ID, (HTTP_CLIENT if by_http else PXE_CLIENT).encode()),
        # Some UEFI firmware ignores an offer that has this. Without it, all ask once more, on the PXE port.
        *[(VENDOR_OPTIONS, _USE_THIS_FILE)] * (request.client_type == 0 or request.runs_ipxe),
        *((code, options[code]) for code in (CLIENT_UUID, RELAY_INFORMATION) if code in options),
    ]
    return bytes(answer).ljust(SMALLEST_PACKET, b"\0")


class Responder(asyncio.DatagramProtocol):
    """On the DHCP port it answers a DISCOVER with an OFFER, and on the PXE port a REQUEST with an ACK."""

    def __init__(
        self, address: IPv4Address, file_for: Callable[[BootRequest], str | None], *, is_pxe_port: bool
    ) -> None:
        self._address = address
        self._file_for = file_for
        self._is_pxe_port = is_pxe_port
        self._transport: asyncio.DatagramTransport | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """It answers from its first socket, which has its address. That decides on which link a broadcast leaves."""
        self._transport = self._transport or cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, datagram: bytes, peer: Peer) -> None:
        asks, answers = (dhcp.DHCPREQUEST, dhcp.DHCPACK) if self._is_pxe_port else (dhcp.DHCPDISCOVER, dhcp.DHCPOFFER)
        if self._transport and (request := read_request(datagram, asks)) and (file := self._file_for(request)):
            self._transport.sendto(write_answer(request, answers, self._address, file), self._way_back(request, peer))

    def _way_back(self, request: BootRequest, peer: Peer) -> Peer:
        assert self._transport
        if request.packet.giaddr and not self._is_pxe_port:
            return str(IPv4Address(request.packet.giaddr)), self._transport.get_extra_info("sockname")[1]
        return (BROADCAST, CLIENT_PORT) if IPv4Address(peer[0]).is_unspecified else peer
