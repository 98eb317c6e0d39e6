"""Reads a switch's name and port from an LLDP frame (IEEE 802.1AB). Pure: `neighbours.py` listens."""

import contextlib
from collections.abc import Iterator
from ipaddress import ip_address

MAX_TEXT = 256  # what the gateway accepts
ETHERNET_HEADER = 14
END, CHASSIS, PORT, TIME_TO_LIVE, PORT_DESCRIPTION, SYSTEM_NAME = range(6)
# A chassis and a port number the same forms of id differently.
_CHASSIS_MAC, _CHASSIS_ADDRESS, _PORT_MAC, _PORT_ADDRESS = 4, 5, 3, 4


def neighbour(frame: bytes) -> dict[str, str] | None:
    """None if the frame is malformed, and empty if the switch says that it is leaving."""
    fields = list(_fields(frame[ETHERNET_HEADER:]))
    if [kind for kind, value in fields[:3] if len(value) >= 2] != [CHASSIS, PORT, TIME_TO_LIVE]:
        return None
    values = dict(reversed(fields))  # the first of each kind counts
    if not any(values[TIME_TO_LIVE][:2]):
        return {}
    port = _id(values[PORT], _PORT_MAC, _PORT_ADDRESS)
    if values[PORT][0] in (_PORT_MAC, _PORT_ADDRESS):  # such a switch has the port's name in its description
        port = _text(values.get(PORT_DESCRIPTION, b"")) or port
    switch = _text(values.get(SYSTEM_NAME, b"")) or _id(values[CHASSIS], _CHASSIS_MAC, _CHASSIS_ADDRESS)
    return {"switch": switch, "port": port}


def _fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each has seven bits of type and nine of length. One that is cut short ends the frame."""
    at = 0
    while at + 2 <= len(data):
        kind, length = divmod(int.from_bytes(data[at : at + 2], "big"), 512)
        at += 2 + length
        if kind == END or at > len(data):
            return
        yield kind, data[at - length : at]


def _id(value: bytes, as_mac: int, as_address: int) -> str:
    form, body = value[0], value[1:]
    if form == as_address:
        with contextlib.suppress(ValueError):
            return str(ip_address(body[1:]))  # after the byte that names its family
    return body.hex(":")[:MAX_TEXT] if form in (as_mac, as_address) else _text(body)


def _text(value: bytes) -> str:
    return "".join(filter(str.isprintable, value.decode(errors="replace"))).strip()[:MAX_TEXT]
