"""A TFTP server that only sends (RFC 1350), with the options for block size and file size (RFC 2347 to 2349)."""

import asyncio
import contextlib
import itertools
import logging
import socket
import struct
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any, cast

from tftpy import TftpException
from tftpy.TftpPacketFactory import TftpPacketFactory
from tftpy.TftpPacketTypes import TftpPacketACK, TftpPacketDAT, TftpPacketERR, TftpPacketOACK, TftpPacketRRQ
from tftpy.TftpShared import TftpErrors

from temper.ramdisk.slot import BootFile
from workers.gateway.netboot.dhcp import Peer

logging.getLogger("tftpy").disabled = True
logging.getLogger("tftpy.TftpPacketTypes").disabled = True  # it would log each odd packet that anyone sends

USUAL_BLOCK, LARGEST_BLOCK = 512, 1428
"""The latter crosses a tunnel in one piece. Firmware is bad at putting fragments together."""
RESEND_SECONDS, RESENDS = 1, 5
MAX_TRANSFERS, MAX_FOR_ONE_PEER = 2000, 8


def read_packet(datagram: bytes) -> Any:
    """None if it is malformed."""
    with contextlib.suppress(TftpException, struct.error, UnicodeError, LookupError):
        return TftpPacketFactory().parse(datagram)
    return None


def _encoded(packet: Any, **fields: object) -> bytes:
    for name, value in fields.items():
        setattr(packet, name, value)
    return cast(bytes, packet.encode().buffer)


def agree(asked: dict[str, str], size: int) -> dict[str, str]:
    """The options that are granted."""
    asked = {name.lower(): value for name, value in asked.items()}
    granted = {"tsize": str(size)} if "tsize" in asked else {}
    if (block := asked.get("blksize", "")).isdigit() and int(block) >= USUAL_BLOCK:
        granted["blksize"] = str(min(int(block), LARGEST_BLOCK))
    return granted


class TftpServer(asyncio.DatagramProtocol):
    def __init__(self, find: Callable[[str, str], Awaitable[BootFile | None]]) -> None:
        """`find` takes a path, and the address that asks for it."""
        self._find = find
        self._transfers: dict[Peer, asyncio.Task[None]] = {}
        self._by_host: Counter[str] = Counter()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    def connection_lost(self, _: Exception | None) -> None:
        for transfer in self._transfers.values():
            transfer.cancel()

    def datagram_received(self, datagram: bytes, peer: Peer) -> None:
        is_busy = len(self._transfers) >= MAX_TRANSFERS or self._by_host[peer[0]] >= MAX_FOR_ONE_PEER
        if is_busy or peer in self._transfers or len(datagram) > USUAL_BLOCK:
            return  # the client asks again
        if datagram.endswith(b"\0\0"):  # padding, which tftpy would take for an option with no name
            datagram = datagram.rstrip(b"\0") + b"\0"
        if isinstance(request := read_packet(datagram), TftpPacketRRQ):
            self._by_host[peer[0]] += 1
            self._transfers[peer] = asyncio.create_task(self._serve(request, peer))

    async def _serve(self, request: Any, peer: Peer) -> None:
        try:
            if (file := await self._find(request.filename, peer[0])) is None:
                self._transport.sendto(_encoded(TftpPacketERR(), errorcode=TftpErrors.FileNotFound), peer)
                return
            with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as line:
                line.setblocking(False)
                line.bind((self._transport.get_extra_info("sockname")[0], 0))
                line.connect(peer)
                await _send_file(line, file, agree(request.options, file.size))
        finally:
            del self._transfers[peer]
            self._by_host -= Counter([peer[0]])


async def _send_file(line: socket.socket, file: BootFile, options: dict[str, str]) -> None:
    """Raises OSError if the client goes away or has had enough, as firmware does once it knows the size."""
    if options:
        await _deliver(line, _encoded(TftpPacketOACK(), options=options), 0)
    size = int(options.get("blksize", USUAL_BLOCK))
    for count in itertools.count(1):
        data, number = file.read((count - 1) * size, size), count % 2**16  # the numbers start over in a large file
        await _deliver(line, _encoded(TftpPacketDAT(), blocknumber=number, data=data), number)
        if len(data) < size:
            return


async def _deliver(line: socket.socket, packet: bytes, number: int) -> None:
    loop = asyncio.get_running_loop()
    for _ in range(RESENDS):
        await loop.sock_sendall(line, packet)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(RESEND_SECONDS):
                while True:  # to resend on an old ACK would double every packet from there on
                    answer = read_packet(await loop.sock_recv(line, USUAL_BLOCK))
                    if not isinstance(answer, TftpPacketACK):
                        raise ConnectionAbortedError
                    if answer.blocknumber == number:
                        return
    raise ConnectionResetError
