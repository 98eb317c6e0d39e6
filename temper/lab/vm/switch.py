"""A switch port that carries one tagged VLAN and nothing else. QEMU's own network knows no tags."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable

VLAN = 30
_TAG = b"\x81\x00" + VLAN.to_bytes(2)
_TYPE_AT = 12  # after the two MACs


@contextlib.asynccontextmanager
async def tagged_port() -> AsyncIterator[tuple[int, int]]:
    """Gives QEMU two sockets: one for the guest's NIC, and one for the untagged network."""
    (nic, from_nic), (network, from_network) = socket.socketpair(), socket.socketpair()
    nic_reader, nic_writer = await asyncio.open_connection(sock=from_nic)
    network_reader, network_writer = await asyncio.open_connection(sock=from_network)
    with nic, network, contextlib.closing(nic_writer), contextlib.closing(network_writer):
        relays = asyncio.gather(_relay(nic_reader, network_writer, _untag), _relay(network_reader, nic_writer, _tag))
        try:
            yield nic.fileno(), network.fileno()
        finally:
            relays.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await relays


def _tag(frame: bytes) -> bytes:
    return frame[:_TYPE_AT] + _TAG + frame[_TYPE_AT:]


def _untag(frame: bytes) -> bytes | None:
    return frame[:_TYPE_AT] + frame[_TYPE_AT + len(_TAG) :] if frame.startswith(_TAG, _TYPE_AT) else None


async def _relay(
    source: asyncio.StreamReader, target: asyncio.StreamWriter, change: Callable[[bytes], bytes | None]
) -> None:
    """On a socket, QEMU puts each frame's length before it."""
    while True:
        length = int.from_bytes(await source.readexactly(4))
        if frame := change(await source.readexactly(length)):
            target.write(len(frame).to_bytes(4) + frame)
            await target.drain()
