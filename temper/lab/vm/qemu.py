"""A virtual server's hardware, as QEMU's command line."""

from dataclasses import dataclass
from pathlib import Path

from temper.api.problems import UserError
from temper.lab.folder import LAB_FROM_GUEST, LOOPBACK

PROGRAMS = {"qemu-system-x86_64": "qemu-system-x86", "socat": "socat"}
FIRMWARE = Path("/usr/share/OVMF/OVMF_CODE_4M.fd")
BLANK_VARIABLES = Path("/usr/share/OVMF/OVMF_VARS_4M.fd")
SEABIOS = Path("/usr/share/seabios/bios-256k.bin")
ARM_FIRMWARE = Path("/usr/share/AAVMF/AAVMF_CODE.fd")
ARM_BLANK_VARIABLES = Path("/usr/share/AAVMF/AAVMF_VARS.fd")
MEMORY_MIB = 2048


@dataclass(frozen=True)
class Forward:
    """From an address of this computer to the guest's SSH port."""

    outside: str
    guest: str


def require_firmware() -> None:
    if not FIRMWARE.exists():
        raise UserError(f"Virtual servers need the UEFI firmware {FIRMWARE}. On Debian: apt-get install ovmf")


def board(uuid: str, variables: Path, console: Path, firmware: Path = FIRMWARE) -> list[str]:
    """The firmware says what kind of server it is. SEABIOS has no `variables`.

    Always emulated. Where KVM is nested it can look usable, and then hang in the firmware.
    """
    # Not one of Intel's processors: against Meltdown, Linux would have QEMU flush its TLB at each system call.
    x86 = ("qemu-system-x86_64", "-machine", "q35", "-cpu", "qemu64")
    arm = ("qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a57")
    uefi = (
        *("-drive", f"if=pflash,format=raw,readonly=on,file={_quoted(firmware)}"),
        *("-drive", f"if=pflash,format=raw,file={_quoted(variables)}"),
    )
    return [
        *(arm if firmware.parent == ARM_FIRMWARE.parent else x86),
        *("-nodefaults", "-display", "none", "-accel", "tcg"),
        *("-m", str(MEMORY_MIB), "-uuid", uuid, "-device", "virtio-rng-pci"),
        *(("-bios", str(firmware)) if firmware == SEABIOS else uefi),
        *("-chardev", f"file,id=console,append=on,path={_quoted(console)}", "-serial", "chardev:console"),
        *("-device", "virtio-scsi-pci"),
    ]


def drive(name: str, file: Path, device: str) -> list[str]:
    """Killing QEMU loses nothing that the guest has written, so flushing it to this computer's disk is only slow."""
    options = "if=none,format=raw,cache=unsafe,discard=unmap,detect-zeroes=unmap,file.locking=off"
    return ["-drive", f"id={name},{options},file={_quoted(file)}", "-device", f"{device},drive={name}"]


def boot_cd(iso: Path) -> list[str]:
    source = f"id=cd,if=none,format=raw,media=cdrom,file={_quoted(iso)}"
    return ["-drive", source, "-device", "scsi-cd,drive=cd,bootindex=0"]


def nic(name: str, mac: str, ports: list[int], ssh: Forward | None = None, switch: tuple[int, ...] = ()) -> list[str]:
    """On a network of its own, from which it reaches these ports of the lab and nothing else.

    `switch`: the two sockets of a switch to put between the NIC and that network.
    """
    rules = [f"guestfwd=tcp:{LAB_FROM_GUEST}:{port}-cmd:socat - TCP:{LOOPBACK}:{port}" for port in ports]
    rules += [f"hostfwd=tcp:{ssh.outside}-{ssh.guest}:22"] if ssh else []
    network = ",".join([f"user,id={name},restrict=on,ipv6=off", *rules])
    options = ["-netdev", network]
    if switch:
        options += [
            "-netdev",
            f"socket,id={name}-port,fd={switch[0]}",
            "-netdev",
            f"socket,id={name}-up,fd={switch[1]}",
        ]
        for end in (name, f"{name}-up"):
            options += ["-netdev", f"hubport,id={end}-hub,hubid=0,netdev={end}"]
    cable = f"{name}-port" if switch else name
    return [*options, "-device", f"virtio-net-pci,netdev={cable},mac={mac},romfile="]


def _quoted(path: Path) -> str:
    return str(path).replace(",", ",,")
