"""One visit's requests to a BMC, and the rules for when one may be sent again."""

import contextlib
import threading
from collections.abc import Callable, Iterator

import requests
from sushy.exceptions import HTTPError, ResourceNotFoundError, raise_for_response

from temper.api.base import Json
from temper.api.problems import Superseded
from temper.drivers.bmc.protocol import LoginRefused
from temper.drivers.bmc.redfish.errors import mentions
from temper.drivers.bmc.redfish.login import Login
from temper.drivers.bmc.redfish.sessions import Sessions

PAUSES = (0.25, 0.5, 1, 2, 4, 8, 15, 15, 15)
"""A minute in all, which is how long an iDRAC10 may refuse to power on."""
MAX_MEMBERS = 64
NOT_YET = (
    *("SYS518", "RAC0679", "ActionParameterValueConflict"),  # Dell
    *("InvalidOperationForSystemState", "UnableToModifyDuringSystemPOST"),  # HPE
)


def is_not_yet(error: HTTPError) -> bool:
    return mentions(error, *NOT_YET)


def etag_of(response: requests.Response) -> str | None:
    return response.headers.get("ETag") or response.json().get("@odata.etag")  # AMI has it only in the body


class Line:
    def __init__(self, sessions: Sessions, login: Login) -> None:
        self.login = login
        self._sessions = sessions
        self._refusals = login.refusals
        self._hung_up = threading.Event()

    def hang_up(self) -> None:
        """The thread of a cancelled activity runs on. After this, it starts no request."""
        self._hung_up.set()

    def read(self, path: str) -> Json:
        return dict(self.get(path).json())

    def read_if_present(self, path: str | None) -> Json:
        with contextlib.suppress(ResourceNotFoundError):
            return self.read(path) if path else {}
        return {}

    def members(self, collection: Json | None) -> Iterator[requests.Response]:
        """`collection` is a link. A member that answers 404 is skipped: some BMCs list what they do not have."""
        for member in (self.read_if_present((collection or {}).get("@odata.id")).get("Members") or [])[:MAX_MEMBERS]:
            try:
                yield self.get(member["@odata.id"])
            except HTTPError as error:
                if error.status_code != 404:
                    raise

    def get(self, path: str) -> requests.Response:
        for attempt in self.attempts():
            try:
                return self._request("GET", path)
            except HTTPError as error:
                if not (is_not_yet(error) or (error.status_code >= 500 and attempt == 0)):
                    raise
                refusal = error
        raise refusal

    def post(self, path: str, data: Json) -> requests.Response:
        return self._request("POST", path, body=data)

    def delete(self, path: str, data: Json | None) -> requests.Response:
        return self._request("DELETE", path, body=data)

    def patch(self, path: str, data: Json, etag: str | None) -> requests.Response:
        # BMCs differ on whether a weak ETag matches itself. Some match no ETag at all, and some only the wildcard.
        for spelling in dict.fromkeys((etag, etag and etag.removeprefix("W/"), None)):
            try:
                return self._request("PATCH", path, {"If-Match": spelling} if spelling else {}, data)
            except HTTPError as error:
                if error.status_code not in (412, 428):
                    raise
        return self._request("PATCH", path, {"If-Match": "*"}, data)

    def command(
        self,
        send: Callable[[], object],
        is_done: Callable[[], bool],
        may_pass: Callable[[HTTPError], bool] = is_not_yet,
    ) -> None:
        """Sends again only after a refusal that may pass, and a fresh read that shows the command undone."""
        refusal = None
        for _ in self.attempts():
            if refusal and is_done():
                return
            try:
                send()
                return
            except HTTPError as error:
                refusal = error
            if not may_pass(refusal):
                break
        if refusal and not is_done():
            raise refusal

    def comes_true(self, check: Callable[[], bool]) -> bool:
        return any(check() for _ in self.attempts())

    def attempts(self) -> Iterator[int]:
        yield 0
        for attempt, pause in enumerate(PAUSES, start=1):
            self.pause(pause)
            yield attempt

    def pause(self, seconds: float) -> None:
        with self._sessions.waiting():
            self._hung_up.wait(seconds)

    def _request(
        self, method: str, path: str, headers: dict[str, str] | None = None, body: Json | None = None
    ) -> requests.Response:
        response = None
        with self._sessions.waiting(), self.login.wire.exclusively():
            while response is None:
                self._check_still_wanted()
                self.login.prepare()
                self._check_still_wanted()
                response = self.login.send(method, path, headers or {}, body)
        try:
            raise_for_response(method, path, response)
        except HTTPError as error:
            error.detail = error.detail or ""  # sushy's insert stumbles over None
            raise
        return response

    def _check_still_wanted(self) -> None:
        if self._hung_up.is_set():
            raise Superseded("The visit to the BMC has ended.")
        if self.login.refusals != self._refusals:
            raise LoginRefused  # another visit was just refused, and may not have recorded that yet
