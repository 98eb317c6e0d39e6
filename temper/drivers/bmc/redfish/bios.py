"""BIOS attributes, their registry, and Secure Boot. A change is pending until the server's next POST."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from sushy.exceptions import HTTPError

from temper.api.base import Json
from temper.drivers.bmc.redfish.errors import Misbehaved, Unsupported
from temper.drivers.bmc.redfish.line import Line, etag_of
from temper.drivers.bmc.redfish.login import ROOT
from temper.drivers.bmc.redfish.system import System
from temper.state.bmc_readings import Allowed, BiosSettings, as_text

AFTER_POST = ("OSBootStarted", "OSRunning", "FinishedPost", "InPostDiscoveryComplete")
"""The standard's words, and HPE's."""


def read(system: System) -> BiosSettings:
    attributes = _linked(system, "Bios").get("Attributes") or {}
    secure = _linked(system, "SecureBoot")
    enabled, current = secure.get("SecureBootEnable"), secure.get("SecureBootCurrentBoot")
    # A server that is off has no current boot. One that is on may have Secure Boot enabled, and no keys to enforce.
    in_effect = current == "Enabled" if current and system.power != "Off" else enabled
    return BiosSettings(
        {name: None if value is None else as_text(value) for name, value in attributes.items()},
        in_effect if isinstance(enabled, bool) else None,
    )


def allowed(system: System, names: Collection[str]) -> dict[str, Allowed]:
    """Empty where the BMC has no registry that can be read. It then judges a value only when it is sent."""
    try:
        registry = _registry(system).get("RegistryEntries") or {}
    except (Misbehaved, Unsupported, ValueError):  # it is too large, on another host, or no JSON
        return {}
    depends_on: defaultdict[str, set[str]] = defaultdict(set)
    for dependency in (entry.get("Dependency") or {} for entry in registry.get("Dependencies") or []):
        sources = (str(source.get("MapFromAttribute")) for source in dependency.get("MapFrom") or [])
        depends_on[str(dependency.get("MapToAttribute"))].update(sources)
    entries = ((entry.get("AttributeName"), entry) for entry in registry.get("Attributes") or [])
    return {name: _allowed(entry, depends_on[name]) for name, entry in entries if name in names}


def change(system: System, attributes: Mapping[str, str], secure_boot: bool | None) -> None:
    """Sends only what is not pending already: an iDRAC takes no second change while it has a job for the first."""
    if attributes:
        _change_attributes(system, attributes)
    if secure_boot is not None:
        path = system.json["SecureBoot"]["@odata.id"]
        if (page := system.line.get(path)).json().get("SecureBootEnable") != secure_boot:
            system.line.patch(path, {"SecureBootEnable": secure_boot}, etag_of(page))


def has_posted(system: System) -> bool:
    """False, too, where the BMC does not tell."""
    return system.power == "On" and _says_posted(system)


def shows_last_post(system: System) -> bool:
    return system.power == "Off" and _says_posted(system)


def _says_posted(system: System) -> bool:
    oem = system.json.get("Oem") or {}
    said = (system.json.get("BootProgress") or {}).get("LastState"), (oem.get("Hpe") or {}).get("PostState")
    return any(state in AFTER_POST for state in said)


def _change_attributes(system: System, attributes: Mapping[str, str]) -> None:
    line, bios = system.line, _linked(system, "Bios")
    settings = bios.get("@Redfish.Settings") or {}
    path = (settings.get("SettingsObject") or system.json["Bios"])["@odata.id"]
    pending, etag = _pending(line, path)
    coming = bios["Attributes"] | pending
    body: Json = {
        "Attributes": {
            name: _like(coming.get(name), value)
            for name, value in attributes.items()
            if as_text(coming.get(name)) != value
        }
    }
    if "OnReset" in (settings.get("SupportedApplyTimes") or ()):  # or an iDRAC makes no job of them
        body["@Redfish.SettingsApplyTime"] = {"ApplyTime": "OnReset"}
    if body["Attributes"]:
        line.patch(path, body, etag)


def _pending(line: Line, path: str) -> tuple[Json, str | None]:
    try:
        page = line.get(path)
    except HTTPError as error:
        if error.status_code != 404:  # AMI has no such page while nothing is pending
            raise
        return {}, None
    return page.json().get("Attributes") or {}, etag_of(page)


def _like(present: object, wanted: str) -> object:
    if isinstance(present, bool):
        return wanted == "true"
    return int(wanted) if isinstance(present, int) and wanted.removeprefix("-").isdecimal() else wanted


def _linked(system: System, name: str) -> Json:
    return system.line.read_if_present((system.json.get(name) or {}).get("@odata.id"))


def _registry(system: System) -> Json:
    line, name = system.line, _linked(system, "Bios").get("AttributeRegistry") or "BiosAttributeRegistry"
    listed = line.read_if_present((line.read(ROOT).get("Registries") or {}).get("@odata.id")).get("Members") or []
    paths = {member["@odata.id"].rstrip("/").rpartition("/")[2].lower(): member["@odata.id"] for member in listed}
    # Dell and Supermicro list it under another version than the one that they name.
    alike = [path for id_, path in paths.items() if id_.startswith(name.lower().partition(".")[0])]
    locations = line.read_if_present(paths.get(name.lower()) or next(iter(alike), None)).get("Location") or []
    english = (place.get("Uri") for place in locations if str(place.get("Language")).startswith("en"))
    return line.read_if_present(next((uri for uri in english if isinstance(uri, str)), None))


def _allowed(entry: Json, depends_on: set[str]) -> Allowed:
    """ReadOnly may be the attribute's state now, or its default, and a dependency may lift either."""
    is_locked = bool(entry.get("ReadOnly"))
    least, most = ("LowerBound", "UpperBound") if entry.get("Type") == "Integer" else ("MinLength", "MaxLength")
    return Allowed(
        type=str(entry.get("Type")),
        values=tuple(as_text(value.get("ValueName")) for value in entry.get("Value") or []),
        least=entry.get(least),
        most=entry.get(most),
        fixed=bool(entry.get("Immutable")) or (is_locked and not depends_on),
        locked_by=tuple(sorted(depends_on)) if is_locked else (),
    )
