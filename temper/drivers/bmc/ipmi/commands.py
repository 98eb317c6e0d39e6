"""The commands that Temper sends, and the completion codes that it tells apart."""

from dataclasses import dataclass

from pyghmi.ipmi.private.constants import ipmi_completion_codes

CHASSIS, APPLICATION, STORAGE = 0x00, 0x06, 0x0A
OPERATOR, ADMINISTRATOR = 3, 4

NO_COMMAND, FORBIDDEN = 0xC1, 0xD4
BUSY = (0xC0, 0xC3, 0xD1, 0xD2)
"""Busy, timed out, updating its firmware, and starting."""
NOT_OFFERED = (NO_COMMAND, 0xC2, 0xC9, 0xCB, 0xCC, 0xD6)
"""No such command, no such thing, or no such value."""


@dataclass(frozen=True)
class Command:
    name: str
    netfn: int
    number: int


GET_CHASSIS_STATUS = Command("Get Chassis Status", CHASSIS, 0x01)
CHASSIS_CONTROL = Command("Chassis Control", CHASSIS, 0x02)
CHASSIS_IDENTIFY = Command("Chassis Identify", CHASSIS, 0x04)
SET_BOOT_OPTIONS = Command("Set System Boot Options", CHASSIS, 0x08)
GET_BOOT_OPTIONS = Command("Get System Boot Options", CHASSIS, 0x09)
GET_DEVICE_ID = Command("Get Device ID", APPLICATION, 0x01)
GET_SYSTEM_GUID = Command("Get System GUID", APPLICATION, 0x37)
GET_CAPABILITIES = Command("Get Channel Authentication Capabilities", APPLICATION, 0x38)
SET_PRIVILEGE = Command("Set Session Privilege Level", APPLICATION, 0x3B)
CLOSE_SESSION = Command("Close Session", APPLICATION, 0x3C)
GET_FRU_SIZE = Command("Get FRU Inventory Area Info", STORAGE, 0x10)
GET_SEL_ENTRY = Command("Get SEL Entry", STORAGE, 0x43)
READ_FRU = Command("Read FRU Data", STORAGE, 0x11)


@dataclass(frozen=True)
class Answer:
    code: int
    """Zero is success."""
    data: bytes = b""

    @property
    def meaning(self) -> str:
        known = ipmi_completion_codes.get(self.code)
        return f"code {self.code:#04x}" + (f" ({known})" if known else "")
