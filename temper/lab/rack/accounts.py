"""A BMC's AccountService, and the rules for a new password that it shares with IPMI."""

import re
from typing import TYPE_CHECKING

from temper.lab.rack.quirks.base import Answer, Call, collection_at, link, refusal, resource

if TYPE_CHECKING:
    from temper.lab.rack.server import Server

ACCOUNT_FAULTS = (
    "password-turned-down",
    "password-ignored",
    "password-answer-lost",
    "password-ends-sessions",
    "password-at-most-12",
    "password-needs-etag",
    "password-forbidden",
    "no-account-service",
    "ipmi-only-20-bytes",
    "ipmi-no-session-info",
)
SERVICE = "/redfish/v1/AccountService"
ACCOUNTS = f"{SERVICE}/Accounts"
OWN_ID = 3
OTHER_NAMES = {1: "", 2: "somebody-else"}
SHORTEST = 8


def _longest(server: "Server") -> int:
    return 12 if "password-at-most-12" in server.faults else 20


def change_password(server: "Server", password: str) -> bool:
    """Returns whether the BMC says that it has."""
    is_complex = all(re.search(kind, password) for kind in ("[a-z]", "[A-Z]", "[0-9]", "[^a-zA-Z0-9]"))
    is_allowed = is_complex and SHORTEST <= len(password) <= _longest(server) and password != server.password
    if not is_allowed or "password-turned-down" in server.faults:
        return False
    if "password-ignored" not in server.faults:
        server.password = password
        server.counts["passwordChanges"] += 1
    return True


def answer(server: "Server", call: Call) -> Answer | None:
    """None if the call is not about accounts."""
    if not call.path.startswith(SERVICE) or "no-account-service" in server.faults:
        return None
    names = {f"{ACCOUNTS}/{id_}": name for id_, name in (OTHER_NAMES | {OWN_ID: server.username}).items()}
    etag = f'W/"{server.counts["passwordChanges"]}"'
    if (call.method, call.path) == ("GET", SERVICE):
        limits = {"MinPasswordLength": SHORTEST, "MaxPasswordLength": _longest(server)}
        return Answer(200, resource(SERVICE, "AccountService.v1_5_0", Accounts=link(ACCOUNTS), **limits))
    if (call.method, call.path) == ("GET", ACCOUNTS):
        return Answer(200, collection_at(ACCOUNTS, "ManagerAccount", *names))
    if call.path not in names:
        return refusal(404, "Base.1.8.ResourceMissingAtURI")
    if call.method == "GET":
        account = resource(call.path, "ManagerAccount.v1_3_0", UserName=names[call.path], Password=None)
        return Answer(200, account, {"ETag": etag})
    if call.method != "PATCH" or names[call.path] != server.username or "password-forbidden" in server.faults:
        return refusal(403, "Base.1.8.InsufficientPrivilege", "The account may not do that.")
    if "password-needs-etag" in server.faults and call.headers.get("If-Match") != etag:
        return refusal(412 if "If-Match" in call.headers else 428, "Base.1.8.PreconditionFailed")
    if change_password(server, password := str((call.body or {}).get("Password"))):
        return Answer(204)
    # The standard's message for this quotes the value.
    return refusal(400, "Base.1.8.PropertyValueFormatError", f"The value {password} is not allowed.", password)
