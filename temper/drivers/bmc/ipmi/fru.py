"""The server's maker, model and serial numbers, from the BMC's first FRU device."""

import contextlib
import struct
from dataclasses import dataclass, field

from pyghmi.exceptions import PyghmiException
from pyghmi.ipmi.fru import FRU

from temper.api.host import Serials
from temper.api.problems import Transient, one_line
from temper.drivers.bmc.ipmi.commands import BUSY, GET_FRU_SIZE, NOT_OFFERED, READ_FRU, Answer, Command
from temper.drivers.bmc.ipmi.errors import turned_down
from temper.drivers.bmc.ipmi.line import Line
from temper.rules.hosts.identity import usable_serial

PIECES = (64, 32, 16, 8)
"""How many bytes to ask for at a time. A BMC does not say how many it can send."""
_TOO_MUCH = (0xC7, 0xC8, 0xC9, 0xCA)
_BOARD, _PRODUCT = 3, 4
"""Where the header has each area's offset. Offsets and lengths count eight bytes as one."""


@dataclass(frozen=True)
class Inventory:
    manufacturer: str | None = None
    model: str | None = None
    serials: Serials = field(default_factory=Serials)


class Unreadable(Transient):
    """The BMC answers, and is not busy, but does not hand over its FRU data."""


def read(line: Line) -> Inventory:
    """Empty only if the BMC has none. A read that fails raises, since a server may be known by what is here."""
    answer = line.ask(GET_FRU_SIZE, 0)
    if answer.code in NOT_OFFERED:
        return Inventory()
    size, by_words = struct.unpack_from("<HB", _data_of(line, GET_FRU_SIZE, answer, 3))
    device = _Device(line, size, unit=2 if by_words & 1 else 1)
    header = device.read(0, 8)
    if len(header) < 8 or header[0] != 1:
        return Inventory()
    board, product = (parse(place, device.area(header[place] * 8)) for place in (_BOARD, _PRODUCT))
    return Inventory(
        product.get("Manufacturer") or board.get("Board manufacturer"),
        product.get("Product name") or board.get("Board product name"),
        Serials(
            board=usable_serial(board.get("Board serial number")), product=usable_serial(product.get("Serial Number"))
        ),
    )


def parse(place: int, area: bytes) -> dict[str, str]:
    """Each area by itself, so that a damaged one does not cost the other."""
    header = bytearray([1, 0, 0, 0, 0, 0, 0, 0])
    header[place] = 1
    with contextlib.suppress(PyghmiException, IndexError, ValueError, struct.error):
        fields = FRU(rawdata=header + area).info
        return {name: one_line(value) for name, value in fields.items() if isinstance(value, str)}
    return {}


def _data_of(line: Line, command: Command, answer: Answer, at_least: int) -> bytes:
    if answer.code not in BUSY and (answer.code or len(answer.data) < at_least):
        raise Unreadable.of(turned_down(line.address, command, answer).problem)
    return line.data_of(command, answer)


class _Device:
    def __init__(self, line: Line, size: int, unit: int) -> None:
        self._line = line
        self._size = size
        self._unit = unit
        self._pieces = list(PIECES)

    def area(self, offset: int) -> bytes:
        head = self.read(offset, 8) if offset else b""
        return head + self.read(offset + 8, head[1] * 8 - 8) if len(head) == 8 else b""

    def read(self, offset: int, length: int) -> bytes:
        content, length = b"", min(length, self._size - offset)
        while (left := length - len(content)) >= self._unit:
            start, count = (offset + len(content)) // self._unit, min(left, self._pieces[0]) // self._unit
            answer = self._line.ask(READ_FRU, 0, *struct.pack("<HB", start, count))
            if answer.code in _TOO_MUCH and len(self._pieces) > 1:
                del self._pieces[0]
            else:
                content += _data_of(self._line, READ_FRU, answer, 2)[1 : 1 + left]  # after the count
        return content
