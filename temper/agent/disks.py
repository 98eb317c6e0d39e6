"""What all of the agent's work on disks has in common."""

EFI_SYSTEM = "C12A7328-F81F-11D2-BA4B-00A0C93EC93B"
BIOS_BOOT = "21686148-6449-6E6F-744E-656564454649"
LINUX_DATA = "0FC63DAF-8483-4772-8E79-3D69D8477DE4"
FIRST_BOOT_NAME = "temper-first-boot"


class Refused(Exception):
    """The order cannot be carried out, now or later."""
