"""Who may use a server's BMC: its SessionService, and Basic authentication."""

import base64
import secrets
import time
from dataclasses import dataclass

from temper.api.base import Json
from temper.lab.rack import accounts
from temper.lab.rack.quirks.base import Answer, Call, collection_at, link, refusal, resource
from temper.lab.rack.server import Server

SERVICE = "/redfish/v1/SessionService"
SESSIONS = f"{SERVICE}/Sessions"
SLOTS = 64
FEW_SLOTS = 2
TIMEOUT_SECONDS = 1800
SHORT_SESSION_REQUESTS = 3


@dataclass
class Session:
    token: str
    kind: str
    last_used: float
    requests: int = 0


class Logins:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._sessions: dict[str, Session] = {}

    def links(self) -> Json:
        """For the service root."""
        links = {} if "no-account-service" in self._server.faults else {"AccountService": link(accounts.SERVICE)}
        if "no-sessions" in self._server.faults:
            return links
        return links | {"SessionService": link(SERVICE), "Links": {"Sessions": link(SESSIONS)}}

    def answer(self, call: Call) -> Answer | None:
        """None if the call is admitted, and is not about sessions or accounts."""
        self._sessions = {path: session for path, session in self._sessions.items() if self._is_alive(session)}
        offered = "no-sessions" not in self._server.faults
        if offered and (call.method, call.path) == ("POST", SESSIONS):
            answer: Answer | None = self._log_in(call.body or {})
        elif not self._admits(call):
            answer = refusal(401, "Base.1.8.NoValidSession", "The login is not valid.")
        else:
            before = self._server.password
            answer = accounts.answer(self._server, call) or (self._serve(call) if offered else None)
            if self._server.password != before and "password-ends-sessions" in self._server.faults:
                self._sessions.clear()
        self._server.counts["sessions"] = len(self._sessions)
        return answer

    def _is_alive(self, session: Session) -> bool:
        faults = self._server.faults
        timed_out = time.monotonic() - session.last_used > TIMEOUT_SECONDS and "few-sessions" not in faults
        used_up = session.requests >= SHORT_SESSION_REQUESTS and "short-sessions" in faults
        return not (timed_out or used_up or {"bad-password", "no-sessions"} & faults)

    def _admits(self, call: Call) -> bool:
        if token := call.headers.get("X-Auth-Token"):
            session = next((known for known in self._sessions.values() if known.token == token), None)
            if session:
                session.last_used, session.requests = time.monotonic(), session.requests + 1
            return session is not None
        if (offered := call.headers.get("Authorization")) and "no-basic" not in self._server.faults:
            login = f"{self._server.username}:{self._server.password}"
            return self._check_login(right=offered == f"Basic {base64.b64encode(login.encode()).decode()}")
        return call.path == "/redfish/v1"

    def _check_login(self, *, right: bool) -> bool:
        admitted = right and "bad-password" not in self._server.faults
        self._server.counts["failedLogins"] += not admitted
        return admitted

    def _log_in(self, body: Json) -> Answer:
        server = self._server
        if not self._check_login(
            right=(body.get("UserName"), body.get("Password")) == (server.username, server.password)
        ):
            if "hpe-login-400" in server.faults:
                return refusal(400, "iLO.2.14.UnauthorizedLoginAttempt")
            return refusal(401, "Base.1.8.ResourceAtUriUnauthorized", "The login is not valid.")
        if len(self._sessions) >= (FEW_SLOTS if "few-sessions" in server.faults else SLOTS):
            return refusal(503, "Base.1.8.SessionLimitExceeded", "No session is free.")
        server.counts["logins"] += 1
        path = f"{SESSIONS}/{server.counts['logins']}"
        self._sessions[path] = Session(secrets.token_hex(16), body.get("SessionType", "Redfish"), time.monotonic())
        return Answer(201, self._describe(path), {"X-Auth-Token": self._sessions[path].token, "Location": path})

    def _serve(self, call: Call) -> Answer | None:
        if (call.method, call.path) == ("GET", SERVICE):
            about = {"SessionTimeout": TIMEOUT_SECONDS, "Sessions": link(SESSIONS)}
            return Answer(200, resource(SERVICE, "SessionService.v1_1_0", **about))
        if (call.method, call.path) == ("GET", SESSIONS):
            return Answer(200, collection_at(SESSIONS, "Session", *self._sessions))
        if call.path not in self._sessions:
            return None
        if call.method == "DELETE":
            del self._sessions[call.path]
            return Answer(204)
        return Answer(200, self._describe(call.path))

    def _describe(self, path: str) -> Json:
        return resource(path, "Session.v1_2_0", UserName=self._server.username, SessionType=self._sessions[path].kind)
