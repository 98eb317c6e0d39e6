"""The commands about accounts. An answer begins with its completion code."""

from temper.lab.rack.accounts import OTHER_NAMES, OWN_ID, change_password
from temper.lab.rack.ipmi.chassis import BAD_LENGTH, BAD_VALUE, FORBIDDEN, NO_COMMAND, OK
from temper.lab.rack.ipmi.sessions import ADMINISTRATOR, OPERATOR, SLOTS
from temper.lab.rack.server import Server

GET_SESSION_INFO, GET_USER_NAME, SET_USER_PASSWORD = (6, 0x3D), (6, 0x46), (6, 0x47)
_SET, _TEST, _WRONG_PASSWORD = 2, 3, b"\x80"


def serve(server: Server, command: tuple[int, int], data: bytes, privilege: int) -> bytes | None:
    """None if the command is another."""
    if command == GET_SESSION_INFO:
        lacks = "ipmi-no-session-info" in server.faults
        return NO_COMMAND if lacks else OK + bytes([1, SLOTS, server.counts["sessions"], OWN_ID, privilege, 0x11])
    if command == GET_USER_NAME:
        name = (OTHER_NAMES | {OWN_ID: server.username}).get(data[0] & 0x3F)
        return FORBIDDEN if privilege < OPERATOR else BAD_VALUE if name is None else OK + name.encode().ljust(16, b"\0")
    if command != SET_USER_PASSWORD:
        return None
    if privilege < ADMINISTRATOR or data[0] & 0x3F != OWN_ID or "password-forbidden" in server.faults:
        return FORBIDDEN
    size, password = 20 if data[0] & 0x80 else 16, data[2:].rstrip(b"\0").decode()
    if len(data) != 2 + size or (size == 16 and "ipmi-only-20-bytes" in server.faults):
        return BAD_LENGTH
    if data[1] & 3 == _TEST:
        return OK if password == server.password else _WRONG_PASSWORD
    return OK if data[1] & 3 == _SET and change_password(server, password) else BAD_VALUE
