"""Counts and times the requests to BMCs. Which BMC is at fault is in its Host's status."""

from collections.abc import Callable

import requests
from prometheus_client import Counter, Histogram

_REQUESTS = Counter("temper_bmc_requests", "Requests to BMCs, by outcome.", ["outcome"])
_OUTCOMES = {
    outcome: _REQUESTS.labels(outcome)
    for outcome in ("ok", "login_refused", "client_error", "server_error", "no_answer")
}
_SECONDS = Histogram(
    "temper_bmc_request_duration_seconds", "How long requests to BMCs took.", buckets=(0.1, 0.3, 1, 3, 5, 10, 20, 35)
)


def counted(exchange: Callable[[], requests.Response]) -> requests.Response:
    outcome = "no_answer"
    try:
        with _SECONDS.time():
            response = exchange()
        outcome = _outcome_of(response.status_code)
        return response
    finally:
        _OUTCOMES[outcome].inc()


def _outcome_of(status: int) -> str:
    if status == 401:
        return "login_refused"
    return "ok" if status < 400 else "client_error" if status < 500 else "server_error"
