"""The faults that a chassis shows, and the critical events at the end of its System Event Log."""

import struct
from datetime import UTC, datetime

from pyghmi.constants import Health
from pyghmi.ipmi.private.constants import generic_type_offsets, sensor_type_codes, sensor_type_offsets

from temper.api.host import BmcEvent, HealthLevel
from temper.drivers.bmc.ipmi.commands import GET_SEL_ENTRY
from temper.drivers.bmc.ipmi.errors import Silence
from temper.drivers.bmc.ipmi.line import Line

POWER_FAULTS = 0b11010  # an overload, a fault of the supply, or one of its control
DRIVE_OR_FAN_FAULTS = 0b1100
LAST, WHOLE = 0xFFFF, 0xFF
MAX_ENTRIES = 32
SYSTEM_EVENT, SENSOR_SPECIFIC = 0x02, 0x6F
SINCE_THE_BMC_STARTED = 0x20000000
"""A timestamp up to this is no date."""


def level(chassis_status: bytes) -> HealthLevel:
    power, _, more = chassis_status.ljust(3, b"\0")[:3]
    return "Critical" if power & POWER_FAULTS or more & DRIVE_OR_FAN_FAULTS else "OK"


def critical_events(line: Line) -> list[BmcEvent]:
    """The log is linked only forwards, and may have thousands of entries. Most BMCs number them one by one."""
    events: list[BmcEvent] = []
    wanted = LAST
    for _ in range(MAX_ENTRIES):
        try:
            answer = line.ask(GET_SEL_ENTRY, 0, 0, *wanted.to_bytes(2, "little"), 0, WHOLE)
        except Silence:
            break
        if answer.code or len(entry := answer.data[2:18]) < 16:
            break
        events[:0] = filter(None, [_critical(entry)])
        if (wanted := int.from_bytes(entry[:2], "little") - 1) < 1:  # 0 would ask for the first
            break
    return events


def _critical(entry: bytes) -> BmcEvent | None:
    kind, seconds, sensor_type, sensor, event_type, data = struct.unpack("<2xBI3xBBBB2x", entry)
    # The top bit of the event's type says that the fault has ended. No table has such a type.
    table = (
        sensor_type_offsets.get(sensor_type) if event_type == SENSOR_SPECIFIC else generic_type_offsets.get(event_type)
    )
    meaning = (table or {}).get(data & 0x0F)
    if kind != SYSTEM_EVENT or meaning is None or meaning["severity"] < Health.Critical:
        return None
    time = datetime.fromtimestamp(seconds, UTC) if SINCE_THE_BMC_STARTED < seconds < 0xFFFFFFFF else None
    return BmcEvent(
        time=time, message=f"{sensor_type_codes.get(sensor_type, 'Sensor')} {sensor:#04x}: {meaning['desc']}"
    )
