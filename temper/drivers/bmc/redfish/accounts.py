"""The password of the account that is logged in, through the AccountService."""

import requests
from sushy.exceptions import HTTPError

from temper.api.base import Json
from temper.drivers.bmc.protocol import PasswordRefused
from temper.drivers.bmc.redfish.errors import explained
from temper.drivers.bmc.redfish.line import MAX_MEMBERS, Line, etag_of, is_not_yet
from temper.drivers.bmc.redfish.login import ROOT

REFUSALS = (400, 403, 404, 405, 406, 412, 422, 428, 501)
"""After any other error, the BMC may have made the change all the same."""


def lengths(line: Line, username: bytes) -> tuple[int | None, int | None]:
    service = _service(line)
    _own_account(line, service, username)
    # iLO 5 has its limit only among its own properties, and so has a Lenovo's administrator's choice.
    places = [service, *(part for part in (service.get("Oem") or {}).values() if isinstance(part, dict))]
    least = [place.get(name) for place in places for name in ("MinPasswordLength", "PasswordLength")]
    most = service.get("MaxPasswordLength")
    return max((one for one in least if isinstance(one, int)), default=None), most if isinstance(most, int) else None


def set_password(line: Line, username: bytes, password: bytes) -> None:
    """Nothing is read afterwards, since many BMCs end the account's sessions."""
    account = _own_account(line, _service(line), username)
    try:
        line.patch(account.url, {"Password": password.decode()}, etag_of(account))
    except HTTPError as error:
        if error.status_code not in REFUSALS or is_not_yet(error):
            raise
        cure = "Let the account change its own password" if error.status_code == 403 else "See its password policy"
        raise PasswordRefused(f"The BMC turned the new password down: {explained(error)}. {cure}.") from None


def _service(line: Line) -> Json:
    if service := line.read_if_present((line.read(ROOT).get("AccountService") or {}).get("@odata.id")):
        return service
    raise PasswordRefused("The BMC has no AccountService. Change the password by hand, there and in the Secret.")


def _own_account(line: Line, service: Json, username: bytes) -> requests.Response:
    accounts = line.read_if_present((service.get("Accounts") or {}).get("@odata.id"))
    for member in (accounts.get("Members") or [])[:MAX_MEMBERS]:
        try:
            if (account := line.get(member["@odata.id"])).json().get("UserName") == username.decode():
                return account
        except HTTPError as error:
            if error.status_code not in (403, 404):  # an account that is no administrator may read only itself
                raise
    raise PasswordRefused("The BMC does not list the account. If it is a directory's, change the password there.")
