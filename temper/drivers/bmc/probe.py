"""Whether an address is a BMC's, which is asked with no login; and which servers a BMC has."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

import requests

from temper.api.base import Json
from temper.api.problems import Blocked, Reason, UserError
from temper.drivers.bmc.ipmi import login as ipmi_login
from temper.drivers.bmc.ipmi import wire as ipmi_wire
from temper.drivers.bmc.protocol import Access
from temper.drivers.bmc.redfish import Sessions
from temper.drivers.bmc.redfish.errors import translated
from temper.drivers.bmc.redfish.line import Line
from temper.drivers.bmc.redfish.login import ROOT
from temper.drivers.bmc.redfish.system import system_paths
from temper.drivers.bmc.redfish.wire import Wire
from temper.rules.network.destinations import USUAL


@dataclass(frozen=True)
class Greeting:
    address: str
    is_bmc: bool = True
    unvouched: str | None = None
    """Its certificate in PEM form, if no CA vouches for that."""


def greet(address: str, ca: bytes | None) -> Greeting | None:
    """None if nothing answers. Without `ca`, the system's CAs may vouch for it."""
    if Access(address, b"", b"", None, verify=True).is_ipmi:
        with contextlib.closing(ipmi_wire.Wire(address, USUAL)) as wire:
            return Greeting(address) if ipmi_login.answers(wire) else None
    if requests.utils.select_proxy(address, requests.utils.get_environ_proxies(address)):
        raise UserError(f"A proxy is set for {address}, and would hide its certificate. Add the range to NO_PROXY.")
    return _greet_redfish(Wire(address, USUAL), ca)


def _greet_redfish(wire: Wire, ca: bytes | None) -> Greeting | None:
    unvouched = None
    try:
        try:
            root = _root(wire, ca)
        except Blocked as blocked:
            if blocked.problem.reason != Reason.BMC_UNTRUSTED or not (unvouched := wire.certificate()):
                raise
            root = _root(wire, unvouched.encode())
    except Blocked as blocked:
        is_silent = blocked.problem.reason == Reason.BMC_UNREACHABLE and not unvouched
        return None if is_silent else Greeting(wire.origin, is_bmc=False)
    # Switches and power strips speak Redfish too, and have no systems.
    is_redfish = "RedfishVersion" in root or "ServiceRoot" in str(root.get("@odata.type"))
    return Greeting(wire.origin, is_redfish and bool(root.get("Systems")), unvouched)


def _root(wire: Wire, ca: bytes | None) -> Json:
    with translated(wire.origin, str), wire.exclusively():
        response = wire.send(Access(wire.origin, b"", b"", ca, verify=True), "GET", ROOT, {})
        return dict(response.json()) if response.ok else {}


def servers_of(access: Access, redact: Callable[[str], str], sessions: Sessions) -> list[str]:
    """The address of each. Visits to them with the same `sessions` need no further login."""
    if access.is_ipmi:
        return [access.address]
    with translated(access.address, redact), sessions.borrow(access) as login:
        return [access.address + path for path in system_paths(Line(sessions, login))]
