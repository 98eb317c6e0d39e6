"""The one-time boot override, which no two vendors take in the same form."""

from urllib.parse import urlsplit

from sushy.exceptions import BadRequestError

from temper.api.base import Json
from temper.api.host import CdBootTarget
from temper.api.reports import FirmwareMode
from temper.drivers.bmc.redfish import dell
from temper.drivers.bmc.redfish.errors import Misbehaved, Unsupported
from temper.drivers.bmc.redfish.line import etag_of, is_not_yet
from temper.drivers.bmc.redfish.system import System

TARGET, ENABLED, MODE = "BootSourceOverrideTarget", "BootSourceOverrideEnabled", "BootSourceOverrideMode"
_OTHER = {"UEFI": "Legacy", "Legacy": "UEFI"}


def boot_once_from_cd(system: System, mode: FirmwareMode, chosen: CdBootTarget | None) -> None:
    if manager := dell.manager_that_needs_import(system):
        dell.boot_once_from_cd(system.line, manager)
    else:
        _Override(system, mode).set(chosen or _cd_target(system))


def boot_once_from_network(system: System, mode: FirmwareMode) -> None:
    _Override(system, mode).set(_network_target(system, mode))


def check_network_boot(system: System, mode: FirmwareMode) -> None:
    _require_mode(system, mode)
    _Override(system, mode).place_of(_network_target(system, mode))


def boot_once_from_disk(system: System, mode: FirmwareMode) -> None:
    # After the agent has added its boot entry, an override as well can stop a Lenovo at a recovery screen.
    if mode == "Legacy" or not system.is_made_by("lenovo"):
        _Override(system, mode).set("Hdd")


def fixed_mode(system: System) -> FirmwareMode | None:
    """A Dell shows its BIOS setting as the override's mode. Others show what the last override asked for."""
    shown = (system.json.get("Boot") or {}).get(MODE)
    return shown if system.is_made_by("dell") and shown in ("UEFI", "Legacy") else None


def _require_mode(system: System, mode: FirmwareMode) -> None:
    if fixed_mode(system) == _OTHER[mode]:
        raise Unsupported(
            f"it boots in {_OTHER[mode]} mode, which only its BIOS setup changes",
            f"Set the boot mode to {mode} there, or the Host's spec.boot.mode to {_OTHER[mode]}.",
        )


def describe(system: System, mode: FirmwareMode, chosen: CdBootTarget | None) -> str:
    _require_mode(system, mode)
    if dell.manager_that_needs_import(system):
        return "From the CD by Dell's ImportSystemConfiguration."
    target = chosen or _cd_target(system)
    return f"Once from the target {target}, in {_Override(system, mode).place_of(target)}."


def doubts(system: System, mode: FirmwareMode) -> list[str]:
    settings = system.json.get("Boot") or {}
    listed = settings.get(f"{TARGET}@Redfish.AllowableValues")
    other = _OTHER[mode]
    found = {
        "It lists no CD among its boot targets.": listed and not {"Cd", "UsbCd"} & set(listed),
        f"It is set to boot in {other} mode. Temper will ask for {mode}, unless spec.boot.mode is {other}.": (
            settings.get(MODE) == other
        ),
    }
    return [doubt for doubt, holds in found.items() if holds]


def _cd_target(system: System) -> CdBootTarget:
    listed = (system.json.get("Boot") or {}).get(f"{TARGET}@Redfish.AllowableValues") or []
    # Supermicro lists both, and on all but this model its virtual CD is the USB one.
    on_usb = system.is_made_by("supermicro") and "ARS-111GL-NHR" not in str(system.json.get("Model")).upper()
    return "UsbCd" if "UsbCd" in listed and (on_usb or "Cd" not in listed) else "Cd"


def _network_target(system: System, mode: FirmwareMode) -> str:
    listed = (system.json.get("Boot") or {}).get(f"{TARGET}@Redfish.AllowableValues") or []
    return "UefiHttp" if mode == "UEFI" and "UefiHttp" in listed and "Pxe" not in listed else "Pxe"


class _Override:
    def __init__(self, system: System, mode: FirmwareMode) -> None:
        self._system = system
        self._mode = mode
        settings = (system.json.get("@Redfish.Settings") or {}).get("SettingsObject") or {}
        self._settings_path: str = settings.get("@odata.id", "")
        self._read()

    def set(self, target: str) -> None:
        """Always "Once", before each start: some BMCs refuse "Continuous"."""
        failure: Exception = Misbehaved(f"it accepted a boot from {target}, but does not show it")
        for payload in self._payloads(target):
            try:
                self._send(payload)
            except BadRequestError as error:
                if is_not_yet(error):
                    raise
                failure = error
            else:
                if self._shows(target):
                    return
        raise failure

    def place_of(self, target: str) -> str:
        """The resource that takes it."""
        if TARGET not in self._boot:
            raise Unsupported("it offers no boot override", "See whether a newer firmware does.")
        if target not in (listed := self._boot.get(f"{TARGET}@Redfish.AllowableValues") or [target]):
            raise Unsupported(f"it cannot boot from {target}, only from {', '.join(map(str, listed))}")
        return urlsplit(self._settings_path if TARGET in self._pending else self._system.path).path

    def _payloads(self, target: str) -> list[Json]:
        """The forms to try, the likeliest first. One comes twice where a BMC may drop the first."""
        usual = {TARGET: target, ENABLED: "Once"}
        whole = usual | {MODE: self._mode}
        lists_mode = self._boot.get(MODE) is not None
        # Some BMCs reject a flag that is unchanged.
        brief = [{TARGET: target}] if self._boot.get(ENABLED) == "Once" else []
        if self._system.is_made_by("dell"):  # takes any mode for a change to the BIOS settings
            return [usual, *brief]
        if self._system.is_made_by("supermicro"):  # resets what is left out
            return [whole, whole, usual] if lists_mode else [usual, usual, whole]
        return [whole, whole] if self._boot.get(MODE) == _OTHER[self._mode] else [usual, *brief, whole]

    def _shows(self, target: str) -> bool:
        self._read()
        in_mode = self._boot.get(MODE) != _OTHER[self._mode] or self._system.is_made_by("dell")
        return self._boot.get(TARGET) == target and self._boot.get(ENABLED) != "Disabled" and in_mode

    def _send(self, payload: Json) -> None:
        """Each property goes to the resource that lists it."""
        system = self._system
        pending = {name: value for name, value in payload.items() if name in self._pending}
        current = {name: value for name, value in payload.items() if name not in pending}
        if pending:
            self._patch(self._settings_path, pending, self._settings_etag)
        if current:
            self._patch(system.path, current, system.etag)

    def _patch(self, path: str, boot: Json, etag: str | None) -> None:
        line = self._system.line
        line.command(lambda: line.patch(path, {"Boot": boot}, etag), is_done=lambda: False)

    def _read(self) -> None:
        self._system.refresh()
        self._pending: Json = {}
        if self._settings_path:
            response = self._system.line.get(self._settings_path)
            self._pending, self._settings_etag = response.json().get("Boot") or {}, etag_of(response)
        self._boot = (self._system.json.get("Boot") or {}) | self._pending
