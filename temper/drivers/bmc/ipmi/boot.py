"""The boot flags, by which the firmware learns where to boot from once."""

from temper.api.host import BootMode
from temper.drivers.bmc.ipmi.commands import (
    BUSY,
    FORBIDDEN,
    GET_BOOT_OPTIONS,
    GET_DEVICE_ID,
    NO_COMMAND,
    SET_BOOT_OPTIONS,
)
from temper.drivers.bmc.ipmi.errors import failed, unusable
from temper.drivers.bmc.ipmi.line import Line
from temper.drivers.bmc.protocol import BootDevice

_CLEARING, _FLAGS = 3, 5
_NOT_BY_THE_TIMER = 0x08
_VALID, _PERSISTENT, _EFI = 0x80, 0x40, 0x20
_NETWORK, _DISK, _SUPERMICRO_UEFI_DISK, _DEVICE_BITS = 0x04, 0x08, 0x24, 0x3C
_SUPERMICRO = (10876, 47488)
"""Its enterprise numbers."""


def boot_once_from(line: Line, device: BootDevice, mode: BootMode) -> None:
    # Else the flags lapse 60 s after they are set. Where that cannot be turned off, the power-on still comes in time.
    timer = line.ask(SET_BOOT_OPTIONS, _CLEARING, _NOT_BY_THE_TIMER)
    if timer.code in BUSY:
        line.data_of(SET_BOOT_OPTIONS, timer)
    name, cause = "the network" if device == BootDevice.NETWORK else "its disk", ""
    for selector in _selectors(line, device, mode):
        answer = line.ask(SET_BOOT_OPTIONS, _FLAGS, _VALID | (0 if mode == "Legacy" else _EFI), selector, 0, 0, 0)
        if answer.code not in (0, FORBIDDEN, *BUSY):
            cause = f"it refuses a boot from {name} in the mode {mode}, with {answer.meaning}"
            continue
        line.data_of(SET_BOOT_OPTIONS, answer)
        # Not every BMC reads the valid bit and the EFI bit back.
        flags = _flags(line)
        if flags is None or (flags[1] & _DEVICE_BITS == selector and not flags[0] & _PERSISTENT):
            return
        cause = f"it accepted one boot from {name}, but does not show it"
    raise failed(line.address, cause, "Check spec.boot.mode. If this lasts, reset the BMC, or update its firmware.")


def describe(line: Line, mode: BootMode) -> str:
    if line.ask(GET_BOOT_OPTIONS, _FLAGS, 0, 0).code == NO_COMMAND:
        raise unusable(line.address, "it offers no boot options", "See whether a newer firmware does.")
    own_code = _SUPERMICRO_UEFI_DISK in _selectors(line, BootDevice.DISK, mode)
    how = "in Legacy mode" if mode == "Legacy" else "in UEFI mode"
    return f"Once from the network or the disk, {how}" + (", with Supermicro's code for the disk." if own_code else ".")


def _flags(line: Line) -> bytes | None:
    answer = line.ask(GET_BOOT_OPTIONS, _FLAGS, 0, 0)
    return None if answer.code not in (0, *BUSY) else line.data_of(GET_BOOT_OPTIONS, answer, 4)[2:]


def _selectors(line: Line, device: BootDevice, mode: BootMode) -> tuple[int, ...]:
    """The codes to try, the likeliest first."""
    if device == BootDevice.NETWORK:
        return (_NETWORK,)
    if mode != "Legacy" and int.from_bytes(line.read(GET_DEVICE_ID, at_least=9)[6:9], "little") in _SUPERMICRO:
        return _SUPERMICRO_UEFI_DISK, _DISK  # to its firmware the standard code means a Legacy disk
    return (_DISK,)
