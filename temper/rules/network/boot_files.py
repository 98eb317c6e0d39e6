"""Which file a server that boots from the network is sent to. The gateway serves each by TFTP and by HTTP."""

from dataclasses import dataclass
from enum import IntEnum

from temper.api.fields import Architecture

IPXE_FOR_BIOS = "undionly.kpxe"
IPXE_FOR_UEFI = "snponly.efi"
SHIMS: dict[Architecture, str] = {"amd64": "shimx64.efi", "arm64": "shimaa64.efi"}
"""Each loads the signed GRUB that lies beside it. That GRUB knows only TFTP, and only the site's next-server."""
IPXE_SCRIPT, INVITED_IPXE_SCRIPT = "boot.ipxe", "agent.ipxe"

PXE_CLIENT, HTTP_CLIENT = "PXEClient", "HTTPClient"
"""With these a firmware's vendor class (DHCP option 60) begins, and so must that of an answer."""
IPXE_USER_CLASS = "iPXE"


class ClientType(IntEnum):
    """DHCP option 93, as IANA's registry of processor architecture types has it."""

    BIOS = 0
    X64_UEFI = 7
    X64_UEFI_AS_MISPRINTED = 9  # RFC 4578 swapped two numbers, and some firmware follows it
    ARM64_UEFI = 11
    X64_HTTP = 16


@dataclass(frozen=True)
class FirstFile:
    name: str
    architecture: Architecture
    by_http: bool = False

    def path_for(self, mac: str, uuid: str | None = None) -> str:
        """There the gateway has it only while it wants that server."""
        name = INVITED_IPXE_SCRIPT if self.name == IPXE_SCRIPT else self.name
        return f"{mac.replace(':', '-')}/{uuid or 'none'}/{self.architecture}/{name}"


def boot_file(client_type: int, *, runs_ipxe: bool, signed: bool) -> FirstFile | None:
    """None if Temper has nothing that this firmware could start. `signed`: it runs under Secure Boot."""
    match client_type:
        case ClientType.ARM64_UEFI:
            return FirstFile(SHIMS["arm64"], "arm64")  # Debian 12 has no iPXE for Arm
        case ClientType.X64_UEFI | ClientType.X64_UEFI_AS_MISPRINTED if signed:
            return FirstFile(SHIMS["amd64"], "amd64")
        case ClientType.BIOS | ClientType.X64_UEFI | ClientType.X64_UEFI_AS_MISPRINTED if runs_ipxe:
            return FirstFile(IPXE_SCRIPT, "amd64", by_http=True)
        case ClientType.BIOS:
            return FirstFile(IPXE_FOR_BIOS, "amd64")
        case ClientType.X64_UEFI | ClientType.X64_UEFI_AS_MISPRINTED:
            return FirstFile(IPXE_FOR_UEFI, "amd64")
        case ClientType.X64_HTTP if not signed:
            return FirstFile(IPXE_FOR_UEFI, "amd64", by_http=True)
    return None
