"""What can go wrong with a BMC over IPMI, and how each is told to a person. None quotes the BMC."""

from temper.api.problems import Blocked, Polling, Reason, Transient
from temper.drivers.bmc.ipmi.commands import FORBIDDEN, Answer, Command


class Silence(Transient):
    def __init__(self, address: str, cause: str) -> None:
        super().__init__(
            Reason.BMC_UNREACHABLE,
            f"The BMC at {address} is unreachable: {cause}.",
            "Check spec.bmc.address, that IPMI over LAN is on, and the network between the site's worker and the BMC.",
        )


def failed(address: str, cause: str, remedy: str = "If this lasts, read the BMC's own log, or reset it.") -> Transient:
    return Transient(Reason.BMC_ERROR, f"The BMC at {address} failed: {cause}.", remedy)


def unusable(address: str, cause: str, remedy: str) -> Polling:
    return Polling(Reason.BMC_UNSUPPORTED, f"The BMC at {address} cannot be used: {cause}.", remedy)


class Underprivileged(Polling):
    def __init__(self, address: str) -> None:
        super().__init__(
            Reason.BMC_UNSUPPORTED,
            f"The BMC at {address} cannot be used: the account may not control power and boot settings.",
            "Give it the IPMI privilege Operator or Administrator on the LAN channel.",
        )


def turned_down(address: str, command: Command, answer: Answer) -> Blocked:
    if answer.code == FORBIDDEN:
        cause = f"it takes the login, but forbids {command.name}"
        return unusable(address, cause, "Give the account the IPMI privilege Administrator, and end any lockdown.")
    return failed(address, f"it answers {command.name} with {answer.meaning if answer.code else 'too few bytes'}")
