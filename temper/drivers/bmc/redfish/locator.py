"""The LED by which a server is found in its rack."""

from sushy.exceptions import HTTPError

from temper.api.base import Json
from temper.drivers.bmc.redfish.line import etag_of
from temper.drivers.bmc.redfish.system import System

ACTIVE, DEPRECATED = "LocationIndicatorActive", "IndicatorLED"
REFUSALS = (400, 403, 405, 501)


def switch(system: System, *, on: bool) -> str | None:
    """Returns why that is not possible. BMCs have the LED on the system or on its chassis, under either name."""
    chassis = (system.json.get("Links") or {}).get("Chassis") or []
    why_not = "The BMC offers no locator LED."
    for path in (system.path, *(link["@odata.id"] for link in chassis[:1])):
        response = system.line.get(path)
        for change in _changes(response.json(), on=on):
            try:
                system.line.patch(path, change, etag_of(response))
            except HTTPError as error:
                if error.status_code not in REFUSALS:
                    raise
                why_not = f"The BMC refuses to switch the locator LED (HTTP {error.status_code})."
            else:
                return None
    return why_not


def _changes(resource: Json, *, on: bool) -> list[Json]:
    """Some BMCs take only Blinking, and some only Lit."""
    changes: list[Json] = [{ACTIVE: on}] if ACTIVE in resource else []
    states = (("Blinking", "Lit") if on else ("Off",)) if DEPRECATED in resource else ()
    return changes + [{DEPRECATED: state} for state in states]
