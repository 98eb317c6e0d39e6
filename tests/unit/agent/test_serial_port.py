"""The agent finds the serial port that the BMC shows, and writes there."""

import os
import struct
import termios

import pytest

from temper.agent.linux import serial_port
from temper.agent.linux.serial_port import Port

MEMORY, IO = 0, 1


def spcr(space, address, speed=7):
    header = b"SPCR" + struct.pack("<IB", 80, 2).ljust(32, b"\0")
    return (header + bytes(4) + struct.pack("<BBBBQ", space, 8, 0, 1, address) + bytes(6) + bytes([speed])).ljust(80)


def server(root, table, ports=("ttyS0", "ttyS1", "ttyS4"), consoles="ttyS0 tty0"):
    addresses = {"ttyS0": (0x3F8, 0), "ttyS1": (0x2F8, 0), "ttyS2": (0x3E8, 0), "ttyS4": (0, 0xFEDC9000)}
    files = {"sys/class/tty/console/active": consoles}
    for name, (port, memory) in addresses.items():
        attributes = {"type": 4 * (name in ports), "port": f"0x{port:X}", "iomem_base": f"0x{memory:X}"}
        files |= {f"sys/class/tty/{name}/{key}": value for key, value in attributes.items()}
    for name, value in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{value}\n")
    if table is not None:
        (root / "sys/firmware/acpi/tables").mkdir(parents=True)
        (root / "sys/firmware/acpi/tables/SPCR").write_bytes(table)
    return root


@pytest.mark.parametrize(
    ("table", "port"),
    [
        (spcr(IO, 0x3F8), Port("ttyS0")),
        (spcr(IO, 0x2F8, speed=6), Port("ttyS1", termios.B57600)),
        (spcr(MEMORY, 0xFEDC9000, speed=0), Port("ttyS4")),
        (spcr(MEMORY, 0), Port("ttyS1")),  # redirection is off
        (spcr(IO, 0x3E8), Port("ttyS1")),  # no UART is there
        (spcr(9, 0x3F8), Port("ttyS1")),
        (b"SPCR", Port("ttyS1")),
        (None, Port("ttyS1")),
    ],
)
def test_the_port_is_the_one_that_the_firmware_names_or_else_the_second(tmp_path, table, port):
    assert serial_port.find(server(tmp_path, table)) == port


def test_a_server_with_one_port_and_no_table_gets_no_copy(tmp_path):
    assert serial_port.find(server(tmp_path, None, ports=["ttyS0"])) is None


@pytest.mark.parametrize(("consoles", "written"), [("ttyS0 tty0", b"temper: up\r\n"), ("ttyS1 tty0", b"")])
def test_lines_are_written_at_the_firmwares_speed_unless_the_kernel_does_that(tmp_path, consoles, written):
    bmc, port = os.openpty()
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/ttyS1").symlink_to(os.ttyname(port))
    serial_port.repeat(["temper: up"], server(tmp_path, spcr(IO, 0x2F8, speed=4), consoles=consoles))
    assert termios.tcgetattr(port)[5] == termios.B19200
    os.write(port, b".")
    heard = b""
    while not heard.endswith(b"."):
        heard += os.read(bmc, 100)
    assert heard == written + b"."
    os.close(bmc)
    os.close(port)
