"""The kernel modules and firmware that go into the boot ISO."""

import shutil
from pathlib import Path

from temper.ramdisk import debian

FIRMWARE = (
    "firmware-bnx2",
    "firmware-bnx2x",
    "firmware-cavium",
    "firmware-linux-free",
    "firmware-misc-nonfree",
    "firmware-myricom",
    "firmware-netxen",
    "firmware-qlogic",
    "firmware-realtek",
)
# No file system, RAID or device mapper is among them, so nothing on a disk can be mounted or assembled. Nor are USB
# NICs: a BMC offers one, whose DHCP server leads nowhere.
WANTED = (
    "arch/arm64/crypto/crc",  # drivers ask for checksums by name, so they are no one's dependency
    "arch/x86/crypto/crc",
    "crypto/crc",
    "drivers/ata/",
    "drivers/block/mtip32xx/",
    "drivers/block/virtio_blk",
    "drivers/message/fusion/",
    "drivers/mmc/",
    "drivers/net/bonding/",
    "drivers/net/ethernet/",
    "drivers/net/mdio/",
    "drivers/net/phy/",
    "drivers/net/virtio_net",
    "drivers/net/vmxnet3/",
    "drivers/nvme/host/",
    "drivers/pci/controller/vmd",
    "drivers/scsi/",
    "drivers/usb/host/",
    "drivers/usb/storage/",
    "drivers/virtio/virtio_pci",
    "fs/efivarfs/",
    "net/8021q/",
)


def choose(dependencies: str) -> set[str]:
    """The wanted modules and all that they need, from the text of modules.dep."""
    rows = [line.replace(":", " ").split() for line in dependencies.splitlines()]
    return {module for row in rows if row[0].removeprefix("kernel/").startswith(WANTED) for module in row}


def copy(source: Path, root: Path) -> Path:
    """From where the kernel and FIRMWARE are unpacked. Returns the kernel."""
    (modules,) = (source / "lib/modules").iterdir()
    debian.run("depmod", "--basedir", source, modules.name)
    files = [modules / module for module in sorted(choose((modules / "modules.dep").read_text()))]
    firmware = debian.run("modinfo", "--field=firmware", *files).splitlines()
    files += [source / "lib/firmware" / name for name in firmware]
    for file in (*files, *modules.glob("modules.builtin*"), modules / "modules.order"):
        if file.exists():  # drivers also name firmware that Debian does not have
            target = root / file.relative_to(source)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
    debian.run("depmod", "--basedir", root, modules.name)
    return source / f"boot/vmlinuz-{modules.name}"
