"""What the BMC does with each command of a session. An answer begins with its completion code."""

import struct
import time
import uuid

from temper.lab.rack.ipmi import fru
from temper.lab.rack.ipmi.sessions import ADMINISTRATOR, OPERATOR, USER
from temper.lab.rack.server import Server

OK, NO_PARAMETER, NO_COMMAND, BAD_LENGTH, TOO_MUCH = b"\x00", b"\x80", b"\xc1", b"\xc7", b"\xca"
ABSENT, BAD_VALUE, FORBIDDEN, NOT_NOW, FAILED = b"\xcb", b"\xcc", b"\xd4", b"\xd5", b"\xff"
CHASSIS_CONTROL, SET_BOOT_OPTIONS = (0x00, 0x02), (0x00, 0x08)
LAPSE_SECONDS = 60
SHORT_READ_BYTES = 16
SUPERMICRO = 10876
PLACEHOLDER = "To be filled by O.E.M."

_VALID, _PERSISTENT, _EFI, _NOT_BY_THE_TIMER = 0x80, 0x40, 0x20, 0x08
_TARGETS = {0x00: "None", 0x04: "Pxe", 0x08: "Hdd"}
_SUPERMICRO_UEFI_DISK = 0x24
_POWER_FAULT = 0x08
_SUPPLY_HAS_FAILED = struct.pack("<HBIHBBBB3s", 1, 2, 1767601800, 0x20, 4, 0x08, 2, 0x6F, b"\x01\xff\xff")


class Chassis:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._clearing = 0
        self._flags = bytes(5)
        self._flags_set_at: float | None = None
        self._is_lit = False

    async def serve(self, command: tuple[int, int], data: bytes, privilege: int) -> bytes:
        """`command` is the network function and the command's number."""
        self._let_flags_lapse()
        if command == CHASSIS_CONTROL:
            return await self._control(data) if privilege >= OPERATOR else FORBIDDEN
        for_boot = ADMINISTRATOR if "ipmi-boot-needs-admin" in self._server.faults else OPERATOR
        handlers = {
            (0x00, 0x01): (USER, self._status),
            (0x00, 0x04): (OPERATOR, self._identify),
            SET_BOOT_OPTIONS: (for_boot, self._set_boot_option),
            (0x00, 0x09): (OPERATOR, self._get_boot_option),
            (0x06, 0x01): (USER, self._device_id),
            (0x06, 0x37): (USER, self._guid),
            (0x0A, 0x10): (USER, self._fru_size),
            (0x0A, 0x11): (USER, self._read_fru),
            (0x0A, 0x43): (USER, self._sel_entry),
        }
        if command not in handlers:
            return NO_COMMAND
        needed, handler = handlers[command]
        try:
            return handler(data) if privilege >= needed else FORBIDDEN
        except (IndexError, struct.error):
            return BAD_LENGTH

    async def _control(self, data: bytes) -> bytes:
        server = self._server
        if data == b"\x00":
            await server.power_off()
        elif data == b"\x01":
            await self._power_on()
        elif data in (b"\x02", b"\x03"):  # a power cycle and a reset
            if server.power == "Off":
                return NOT_NOW
            await server.power_off()
            await self._power_on()
        elif data != b"\x05":
            return BAD_VALUE
        elif server.power == "On":
            server.counts["shutdowns"] += 1
            if "ignores-shutdown" not in server.faults:
                await server.power_off()
        elif "ipmi-shutdown-is-button" in server.faults:
            await self._power_on()
        else:
            return NOT_NOW
        return OK

    async def _power_on(self) -> None:
        self._flags_set_at = None
        await self._server.power_on()

    def _status(self, _: bytes) -> bytes:
        fault = _POWER_FAULT * ("psu-fails" in self._server.faults)
        return OK + bytes([fault | (self._server.power == "On"), 0, 0x40 | (0x20 if self._is_lit else 0)])

    def _identify(self, data: bytes) -> bytes:
        self._is_lit = not data or any(data)
        return OK

    def _set_boot_option(self, data: bytes) -> bytes:
        parameter = data[0] & 0x7F
        if parameter == 3:
            self._clearing = data[1]
        elif parameter == 5:
            return self._set_flags(struct.unpack("5s", data[1:])[0])
        elif parameter not in (0, 4):  # "set in progress" and the firmware's acknowledgement, which change nothing here
            return NO_PARAMETER
        return OK

    def _set_flags(self, flags: bytes) -> bytes:
        server, targets = self._server, _TARGETS
        if "ipmi-supermicro" in server.faults and flags[0] & _EFI:
            targets = _TARGETS | {_SUPERMICRO_UEFI_DISK: "Hdd", 0x08: "None"}
        if (target := targets.get(flags[1] & 0x3C)) is None:
            return BAD_VALUE
        if "ipmi-ignores-flags" not in server.faults:
            self._flags, self._flags_set_at = flags, time.monotonic()
            server.boot_override = target if flags[0] & _VALID else "None"
            server.boot_once = not flags[0] & _PERSISTENT
            server.boot_mode = "UEFI" if flags[0] & _EFI else "Legacy"
        return OK

    def _get_boot_option(self, data: bytes) -> bytes:
        flags = bytes(5) if self._server.boot_override == "None" else self._flags
        value = {0: b"\x00", 3: bytes([self._clearing]), 4: bytes(2), 5: flags}.get(data[0])
        return NO_PARAMETER if value is None else OK + bytes([1, data[0]]) + value

    def _let_flags_lapse(self) -> None:
        seconds = 0 if "ipmi-flags-lapse" in self._server.faults else LAPSE_SECONDS
        is_timed = self._flags_set_at is not None and not self._clearing & _NOT_BY_THE_TIMER
        if is_timed and time.monotonic() - (self._flags_set_at or 0) >= seconds:
            self._server.boot_override, self._flags_set_at = "None", None

    def _device_id(self, _: bytes) -> bytes:
        maker = SUPERMICRO if "ipmi-supermicro" in self._server.faults else 0
        return OK + bytes([0x20, 1, 1, 0, 0x02, 0x88]) + maker.to_bytes(3, "little") + bytes(2)

    def _guid(self, _: bytes) -> bytes:
        faults, guid = self._server.faults, uuid.UUID(self._server.uuid)
        if "ipmi-no-guid" in faults:
            return NO_COMMAND
        if "ipmi-guid-reversed" in faults:
            return OK + guid.bytes[::-1]
        return OK + (guid.bytes if "ipmi-guid-rfc-4122" in faults else guid.bytes_le)

    def _sel_entry(self, _: bytes) -> bytes:
        return OK + b"\xff\xff" + _SUPPLY_HAS_FAILED if "psu-fails" in self._server.faults else ABSENT

    def _fru_size(self, data: bytes) -> bytes:
        return ABSENT if data[0] else OK + struct.pack("<HB", fru.SIZE, 0)

    def _read_fru(self, data: bytes) -> bytes:
        server, (device, offset, count) = self._server, struct.unpack("<BHB", data)
        if device:
            return ABSENT
        if "ipmi-fru-fails" in server.faults:
            return FAILED
        if count > SHORT_READ_BYTES and "ipmi-short-fru-reads" in server.faults:
            return TOO_MUCH
        maker = "Supermicro" if "ipmi-supermicro" in server.faults else "Temper"
        board, product = (PLACEHOLDER, "0123456789") if "ipmi-no-serial" in server.faults else server.serials.values()
        piece = fru.image(maker, "Temper lab server", board, product)[offset : offset + count]
        return OK + bytes([len(piece)]) + piece
