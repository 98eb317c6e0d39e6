"""Repeats the kernel's console on the serial port that the firmware names, which is the one that the BMC shows.

On x86 Linux takes no console from ACPI, and only one from its arguments, which are the same for all servers.
"""

import os
import struct
import termios
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from temper.agent.linux import sysfs

_SPEEDS = {3: termios.B9600, 4: termios.B19200, 6: termios.B57600, 7: termios.B115200}
"""By their numbers in the table. Any other means that the port is as the firmware has left it."""
_ADDRESS_IN = {0: "iomem_base", 1: "port"}
"""By ACPI's address space: the attribute in which Linux gives a port's address."""
_USUAL = "ttyS1"
"""Where Dell, HPE and Supermicro put serial-over-LAN. Firmware names no port while its own redirection is off."""


class Port(NamedTuple):
    name: str
    speed: int = termios.B115200


def find(root: Path = Path("/")) -> Port | None:
    """The port in ACPI's Serial Port Console Redirection table, and else the usual one, if the server has it."""
    ttys, spcr = root / "sys/class/tty", root / "sys/firmware/acpi/tables/SPCR"
    table = spcr.read_bytes() if spcr.exists() else b""
    present = [tty for tty in sorted(ttys.glob("tty[A-Z]*")) if sysfs.read(tty / "type") not in ("", "0")]
    if len(table) > 58:
        space, address, speed = struct.unpack_from("<B3xQ6xB", table, 40)
        for tty in present if address and space in _ADDRESS_IN else ():
            if int(sysfs.read(tty / _ADDRESS_IN[space]) or "0", 16) == address:
                return Port(tty.name, _SPEEDS.get(speed, termios.B115200))
    return Port(_USUAL) if ttys / _USUAL in present else None


def repeat(lines: Iterable[str], root: Path = Path("/")) -> None:
    """Run it in a thread of its own, since a serial port is slow."""
    if (port := find(root)) is None:
        return
    # Without O_NONBLOCK the port would wait for a modem's carrier.
    with os.fdopen(os.open(root / "dev" / port.name, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK), "wb") as device:
        *_, characters = termios.tcgetattr(device)
        control = termios.CS8 | termios.CLOCAL | termios.CREAD
        output = termios.OPOST | termios.ONLCR
        termios.tcsetattr(device, termios.TCSANOW, [0, output, control, 0, port.speed, port.speed, characters])
        os.set_blocking(device.fileno(), True)
        if port.name in sysfs.read(root / "sys/class/tty/console/active").split():
            return  # the kernel writes there itself, and now at the firmware's speed
        for line in lines:
            device.write(f"{line}\n".encode())
            device.flush()
