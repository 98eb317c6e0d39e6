"""The password of the account that is logged in."""

from temper.drivers.bmc.ipmi.commands import APPLICATION, BUSY, FORBIDDEN, Command
from temper.drivers.bmc.ipmi.errors import turned_down
from temper.drivers.bmc.ipmi.line import Line
from temper.drivers.bmc.protocol import PasswordRefused

GET_SESSION_INFO = Command("Get Session Info", APPLICATION, 0x3D)
GET_USER_NAME = Command("Get User Name", APPLICATION, 0x46)
SET_USER_PASSWORD = Command("Set User Password", APPLICATION, 0x47)
SHORT_FIELD, LONG_FIELD = 16, 20

_THIS_SESSION, _SET, _IS_LONG, _USER_BITS = 0, 2, 0x80, 0x3F
_WRONG_SIZE = (0x81, 0xC7, 0xC8, 0xCC)
_UNSURE = (*BUSY, 0xCE, 0xFF)
"""With these, the BMC may have made the change all the same."""


def own_id(line: Line, username: bytes) -> int:
    """The name is always compared, so that no other account's password is ever set."""
    session = line.ask(GET_SESSION_INFO, _THIS_SESSION)
    told = [session.data[3] & _USER_BITS] if not session.code and len(session.data) > 3 else []
    for user in (*told, *range(1, _USER_BITS + 1)):
        answer = line.ask(GET_USER_NAME, user)
        if answer.code in (FORBIDDEN, *BUSY):
            raise turned_down(line.address, GET_USER_NAME, answer)
        if not answer.code and answer.data.partition(b"\0")[0] == username:
            return user
    raise PasswordRefused("The BMC does not list the account. Change the password by hand, there and in the Secret.")


def set_password(line: Line, username: bytes, password: bytes) -> None:
    """Both sizes of field are padded with zeros, so a login is the same with either. Some BMCs take only one."""
    user = own_id(line, username)
    for size in (SHORT_FIELD, LONG_FIELD):
        answer = line.ask_once(
            SET_USER_PASSWORD, user | _IS_LONG * (size == LONG_FIELD), _SET, *password.ljust(size, b"\0")
        )
        if answer.code not in _WRONG_SIZE:
            break
    if answer.code in _UNSURE:
        raise turned_down(line.address, SET_USER_PASSWORD, answer)
    if answer.code:
        cure = "Give the account the privilege Administrator" if answer.code == FORBIDDEN else "See its password policy"
        raise PasswordRefused(f"The BMC turned the new password down, with {answer.meaning}. {cure}.")
