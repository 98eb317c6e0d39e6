"""What can go wrong with a BMC, and how each is told to a person."""

import contextlib
import ssl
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


NO_LICENCE = ("OemLicenseNotPassed", "LicenseKeyRequired", "LicenseRequired")
"""Supermicro's words, HPE's and the standard's."""
NO_COMMON_TLS = (
    "HANDSHAKE_FAILURE",
    "PROTOCOL_VERSION",
    "UNSUPPORTED_PROTOCOL",
    "DH_KEY_TOO_SMALL",
    "INSUFFICIENT_SEC",
)
"""In OpenSSL's names for its errors."""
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

    def unusable(error: Unsupported) -> Polling:
        message = f"The BMC at {address} cannot be used: {redact(str(error)).rstrip('.')}."
        return Polling(Reason.BMC_UNSUPPORTED, message, error.remedy)

    try:
        yield
    except Unsupported as error:
        raise unusable(error) from None
    except Misbehaved as error:
        raise failed(str(error)) from None
    except HTTPError as error:
        raise (unusable(_forbidden(error)) if error.status_code == 403 else failed(explained(error))) from None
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


def _forbidden(error: HTTPError) -> Unsupported:
    if mentions(error, *NO_LICENCE):
        return Unsupported(f"it lacks a licence: {explained(error)}", "Install that licence on the BMC.")
    remedy = "Let the account control power, boot settings and virtual media."
    return Unsupported(f"it takes the login, but forbids the request: {explained(error)}", remedy)


def mentions(error: HTTPError, *words: str) -> bool:
    return any(word in str(error.body) for word in words)


def _not_connected(address: str, error: BaseException, redact: Callable[[str], str]) -> Blocked:
    chain = _causes(error)
    if untrusted := distrust_in(error):
        return Polling(
            Reason.BMC_UNTRUSTED,
            f"The certificate of the BMC at {address} is not trusted: {untrusted.verify_message}.",
            "Run `temper host trust` on this Host to pin that certificate, or give its CA in spec.bmc.caSecret.",
        )
    reasons = [str(inner.reason) for inner in chain if isinstance(inner, ssl.SSLError) and hasattr(inner, "reason")]
    if refusal := next((reason for reason in reasons if any(word in reason for word in NO_COMMON_TLS)), None):
        return Polling(
            Reason.BMC_UNSUPPORTED,
            f"The BMC at {address} answers, but shares no TLS version or cipher with Temper ({refusal}).",
            "Temper needs TLS 1.2 or later with an ECDHE or DHE key exchange. Turn those on, or update the firmware.",
        )
    cause = redact(str(getattr(chain[-1], "strerror", None) or chain[-1]))
    return Transient(
        Reason.BMC_UNREACHABLE,
        f"The BMC at {address} is unreachable: {cause}.",
        "Check spec.bmc.address, and the network between the site's worker and the BMC.",
    )


def distrust_in(error: BaseException) -> ssl.SSLCertVerificationError | None:
    return next((inner for inner in _causes(error) if isinstance(inner, ssl.SSLCertVerificationError)), None)


def _causes(error: BaseException) -> list[BaseException]:
    """requests wraps the error that says what happened in several that quote memory addresses."""
    cause = error.__cause__ or error.__context__
    return [error, *(_causes(cause) if cause and isinstance(cause, (*NO_ANSWER, OSError)) else [])]
