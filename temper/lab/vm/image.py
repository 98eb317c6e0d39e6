"""A Debian image, laid out like the cloud images that Debian publishes, with a kubelet. It knows nothing of Temper."""

import shutil
import struct
import tarfile
from pathlib import Path

from temper.agent.disks import BIOS_BOOT, EFI_SYSTEM, LINUX_DATA
from temper.agent.gpt import SECTOR
from temper.agent.mbr import BOOT_CODE, GRUB_CORE_SECTOR
from temper.agent.stamp import MIB
from temper.ramdisk import debian, efi

PROGRAMS = {
    "fakeroot": "fakeroot",
    "mkfs.ext4": "e2fsprogs",
    "sfdisk": "fdisk",
    "qemu-img": "qemu-utils",
    "grub-mkimage": "grub-pc-bin",
}
PACKAGES = (
    "cloud-guest-utils",
    "cloud-init",
    "containerd",
    "dbus",
    "e2fsprogs",
    "fdisk",
    "iproute2",
    "iptables",
    "linux-image-cloud-amd64",
    "mdadm",
    "netplan.io",
    "openssh-server",
    "sudo",
    "systemd-sysv",
    "udev",
    *efi.AMD64.packages,
)
EFI_MIB, ROOT_MIB = 32, 1200
BIOS_BOOT_SECTOR = 34
BIOS_GRUB = Path("/usr/lib/grub/i386-pc")
ROOT_UUID = "7d1c1f0e-5b57-4c0b-9d55-2f4c6f0a9b11"
EFI_ID = "7D1C-1F0E"
FILES = {
    "boot/grub/grub.cfg": f"""\
linux /vmlinuz root=UUID={ROOT_UUID} ro console=ttyS0,115200 quiet
initrd /initrd.img
boot
""",
    # Any other data source would have cloud-init look for a metadata service on the network.
    "etc/cloud/cloud.cfg.d/90_datasource.cfg": "datasource_list: [ NoCloud, None ]\n",
    "etc/default/locale": "LANG=C.UTF-8\n",
    "etc/fstab": f"UUID={ROOT_UUID} / ext4 defaults 0 1\nUUID={EFI_ID} /boot/efi vfat defaults 0 0\n",
    "etc/hostname": "localhost\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "etc/machine-id": "",
    "etc/resolv.conf": "",
    "etc/systemd/system/kubelet.service": """\
[Unit]
After=containerd.service
[Service]
ExecStart=/usr/local/bin/kubelet --config=/etc/kubernetes/kubelet.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \\
    --bootstrap-kubeconfig=/etc/kubernetes/bootstrap.conf
Restart=always
RestartSec=2
[Install]
WantedBy=multi-user.target
""",
}
LEFT_OUT = ("dev/*", "etc/ssh/ssh_host_*", "etc/systemd/system/timers.target.wants/*", "var/lib/dbus/machine-id")
GRUB_CONFIG = f"search --fs-uuid --set=root {ROOT_UUID}\nconfigfile /boot/grub/grub.cfg\n"


def build(output: Path, system: Path, kubelet: Path | None, changes: str = "") -> None:
    """`system` is a tar file of PACKAGES, installed. The work is done beside `output`.

    `changes`: shell commands to run in the folder that becomes the root file system.
    """
    work = output.parent
    with tarfile.open(system) as tar:
        shim, grub = (_member(tar, name) for name in (efi.AMD64.shim, efi.AMD64.grub_for_disk))
    loaders = {
        "BOOT/BOOTX64.EFI": shim,
        "BOOT/grubx64.efi": grub,
        "debian/shimx64.efi": shim,
        "debian/grubx64.efi": grub,
    }
    efi.make_partition(work / "efi", EFI_MIB, loaders | {"debian/grub.cfg": GRUB_CONFIG.encode()})
    debian.run("mlabel", "-i", work / "efi", "-N", EFI_ID.replace("-", ""), "::UEFI")

    with (work / "raw").open("wb") as raw:
        raw.truncate((1 + EFI_MIB + ROOT_MIB + 1) * MIB)
        raw.seek(MIB)
        raw.write((work / "efi").read_bytes())
    table = f"""label: gpt
        first-lba: {BIOS_BOOT_SECTOR}
        start=1MiB,size={EFI_MIB}MiB,type={EFI_SYSTEM}
        start={1 + EFI_MIB}MiB,size={ROOT_MIB}MiB,type={LINUX_DATA}
        start={BIOS_BOOT_SECTOR},size={MIB // SECTOR - BIOS_BOOT_SECTOR},type={BIOS_BOOT}
    """
    debian.run("sfdisk", "--no-reread", "--no-tell-kernel", work / "raw", stdin=table)
    install_bios_grub(work / "raw", BIOS_BOOT_SECTOR, "(,gpt1)/EFI/debian")

    for name, content in FILES.items():
        (work / "added" / name).parent.mkdir(parents=True, exist_ok=True)
        (work / "added" / name).write_text(content)
    (work / "added/usr/local/bin").mkdir(parents=True)
    if kubelet:
        shutil.copy(kubelet, work / "added/usr/local/bin")
    # In one fakeroot, the files keep their owners without anyone being root.
    script = f"""
        mkdir root
        tar -xp --numeric-owner -C root -f "$@"
        cp -r --remove-destination added/. root
        (cd root; mkdir -p boot/efi
        {changes})
        mkfs.ext4 -q -F -U {ROOT_UUID} -E offset={(1 + EFI_MIB) * MIB} -d root raw {ROOT_MIB}M
    """
    debian.run("fakeroot", "sh", "-ec", script, "sh", system, *(f"--exclude=./{each}" for each in LEFT_OUT), cwd=work)
    debian.run("qemu-img", "convert", "-f", "raw", "-O", "qcow2", work / "raw", output)


def install_bios_grub(disk: Path, sector: int, prefix: str, *more_modules: str) -> None:
    """As grub-install would, but without root. GRUB goes to `sector`, and reads grub.cfg in the folder `prefix`."""
    modules = (
        "biosdisk",
        "part_gpt",
        "part_msdos",
        "fat",
        "ext2",
        "normal",
        "search",
        "configfile",
        "linux",
        *more_modules,
    )
    made = disk.with_name("core.img")
    debian.run("grub-mkimage", "--format=i386-pc", f"--prefix={prefix}", f"--output={made}", *modules)
    boot, core = bytearray((BIOS_GRUB / "boot.img").read_bytes()), bytearray(made.read_bytes())
    boot[GRUB_CORE_SECTOR] = struct.pack("<Q", sector)
    struct.pack_into("<Q", core, SECTOR - 12, sector + 1)  # its first sector ends with the place of the others
    with disk.open("r+b") as file:
        file.write(boot[BOOT_CODE])
        file.seek(sector * SECTOR)
        file.write(core)


def _member(tar: tarfile.TarFile, name: str) -> bytes:
    file = tar.extractfile(f"./{name}")
    assert file
    return file.read()
