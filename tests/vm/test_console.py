"""A real kernel panics on the second serial port, which a BMC that others wrote gives by serial-over-LAN."""

import contextlib
import hashlib
import socket
import struct

import pytest

from temper.agent.disks import BIOS_BOOT, EFI_SYSTEM
from temper.agent.stamp import MIB
from temper.lab.rack.system import read_file
from temper.lab.vm import image, qemu
from temper.ramdisk import debian, efi
from tests.lab.world import condition
from tests.support import Background
from tests.vm import site
from tests.vm.test_network_boot import at_length, lab, registered, start_gateway, world

__all__ = ["lab", "world"]
pytestmark = pytest.mark.timeout(3600)

FILES_MIB = 16
SPCR_AFTER_HEADER = struct.pack("<4xBBBBQ6xB21x", 1, 8, 0, 1, 0x2F8, 7)
"""A 16550 at the second port's address, at 115200 baud."""


def image_with_no_root(path, kernel):
    config = b"linux /EFI/vmlinuz root=/dev/absent console=ttyS1,115200\nboot\n"
    efi.make_partition(path.with_name("files"), FILES_MIB, {"vmlinuz": kernel, "debian/grub.cfg": config})
    path.write_bytes(bytes(MIB) + path.with_name("files").read_bytes() + bytes(MIB))
    table = f"""label: gpt
        first-lba: {image.BIOS_BOOT_SECTOR}
        start=1MiB,size={FILES_MIB}MiB,type={EFI_SYSTEM}
        start={image.BIOS_BOOT_SECTOR},size=2000,type={BIOS_BOOT}
    """
    debian.run("sfdisk", "--no-reread", "--no-tell-kernel", path, stdin=table)
    image.install_bios_grub(path, image.BIOS_BOOT_SECTOR, "(,gpt1)/EFI/debian")
    return f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"


class Cable(Background):
    """From the file that QEMU writes to the simulator, which outlives each QEMU."""

    def __init__(self, file):
        super().__init__()
        file.touch()
        self._file, self._listener = file, socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self.port = self._listener.getsockname()[1]

    def run(self):
        bmc = None
        with self._listener, self._file.open("rb") as written, contextlib.ExitStack() as connections:
            while not self._ending.wait(0.05):
                with contextlib.suppress(OSError):
                    bmc = connections.enter_context(self._listener.accept()[0])
                with contextlib.suppress(OSError):
                    if (output := written.read()) and bmc:
                        bmc.sendall(output)


def test_a_server_that_panics_in_its_first_boot_shows_that_in_why(world, tmp_path):
    images, second_port = world.lab.folder / "images", tmp_path / "ttyS1"
    kernel = read_file((images / "agent.iso").read_bytes(), rr_path="/boot/vmlinuz")
    checksum = image_with_no_root(images / "no-root.raw", kernel)
    (tmp_path / "spcr").write_bytes(SPCR_AFTER_HEADER)
    hardware = (
        *("-chardev", f"file,id=second,append=on,path={second_port}", "-serial", "chardev:second"),
        *("-acpitable", f"sig=SPCR,rev=2,data={tmp_path / 'spcr'}"),
    )
    start_gateway(world.lab, "proxy")
    with (
        site.dnsmasq(tmp_path),
        Cable(second_port) as cable,
        registered(world, tmp_path, qemu.SEABIOS, 64, hardware, cable.port, boot={"mode": "Legacy"}) as server,
    ):
        source = {"url": f"http://{world.lab.folder.address('rack')}/images/no-root.raw", "checksum": checksum}
        world.add_class(image=source, kubernetes=None, networks=None, userDataSecret=None)
        machine = world.add_machine()

        def is_over():
            found = world.get("MetalMachine", machine)
            return found["status"]["phase"] == "Failed" or condition(found)["reason"] == "ImageCannotBoot"

        at_length(lambda: world.get("Secret", "temper-console-server") or is_over())
        said = at_length(
            lambda: (text := world.ask("why", machine).stdout).count("end Kernel panic") and text, patience=60
        )
        print(said)
        assert "in boot 2 of the Provision, from the disk" in said
        assert "Kernel panic - not syncing: VFS: Unable to mount root fs" in said
        assert "temper: " in second_port.read_text(errors="replace")  # the agent has found the port
        assert server.bmc.commands == ["boot pxe", "power 1", "power 0", "boot default", "power 1"]
