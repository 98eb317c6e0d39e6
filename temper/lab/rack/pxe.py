"""A simulated server's network boot. It asks and fetches as PXE firmware and iPXE do, over loopback.

It has its address already, and so stands in for the site's DHCP server too.
"""

import contextlib
import http.client
import io
import json
import logging
import random
import re
import socket
import time
import uuid
from ipaddress import IPv4Address
from pathlib import PurePosixPath
from urllib.parse import urljoin, urlsplit

import tftpy
from dpkt import dhcp

from temper.api.base import Json
from temper.lab import boot_iso
from temper.lab.folder import LOOPBACK
from temper.lab.rack.metal import Metal

logging.getLogger("tftpy").setLevel(logging.CRITICAL)

PATIENCE_SECONDS = 60
"""As long as UEFI firmware asks before it goes on to its next boot device."""
ASK_EVERY_SECONDS = 0.5
_AS_IPXE = [(77, b"iPXE"), (175, bytes([0x13, 1, 1, 0x24, 1, 1]))]


class NoBoot(Exception):
    pass


class Pxe:
    def __init__(self, metal: Metal, ports: dict[str, int]) -> None:
        self._metal = metal
        self._server = metal.server
        self._ports = ports

    def load_agent(self, seconds: float) -> Json | None:
        """The agent's settings, or None if no boot came about in that time."""
        deadline = time.monotonic() + seconds
        while True:
            with contextlib.suppress(NoBoot, OSError, http.client.HTTPException, tftpy.TftpException):
                return self._load()
            if time.monotonic() > deadline:
                return None
            time.sleep(ASK_EVERY_SECONDS)

    def _load(self) -> Json:
        offer = self._ask(dhcp.DHCPDISCOVER, "dhcp")
        if "no-dhcp" in self._server.faults:
            raise NoBoot
        if 43 not in dict(offer.opts):
            offer = self._ask(dhcp.DHCPREQUEST, "pxe")
        loader, client = (
            io.BytesIO(),
            tftpy.TftpClient(
                str(IPv4Address(offer.siaddr)), self._ports["tftp"], {"blksize": 1468}, self._server.address
            ),
        )
        client.download(_file_in(offer), loader, timeout=1)
        _require_filler(_file_in(offer), loader.getvalue())

        url = _file_in(self._ask(dhcp.DHCPDISCOVER, "dhcp", *_AS_IPXE))
        ((kernel, initrd),) = re.findall(r"^kernel (\S+) .* && initrd (\S+)", self._fetch(url).decode(), re.MULTILINE)
        _require_filler(kernel, self._fetch(urljoin(url, kernel)))
        archives, root = self._fetch(urljoin(url, initrd)), boot_iso.filler("root.cpio.zst")
        if not archives.endswith(root):
            raise NoBoot
        return dict(json.loads(archives[archives.index(b"{") : -len(root)]))

    def _ask(self, kind: int, service: str, *options: tuple[int, bytes]) -> dhcp.DHCP:
        server = self._server
        client_type = 0 if server.boot_mode == "Legacy" else 7
        request = dhcp.DHCP(xid=random.getrandbits(32), chaddr=bytes.fromhex(server.mac.replace(":", "")))
        request.opts = [
            (dhcp.DHCP_OPT_MSGTYPE, bytes([kind])),
            (dhcp.DHCP_OPT_VENDOR_ID, f"PXEClient:Arch:{client_type:05}:UNDI:003016".encode()),
            (93, client_type.to_bytes(2)),
            (97, b"\0" + uuid.UUID(server.uuid).bytes_le),
            *options,
        ]
        with socket.socket(type=socket.SOCK_DGRAM) as line:
            line.settimeout(ASK_EVERY_SECONDS)
            line.bind((server.address, 0))
            with self._metal.powered():
                line.sendto(bytes(request), (LOOPBACK, self._ports[service]))
            return dhcp.DHCP(line.recv(1500))

    def _fetch(self, url: str) -> bytes:
        with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
            connection.connect()
            with self._metal.powered():
                connection.request("GET", urlsplit(url).path)
            response = connection.getresponse()
            if response.status != 200:
                raise NoBoot
            return response.read()


def _file_in(offer: dhcp.DHCP) -> str:
    return str(offer.file.rstrip(b"\0").decode())


def _require_filler(path: str, content: bytes) -> None:
    if content != boot_iso.filler(PurePosixPath(path).name):
        raise NoBoot
