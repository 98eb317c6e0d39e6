"""What can go wrong with a BMC, and how each is told to a person."""

import contextlib
from collections.abc import Callable, Iterator

import requests
import urllib3
from sushy.exceptions import HTTPError, SushyError

from temper.api.problems import Blocked, Polling, Reason, Transient


class Misbehaved(Exception):
    """The BMC answered, and did not do what it should. The text completes "The BMC failed: "."""


class Unsupported(Exception):
    """Trying again will not help. The cause completes "The BMC cannot be used: "."""

    def __init__(self, cause: str, remedy: str = "Check its settings and firmware.") -> None:
        super().__init__(cause)
        self.remedy = remedy


NO_ANSWER = (requests.RequestException, urllib3.exceptions.HTTPError, TimeoutError)
# An answer that does not have Redfish's shape raises these built-in errors, in sushy and here.
ODD_ANSWER = (SushyError, TypeError, ValueError, LookupError, AttributeError, ArithmeticError, RecursionError)


@contextlib.contextmanager
def translated(address: str, redact: Callable[[str], str]) -> Iterator[None]:
    def failed(cause: str) -> Transient:
        return Transient(
            Reason.BMC_ERROR,
            f"The BMC at {address} failed: {redact(cause).rstrip('.')}.",
            "If this lasts, check spec.bmc.address, the account's privileges and the BMC's own log.",
        )

    try:
        yield
    except Unsupported as error:
        message = f"The BMC at {address} cannot be used: {redact(str(error))}."
        raise Polling(Reason.BMC_UNSUPPORTED, message, error.remedy) from None
    except Misbehaved as error:
        raise failed(str(error)) from None
    except HTTPError as error:
        raise failed(explained(error)) from None
    except requests.JSONDecodeError:
        raise failed("its answer is not JSON") from None
    except NO_ANSWER as error:
        raise _not_connected(address, error, redact) from None
    except ODD_ANSWER as error:
        raise failed(f"its answer is not the Redfish that was expected ({error})") from None


def explained(error: HTTPError) -> str:
    # iLO's own message says only to see the extended information.
    notes = error.extended_info if isinstance(error.extended_info, list) else []
    ids = ", ".join(str(note["MessageId"]) for note in notes if isinstance(note, dict) and "MessageId" in note)
    return f"HTTP {error.status_code}, {error.detail or 'with no explanation'}" + (f" ({ids})" if ids else "")


def mentions(error: HTTPError, *words: str) -> bool:
    return any(word in str(error.body) for word in words)


def _not_connected(address: str, error: BaseException, redact: Callable[[str], str]) -> Blocked:
    chain = _causes(error)
    if untrusted := next((inner for inner in chain if hasattr(inner, "verify_message")), None):
        return Polling(
            Reason.BMC_UNTRUSTED,
            f"The certificate of the BMC at {address} is not trusted: {untrusted.verify_message}.",
            "Give its CA in spec.bmc.caSecret, or set spec.bmc.insecureSkipVerify.",
        )
    cause = redact(str(getattr(chain[-1], "strerror", None) or chain[-1]))
    return Transient(
        Reason.BMC_UNREACHABLE,
        f"The BMC at {address} is unreachable: {cause}.",
        "Check spec.bmc.address, and the network between the site's worker and the BMC.",
    )


def _causes(error: BaseException) -> list[BaseException]:
    """requests wraps the error that says what happened in several that quote memory addresses."""
    cause = error.__cause__ or error.__context__
    return [error, *(_causes(cause) if cause and isinstance(cause, (*NO_ANSWER, OSError)) else [])]
