"""A site in network namespaces: a bridge, the site's own dnsmasq, and QEMU servers whose BMC is `ipmi_sim`."""

import contextlib
import ctypes
import os
import shutil
import subprocess
import uuid
from pathlib import Path

from temper.agent.stamp import MIB
from temper.lab.folder import LAB_FROM_GUEST
from temper.lab.vm import qemu
from tests.ipmi_sim import ipmi_sim
from tests.support import Background, eventually

GATEWAY, DHCP_SERVER = LAB_FROM_GUEST, "10.0.2.2"
_NEW_NETWORK = 0x40000000
SECURE = Path("/usr/share/OVMF/OVMF_CODE_4M.ms.fd")
VARIABLES = {
    qemu.FIRMWARE: qemu.BLANK_VARIABLES,
    SECURE: Path("/usr/share/OVMF/OVMF_VARS_4M.ms.fd"),
    qemu.ARM_FIRMWARE: qemu.ARM_BLANK_VARIABLES,
}


def ip(*commands, prefix=()):
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@contextlib.contextmanager
def own_network():
    """This thread, and all that it starts, has only loopback and a bridge with the gateway's address."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as outside:
        assert libc.unshare(_NEW_NETWORK) == 0, f"this needs root: {os.strerror(ctypes.get_errno())}"
        try:
            ip("link set lo up", "link add lan type bridge", f"address add {GATEWAY}/24 dev lan", "link set lan up")
            yield
        finally:
            libc.setns(outside.fileno(), _NEW_NETWORK)


@contextlib.contextmanager
def dnsmasq(folder, lines=""):
    """On a computer of its own, since it needs the DHCP port too. It yields its log."""
    log, config, port = folder / "dnsmasq.log", folder / "dnsmasq.conf", f"to-{uuid.uuid4().hex[:8]}"
    config.write_text(f"port=0\ndhcp-range=10.0.2.150,10.0.2.199\nno-ping\nlog-dhcp\nleasefile-ro\n{lines}")
    script = 'read go && exec dnsmasq --no-daemon --conf-file="$0"'
    with (
        log.open("w") as output,
        subprocess.Popen(
            ["unshare", "--net", "sh", "-c", script, config], stdin=subprocess.PIPE, stderr=output
        ) as server,
    ):
        try:
            inside = Path(f"/proc/{server.pid}/ns/net")
            eventually(lambda: inside.readlink() != Path("/proc/thread-self/ns/net").readlink())
            ip(f"link add {port} type veth peer name eth0 netns {server.pid}", f"link set {port} master lan up")
            ip(f"address add {DHCP_SERVER}/24 dev eth0", "link set eth0 up", prefix=["nsenter", f"--net={inside}"])
            server.stdin.write(b"\n")
            server.stdin.flush()
            eventually(lambda: "IP range" in log.read_text())
            yield log
        finally:
            server.kill()


class Server(Background):
    """Does what its BMC was told. Unless that has it boot from disk, the network comes first."""

    def __init__(self, folder, firmware, disk_mib, hardware=(), serial_port=None):
        super().__init__()
        self.uuid = str(uuid.uuid4())
        self.mac = f"02:00:{uuid.uuid4().bytes[:4].hex(':')}"
        self.disk = folder / "disk.raw"
        self.consoles = []
        """One for each boot."""
        self._folder, self._firmware, self._hardware = folder, firmware, hardware
        self._guest, self._override, self._obeyed = None, None, 0
        self._stack = contextlib.ExitStack()
        self.bmc = self._stack.enter_context(ipmi_sim(folder / "bmc", self.uuid, serial_port=serial_port))
        self.tap = f"tap-{self.uuid[:8]}"
        ip(f"tuntap add {self.tap} mode tap", f"link set {self.tap} master lan up")
        with self.disk.open("wb") as disk:
            disk.truncate(disk_mib * MIB)
        if firmware in VARIABLES:
            shutil.copyfile(VARIABLES[firmware], folder / "nvram")

    def console(self, boot=-1):
        return self.consoles[boot].read_text(errors="replace")

    def press(self, *buttons):
        """Unknown to its BMC."""
        with (self.bmc.folder / "commands").open("a") as commands:
            print(*buttons, sep="\n", file=commands)

    def run(self):
        with self._stack:
            while not self._ending.wait(0.1):
                for command in self.bmc.commands[self._obeyed :]:
                    self._obeyed += 1
                    self._obey(*command.split())
            self._power_off()

    def _obey(self, what, value):
        if what == "boot":
            self._override = value
        elif (what, value) in (("power", "0"), ("shutdown", "1")):
            self._power_off()
            if what == "shutdown":
                self.bmc.set("power", 0)
        elif what == "power" and self._guest is None:
            self._power_on()

    def _power_on(self):
        self.consoles.append(self._folder / f"console-{len(self.consoles) + 1}.log")
        self.consoles[-1].touch()
        disk, nic = (0, 1) if self._override == "default" else (1, 0)  # ipmi_sim's word for the disk
        self._override = None
        # SeaBIOS needs the NIC's ROM. UEFI has PXE of its own, and would otherwise run the ROM's iPXE.
        rom = "" if self._firmware == qemu.SEABIOS else ",romfile="
        self._guest = subprocess.Popen(
            [
                *qemu.board(self.uuid, self._folder / "nvram", self.consoles[-1], self._firmware),
                *qemu.drive("root", self.disk, f"virtio-blk-pci,serial=ROOT,bootindex={disk}"),
                *("-netdev", f"tap,id=nic,ifname={self.tap},script=no,downscript=no"),
                *("-device", f"virtio-net-pci,netdev=nic,mac={self.mac},bootindex={nic}{rom}"),
                *self._hardware,
            ]
        )

    def _power_off(self):
        if self._guest:
            self._guest.kill()
            self._guest.wait()
        self._guest = None
