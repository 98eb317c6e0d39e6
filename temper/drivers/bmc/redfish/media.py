"""A server's virtual CD drives: which of its slots they are, and which of them gets the ISO."""

import contextlib

from sushy.exceptions import HTTPError, ResourceNotFoundError

from temper.api.base import Json
from temper.drivers.bmc.redfish.drive import Drive
from temper.drivers.bmc.redfish.errors import Misbehaved, Unsupported, mentions
from temper.drivers.bmc.redfish.line import is_not_yet
from temper.drivers.bmc.redfish.system import System

# How a slot that is kept for the BMC's own console answers.
NOT_FOR_URLS = (400, 405)


class Media:
    def __init__(self, system: System) -> None:
        self._system = system
        self._drives: list[Drive] = []

    def check_fitness(self) -> None:
        # A drive that is no longer listed, as when its licence has lapsed, may still answer at its old path.
        self._drives = []
        self._system.line.login.drives.pop(self._system.path, None)
        for drive in self.find_drives():
            if not (protocols := drive.protocols()) or "HTTPS" in protocols:
                return
        raise Unsupported(
            f"its virtual CD fetches an image only by {', '.join(protocols)}, and the gateway serves HTTPS",
            "Update its firmware.",
        )

    def describe(self) -> str:
        self.check_fitness()
        loaded = " Temper will eject the image that is in it." * any(drive.was_loaded for drive in self._drives)
        return f"{self._bootable()[0].describe()}.{loaded}"

    def find_drives(self) -> list[Drive]:
        system = self._system
        known = system.line.login.drives
        # The remembered paths are popped, so that a failed read makes the next visit search afresh.
        self._drives = (
            self._drives
            or self._drives_at(known.pop(system.path, []))
            or self._drives_of(system.json)
            or [drive for manager in system.managers for drive in self._drives_of(manager)]
        )
        known[system.path] = [drive.path for drive in self._drives]
        if not self._drives:
            raise _why_no_drive(system)
        return self._drives

    def insert(self, url: str) -> None:
        self.eject()  # even the same URL: a drive may show an image that it no longer has
        drives = [drive for drive in self._bootable() if not drive.was_loaded]
        if not drives:
            raise Misbehaved("its virtual CD is in use from its own console")
        refusals = []
        for drive in drives:
            try:
                drive.insert(url)
                return
            except HTTPError as error:
                if error.status_code not in NOT_FOR_URLS or is_not_yet(error):
                    raise
                refusals.append(error)
        raise min(refusals, key=_blames_the_slot)

    def eject(self) -> None:
        self._drives = []  # so that all are read afresh
        for drive in self.find_drives():
            try:
                drive.eject()
            except HTTPError as error:
                if error.status_code not in NOT_FOR_URLS or drive.json.get("ConnectedVia") != "Applet":
                    raise

    def eject_from(self, origin: str) -> None:
        """Only an image whose URL begins with `origin`. Any other is a person's."""
        with contextlib.suppress(Unsupported):
            for drive in self.find_drives():
                if str(drive.json.get("Image")).startswith(origin):
                    drive.eject()

    def _bootable(self) -> list[Drive]:
        drives = self.find_drives()
        if self._system.is_made_by("dell"):  # iDRAC10 boots from no other slot
            drives = [drive for drive in drives if drive.json.get("Id") == "1"] or drives
        # Lenovo's other slots are for its console and for uploads.
        return [drive for drive in drives if str(drive.json.get("Id")).startswith("EXT")] or drives

    def _drives_at(self, paths: list[str]) -> list[Drive]:
        """Empty if any of these drives has gone, or no longer takes CDs."""
        line = self._system.line
        try:
            drives = [Drive(line, line.get(path)) for path in paths]
        except ResourceNotFoundError:
            return []
        return drives if all(drive.may_take_cds for drive in drives) else []

    def _drives_of(self, owner: Json) -> list[Drive]:
        line = self._system.line
        slots = [Drive(line, response) for response in line.members(owner.get("VirtualMedia"))]
        # Gigabyte's slot does not say what it takes.
        return [slot for slot in [slot for slot in slots if slot.names_cds] or slots if slot.may_take_cds]


def _blames_the_slot(refusal: HTTPError) -> bool:
    """Any other refusal says what is wrong with the request or the URL, and so is the one to report."""
    return refusal.status_code == 405 or mentions(refusal, "ActionNotSupported", "OperationNotAllowed")


def _why_no_drive(system: System) -> Unsupported:
    extensions = (oem for manager in system.managers for oem in (manager.get("Oem") or {}).values())
    settings = (oem.get("VirtualMedia") for oem in extensions if isinstance(oem, dict))
    if any(isinstance(media, dict) and media.get("RMediaStatus") == "Disabled" for media in settings):
        return Unsupported("its remote media is turned off", "Turn on remote media in the BMC's settings.")
    if not any(owner.get("VirtualMedia") for owner in (system.json, *system.managers)):
        return Unsupported("it offers no virtual media over Redfish", "See whether a newer firmware or a licence does.")
    return Unsupported(
        "it lists no virtual CD drive that takes a URL",
        "See whether virtual media is turned off, or needs a licence or a newer firmware.",
    )
