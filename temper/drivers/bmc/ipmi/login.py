"""Opens an RMCP+ session. A password is put to the test once, whatever else has to be tried again."""

import contextlib
import functools

from pyghmi.ipmi.private.constants import rmcp_codes

from temper.api.problems import Blocked
from temper.drivers.bmc.ipmi.commands import BUSY, GET_CAPABILITIES, OPERATOR, SET_PRIVILEGE, Answer, Command
from temper.drivers.bmc.ipmi.errors import Silence, Underprivileged, failed, turned_down, unusable
from temper.drivers.bmc.ipmi.packets import ALGORITHMS, BAD_SESSION, NO_SLOT, WRONG_KEY, Packets
from temper.drivers.bmc.ipmi.wire import Target, Wire
from temper.drivers.bmc.protocol import Access, LoginRefused

WAITS = (2, 3, 5)
"""For the answer to each sending of a request, in seconds."""
BUSY_PAUSE = 0.3
MAX_BYTES = {"user name": 16, "password": 20}

_THIS_CHANNEL, _WITH_VERSION_2 = 0x0E, 0x80
_NO_SLOT_FOR_ROLE = 0x0B
_BAD_ROLE, _BAD_NAME = (0x09, 0x0A), (0x0C, 0x0D)


def log_in(wire: Wire, access: Access, privilege: int) -> Packets:
    for what, value in (("user name", access.username), ("password", access.password)):
        if len(value) > (most := MAX_BYTES[what]):
            cause = f"the {what} is longer than the {most} bytes that IPMI takes"
            raise unusable(wire.address, cause, f"Give the account a shorter {what}, or use the BMC's Redfish address.")
    packets = _reach(wire, access, privilege)
    _open_session(wire, packets)
    answer = ask(wire, packets, SET_PRIVILEGE, bytes([privilege]))
    if answer.code in BUSY:
        raise turned_down(wire.address, SET_PRIVILEGE, answer)
    if answer.code:
        raise Underprivileged(wire.address)
    return packets


def answers(wire: Wire) -> bool:
    """Whether a BMC is there. It is asked what it offers, which takes no name or password."""
    with contextlib.suppress(Silence):
        wire.begin(wire.targets()[0], packets := Packets(b"", b"", OPERATOR))
        for _ in range(2):
            wire.send(lambda: packets.ask(GET_CAPABILITIES, bytes([_THIS_CHANNEL | _WITH_VERSION_2, OPERATOR])))
            if wire.receive(WAITS[0]):
                return True
    return False


def ask(wire: Wire, packets: Packets, command: Command, data: bytes) -> Answer:
    """Only for a request that does no harm if it arrives twice."""
    answer = None
    for attempt, seconds in enumerate(WAITS):
        wire.pause(BUSY_PAUSE if answer else 0)
        wire.send(packets.ask_again if attempt and not answer else lambda: packets.ask(command, data))
        if (answer := wire.receive(seconds)) and answer.code not in BUSY:
            break
    if answer is None:
        raise Silence(wire.address, "it has stopped answering" if packets.is_open else "it does not answer")
    return answer


def _reach(wire: Wire, access: Access, privilege: int) -> Packets:
    """Finds the first of a name's addresses that answers. No login is sent to any other."""

    def greet(target: Target) -> Packets:
        wire.begin(target, packets := Packets(access.username, access.password, privilege))
        answer = ask(wire, packets, GET_CAPABILITIES, bytes([_THIS_CHANNEL | _WITH_VERSION_2, privilege]))
        if answer.code in BUSY:
            raise turned_down(wire.address, GET_CAPABILITIES, answer)
        if answer.code or len(answer.data) < 4 or not (answer.data[1] & _WITH_VERSION_2 and answer.data[3] & 0b10):
            cause = "it offers only IPMI 1.5, which has no encryption"
            raise unusable(wire.address, cause, "Turn on IPMI 2.0 (RMCP+, lanplus), or update its firmware.")
        return packets

    *others, last = wire.targets()
    for target in others:
        with contextlib.suppress(Silence):
            return greet(target)
    return greet(last)


def _open_session(wire: Wire, packets: Packets) -> None:
    """BMCs mistake a step that comes twice, so after a lost packet this starts over."""
    for _ in WAITS:
        _agree_on_suite(wire, packets)
        if _prove_password(wire, packets, max(WAITS)):  # or a slow BMC would be given a wrong name twice
            return
    raise Silence(wire.address, "it stops answering in the middle of the login")


def _agree_on_suite(wire: Wire, packets: Packets) -> None:
    """No name or password is involved yet. Some BMCs meet a suite that they lack with silence."""
    answer = None
    for suite in ALGORITHMS:
        for seconds in WAITS[:2]:
            wire.send(functools.partial(packets.propose, suite))
            if answer := wire.receive(seconds):
                break
        if answer and not answer.code:
            return
        if answer and answer.code in (NO_SLOT, _NO_SLOT_FOR_ROLE):
            raise _refusal(wire.address, answer.code)
    if answer is None:
        raise Silence(wire.address, "it does not answer a request for a session")
    raise unusable(
        wire.address, "it offers neither cipher suite 17 nor 3", "Turn on one of them. Temper uses no other."
    )


def _prove_password(wire: Wire, packets: Packets, seconds: float) -> bool:
    """False if a packet was lost. The BMC proves first that it has the same password, and only then does Temper."""
    wire.send()
    if (answer := wire.receive(seconds)) is None or answer.code == BAD_SESSION:
        return False
    if answer.code in (WRONG_KEY, *_BAD_NAME):
        if answer.code == WRONG_KEY:
            with contextlib.suppress(Blocked):
                wire.send(packets.give_up)
        raise LoginRefused
    if answer.code:
        raise _refusal(wire.address, answer.code)
    wire.send()
    if (answer := wire.receive(seconds)) is None or answer.code == BAD_SESSION:
        return False
    if answer.code in _BAD_NAME:  # the account is locked or disabled
        raise LoginRefused
    if answer.code == WRONG_KEY:
        cause = "it has the same password, but derives another session key, as it does when it has a BMC key (Kg)"
        raise unusable(wire.address, cause, "Set its IPMI encryption key to all zeros.")
    if answer.code:
        raise _refusal(wire.address, answer.code)
    return True


def _refusal(address: str, status: int) -> Blocked:
    if status in _BAD_ROLE:
        return Underprivileged(address)
    if status in (NO_SLOT, _NO_SLOT_FOR_ROLE):
        return failed(
            address, "it has no session free", "Idle ones lapse in a minute. If this lasts, see who has them."
        )
    return failed(address, f"it ends the login with the status {status:#04x} ({rmcp_codes.get(status, 'unknown')})")
