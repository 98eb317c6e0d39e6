"""Listens on every NIC for its switch's LLDP. Nothing is sent."""

import contextlib
import select
import socket
import struct
import time
from dataclasses import dataclass, field
from pathlib import Path

from temper.agent.linux import lldp
from temper.agent.linux.network import nics
from temper.agent.linux.sysfs import read

ANNOUNCED_WITHIN = 35
"""Switches send every 30 seconds."""
POLL_SECONDS = 2
ETHERTYPE = 0x88CC
NEAREST_BRIDGE = bytes.fromhex("0180c200000e")
SOL_PACKET, ADD_MEMBERSHIP, MULTICAST = 263, 1, 0  # from linux/if_packet.h


@dataclass
class Port:
    ear: socket.socket
    carrier: bool = False
    since: float = field(default_factory=time.monotonic)
    """When the carrier last came or went."""
    heard: dict[str, str] = field(default_factory=dict)


class Neighbours:
    def __init__(self) -> None:
        self._ports: dict[str, Port] = {}

    def of(self, name: str) -> dict[str, str]:
        return port.heard if (port := self._ports.get(name)) else {}

    def is_settled(self, name: str) -> bool:
        """Whether its switch has been heard, or would have been by now."""
        port = self._ports.get(name)
        return port is not None and (bool(port.heard) or time.monotonic() > port.since + ANNOUNCED_WITHIN)

    def listen(self) -> None:
        """Never returns."""
        while True:
            for name in nics().values():
                with contextlib.suppress(OSError):  # it has just gone
                    self._watch(name)
            ports = {port.ear: port for port in self._ports.values()}
            until = time.monotonic() + POLL_SECONDS
            while (left := until - time.monotonic()) > 0:
                for ear in select.select(list(ports), [], [], left)[0]:
                    with contextlib.suppress(OSError):  # a link that goes down says so once
                        if (heard := lldp.neighbour(ear.recv(9216))) is not None:
                            ports[ear].heard = heard

    def _watch(self, name: str) -> None:
        if name not in self._ports:
            # With no protocol it gets nothing until it is bound, and so no frame of another NIC.
            ear = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, 0)
            ear.bind((name, ETHERTYPE))
            group = struct.pack("iHH8s", socket.if_nametoindex(name), MULTICAST, len(NEAREST_BRIDGE), NEAREST_BRIDGE)
            ear.setsockopt(SOL_PACKET, ADD_MEMBERSHIP, group)
            self._ports[name] = Port(ear)
        port, carrier = self._ports[name], read(Path("/sys/class/net", name, "carrier")) == "1"
        if carrier != port.carrier:
            port.carrier, port.since = carrier, time.monotonic()
