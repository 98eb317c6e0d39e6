"""Counts and times the requests to BMCs. Which BMC is at fault is in its Host's status."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import Counter, Histogram

_REQUESTS = Counter("temper_bmc_requests", "Requests to BMCs, by outcome.", ["outcome"])
_OUTCOMES = {
    outcome: _REQUESTS.labels(outcome)
    for outcome in ("ok", "login_refused", "client_error", "server_error", "no_answer")
}
_SECONDS = Histogram(
    "temper_bmc_request_duration_seconds", "How long requests to BMCs took.", buckets=(0.1, 0.3, 1, 3, 5, 10, 20, 35)
)


@dataclass
class Request:
    outcome: str = "no_answer"


@contextlib.contextmanager
def request() -> Iterator[Request]:
    """The caller sets the outcome once it has an answer."""
    counted = Request()
    try:
        with _SECONDS.time():
            yield counted
    finally:
        _OUTCOMES[counted.outcome].inc()
