"""What iPXE and GRUB are told to do. No text from a request goes into a script: the loader fills in who it is."""

TRIES = 20


def for_any_ipxe(origin: str) -> str:
    """`exit 1` has the firmware go on to its next boot device. After `exit 0`, UEFI would open its menu."""
    return f"""\
#!ipxe
chain {origin}/${{netX/mac:hexhyp}}/${{uuid}}/amd64/agent.ipxe || exit 1
"""


def for_invited_ipxe(arguments: str) -> str:
    """It tries again for a minute, which outlasts a restart of the gateway. Its URLs are relative to its own."""
    return f"""\
#!ipxe
set tries:int32 0
:again
kernel vmlinuz initrd=initrd {arguments} && initrd initrd && boot ||
imgfree vmlinuz ||
imgfree initrd ||
inc tries
iseq ${{tries}} {TRIES} && exit 1 ||
sleep 3
goto again
"""


FOR_ANY_GRUB = """\
set uuid=none
smbios --type 1 --get-uuid 8 --set uuid
set architecture=amd64
if [ "$grub_cpu" = arm64 ]; then set architecture=arm64; fi
set folder=/$net_default_mac/$uuid/$architecture
source $folder/agent.cfg
exit 1
"""


def for_invited_grub(arguments: str) -> str:
    return f"""\
linux $folder/vmlinuz {arguments}
initrd $folder/initrd
boot
"""
