"""One account's login to one BMC: a Redfish session where it can have one, and else Basic authentication."""

import base64
import contextlib
import time
from collections.abc import Mapping
from urllib.parse import urlsplit

import requests
from sushy.exceptions import HTTPError, raise_for_response

from temper.api.base import Json
from temper.drivers.bmc.protocol import Access, LoginRefused
from temper.drivers.bmc.redfish.errors import (
    NO_ANSWER,
    NO_LICENCE,
    ODD_ANSWER,
    Misbehaved,
    Unsupported,
    mentions,
)
from temper.drivers.bmc.redfish.wire import Wire
from temper.rules.network.destinations import Denied

ROOT = "/redfish/v1/"
BASIC_SECONDS = 600
"""How long to do without a session before asking for one again."""
MAX_SESSIONS = 128
# The standard's words, HPE's and Dell's.
NO_FREE_SESSION = ("SessionLimitExceeded", "CreateLimitReachedForResource", "RAC0218")
NOT_THE_SESSION = (*NO_LICENCE, "InsufficientPrivilege")
"""In a refusal to a session that is new, these say that Basic would fare no better."""


class Login:
    """Call its methods only inside `wire.exclusively`."""

    def __init__(self, wire: Wire, access: Access, *, frees_slots: bool = True) -> None:
        self.wire = wire
        self.refusals = 0
        self.systems: dict[str, str] = {}
        """The path of each address's ComputerSystem, so that a visit need not find it again."""
        self.drives: dict[str, list[str]] = {}
        """The paths of each system's virtual CD drives, for the same reason."""
        self.makers: list[object] = []
        """Whom the service root names."""
        self.root: Json = {}
        """The service root, where the BMC shows it without a login."""
        self.token: str | None = None
        self._access = access
        self._frees_slots = frees_slots
        self._session: str | None = None
        self._token_has_worked = False
        self._basic_until = 0.0
        self._basic_is_off = False

    def prepare(self) -> None:
        """Opens a session, if one is wanted."""
        if not self.token and time.monotonic() >= self._basic_until:
            self._log_in()

    def send(self, method: str, link: str, headers: Mapping[str, str], body: Json | None) -> requests.Response | None:
        """None: the session has ended, so the request was not carried out. Prepare, and send it again."""
        if not self.token:
            return self._send_basic(method, link, headers, body)
        response = self.wire.send(self._access, method, link, {**headers, "X-Auth-Token": self.token}, body)
        is_explained = response.status_code == 403 and any(word in response.text for word in NOT_THE_SESSION)
        if response.status_code not in (401, 403) or (is_explained and not self._token_has_worked):
            self._token_has_worked = True
            return response
        if response.status_code == 403:  # which may also come from a session that is alive
            self.log_out()
        self.token = None
        if self._token_has_worked:
            return None
        # The BMC has only just taken the password, so a refusal of Basic says nothing against that.
        if not self._basic_is_off:
            by_basic = self._try_basic(method, link, headers, body)
            self._basic_is_off = by_basic.status_code == 401
            if not self._basic_is_off:
                self._basic_until = time.monotonic() + BASIC_SECONDS
                return by_basic
        return response

    def log_out(self) -> None:
        token, self.token = self.token, None
        if token and self._session:
            with contextlib.suppress(*NO_ANSWER, Misbehaved, Unsupported, Denied):  # the session will expire
                self.wire.send(self._access, "DELETE", self._session, {"X-Auth-Token": token})

    def _log_in(self) -> None:
        sessions = self._find_sessions()
        full = False
        if sessions:
            try:
                self._open_session(sessions)
            except HTTPError as error:
                full = mentions(error, *NO_FREE_SESSION)
                if mentions(error, *NO_LICENCE):
                    raise
                # iLO refuses a password with 400. Trying it again by Basic would count as a second failure.
                if not full and error.status_code in (400, 401, 403):
                    raise self._refused() from None
                if not full and error.status_code not in (404, 405, 501):
                    raise
        if not self.token:
            self._basic_until = time.monotonic() + BASIC_SECONDS
        if sessions and full and self._frees_slots:
            self._close_leftovers(sessions)

    def _find_sessions(self) -> str | None:
        response = self.wire.send(self._access, "GET", ROOT, {})
        if response.status_code in (401, 403):
            return None
        raise_for_response("GET", ROOT, response)
        root = self.root = response.json()
        self.makers = [root.get("Vendor"), *(root.get("Oem") or {})]
        if sessions := (root.get("Links") or {}).get("Sessions"):
            return str(sessions["@odata.id"])
        service = root.get("SessionService")
        return f"{service['@odata.id'].rstrip('/')}/Sessions" if service else None

    def _open_session(self, sessions: str) -> None:
        account = {"UserName": self._access.username.decode(), "Password": self._access.password.decode()}
        response = self.wire.send(self._access, "POST", sessions, {}, account)
        raise_for_response("POST", sessions, response)
        self.token, self._session, self._token_has_worked = response.headers.get("X-Auth-Token"), None, False
        with contextlib.suppress(*ODD_ANSWER):
            # Only the path: behind a proxy, the BMC gives its own name here.
            self._session = urlsplit(response.headers.get("Location") or response.json()["@odata.id"]).path

    def _close_leftovers(self, sessions: str) -> None:
        """Frees the slots that killed workers hold. A live worker that loses its session just logs in again."""
        with contextlib.suppress(*ODD_ANSWER):
            for member in self._send_basic("GET", sessions).json()["Members"][:MAX_SESSIONS]:
                session = self._send_basic("GET", member["@odata.id"]).json()
                same_account = session.get("UserName") == self._access.username.decode()
                if same_account and session.get("SessionType") in (None, "Redfish"):  # not a person's console
                    self._send_basic("DELETE", member["@odata.id"])

    def _send_basic(
        self, method: str, link: str, headers: Mapping[str, str] | None = None, body: Json | None = None
    ) -> requests.Response:
        response = self._try_basic(method, link, headers or {}, body)
        if response.status_code == 401:
            raise self._refused()
        return response

    def _try_basic(self, method: str, link: str, headers: Mapping[str, str], body: Json | None) -> requests.Response:
        login = base64.b64encode(self._access.username + b":" + self._access.password).decode()
        return self.wire.send(self._access, method, link, {**headers, "Authorization": f"Basic {login}"}, body)

    def _refused(self) -> LoginRefused:
        self.refusals += 1
        self._basic_until = 0
        return LoginRefused()
