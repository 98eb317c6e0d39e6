"""OpenIPMI's simulator as a BMC, which shares no code with Temper, pyghmi or the lab."""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from temper.drivers.bmc import Access
from temper.lab.rack.ipmi import fru
from tests.support import eventually

USERNAME, PASSWORD = "temper", "sixteen-at-most!"
needs_ipmi_sim = pytest.mark.skipif(
    not shutil.which("ipmi_sim") and not os.environ.get("CI"), reason="needs ipmi_sim, of Debian's openipmi"
)

# ipmi_sim runs this with `get NAME` or `set NAME VALUE`, and waits for it.
CHASSIS = """#!/bin/sh
cd "$(dirname "$0")"
if [ "$1" = get ]; then echo "$2:$(cat "$2")"; exit; fi
shift
echo "$*" >> commands
echo "$2" > "$1.new" && mv "$1.new" "$1"
{hook} "$@" < /dev/null >> hook.log 2>&1
"""
LAN = """name "sim"
set_working_mc 0x20
startlan 1
  addr {host} {port}
  priv_limit admin
  guid {guid}
endlan
chassis_control "{folder}/chassis"
user 2 true "{username}" "{password}" {privilege} 10
{sol}
"""
COMMANDS = """mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f {maker:#x} 0xf02
mc_add_fru_data 0x20 0 {size} data {fru}
sel_enable 0x20 1000 0x0a
mc_enable 0x20
"""


@dataclass
class Sim:
    """The files `power` (0 or 1) and `boot` (none, pxe, or default for the disk) in its folder are its state."""

    folder: Path
    address: str
    access: Access

    def get(self, name):
        return (self.folder / name).read_text().strip()

    def set(self, name, value):
        """For what the server does by itself, such as `set("power", 0)` once it has shut down."""
        (self.folder / "next").write_text(f"{value}\n")
        (self.folder / "next").replace(self.folder / name)

    @property
    def commands(self):
        """All so far, such as "boot pxe", "power 1" and "shutdown 1"."""
        return self.get("commands").splitlines()


@contextlib.contextmanager
def ipmi_sim(
    folder,
    system_uuid=None,
    *,
    serials=("BOARD00042", "PRODUCT00042"),
    hook=("true",),
    prefix=(),
    host="127.0.0.1",
    port=None,
    privilege="admin",
    password=PASSWORD,
    maker=0x1291,
    serial_port=None,
):
    """`hook` is a command that gets each command's words as arguments, and must not wait for the server.

    `prefix` goes before the command line, such as `ip netns exec NAME`.
    `serial_port` is the TCP port on loopback that serial-over-LAN leads to.
    """
    folder.mkdir(exist_ok=True)
    port = port or _free_port(host)
    data = fru.image("OpenIPMI", "Simulator", *serials)
    guid = uuid.UUID(system_uuid).bytes_le.hex() if system_uuid else "ff" * 16
    login = {"username": USERNAME, "password": password, "privilege": privilege}
    sol = f'sol "tcp:127.0.0.1:{serial_port}" 115200' if serial_port else ""
    files = {
        "chassis": CHASSIS.format(hook=shlex.join(map(str, hook))),
        "lan.conf": LAN.format(host=host, port=port, folder=folder, guid=guid, sol=sol, **login),
        "sim.emu": COMMANDS.format(maker=maker, size=len(data), fru=" ".join(map(str, data.rstrip(b"\0")))),
        "power": "0\n",
        "boot": "none\n",
        "commands": "",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    (folder / "chassis").chmod(0o755)
    command = [*prefix, "ipmi_sim", "-n", "-c", folder / "lan.conf", "-f", folder / "sim.emu", "-s", folder]
    address = f"ipmi://[{host}]:{port}" if ":" in host else f"ipmi://{host}:{port}"
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
    ):
        try:
            sockets = Path(f"/proc/{process.pid}/net/udp{'6' if ':' in host else ''}")
            eventually(lambda: process.poll() is not None or f":{port:04X} " in sockets.read_text())
            assert process.poll() is None, (folder / "log").read_text()
            yield Sim(folder, address, Access(address, USERNAME.encode(), password.encode(), None, verify=True))
        finally:
            process.kill()


def _free_port(host):
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind((host, 0))
        return probe.getsockname()[1]
