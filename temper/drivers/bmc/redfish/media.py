"""The virtual CD drives. BMCs accept inserts and ejects that they do not carry out, so both are read back."""

import contextlib

import requests
from sushy.exceptions import HTTPError, ResourceNotFoundError
from sushy.resources.manager.virtual_media import VirtualMedia

from temper.api.base import Json
from temper.drivers.bmc.redfish.errors import Misbehaved, Unsupported
from temper.drivers.bmc.redfish.line import Line, is_not_yet
from temper.drivers.bmc.redfish.system import System

# How a slot that is kept for the BMC's own console answers.
NOT_FOR_URLS = (400, 405)


class Drive:
    def __init__(self, line: Line, response: requests.Response) -> None:
        self._line = line
        self.path = response.url
        self._take(response)

    @property
    def takes_cds(self) -> bool:
        can_insert = self._action("InsertMedia") or "PATCH" in self._headers.get("Allow", "").upper()
        return bool(can_insert and {"CD", "DVD"} & set(self.json.get("MediaTypes") or []))

    def is_loaded(self) -> bool:
        self._take(self._line.get(self.path))
        return self.was_loaded

    @property
    def was_loaded(self) -> bool:
        """As of the last read."""
        # Not by Image, which some BMCs still show after an eject.
        if isinstance(inserted := self.json.get("Inserted"), bool):
            return inserted
        return self.json.get("ConnectedVia") not in (None, "NotConnected")

    def insert(self, url: str) -> None:
        # sushy knows which parameters each BMC must not get, and adds those that a refusal asks for.
        slot = VirtualMedia(self._line, self.path, json_doc={"Id": "", "Name": ""} | self.json)
        # A Dell fails with 500 while it is still ejecting.
        self._line.command(
            lambda: slot.insert_media(url), self.is_loaded, lambda error: is_not_yet(error) or error.status_code == 500
        )
        if not self._line.comes_true(self.is_loaded):
            raise Misbehaved("it accepted the boot ISO, but its drive is still empty")

    def eject(self) -> None:
        def send() -> None:
            if action := self._action("EjectMedia"):
                self._line.post(action, {})  # HPE wants a body, even an empty one
            else:
                self._line.patch(self.path, {"Image": None, "Inserted": False}, {"If-Match": self._headers.get("ETag")})

        if self.was_loaded:
            self._line.command(send, lambda: not self.is_loaded())
            if not self._line.comes_true(lambda: not self.is_loaded()):
                raise Misbehaved("it did not eject its virtual CD")

    def _take(self, response: requests.Response) -> None:
        self.json: Json = dict(response.json())
        self._headers = response.headers

    def _action(self, name: str) -> str | None:
        return ((self.json.get("Actions") or {}).get(f"#VirtualMedia.{name}") or {}).get("target")


class Media:
    def __init__(self, system: System) -> None:
        self._system = system
        self._drives: list[Drive] = []

    def search_afresh(self) -> None:
        """A drive that is no longer listed, as when its licence has lapsed, may still answer at its old path."""
        self._drives = []
        self._system.line.login.drives.pop(self._system.path, None)
        self.find_drives()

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
            raise Unsupported("it has no virtual CD drive, which may need a licence")
        return self._drives

    def insert(self, url: str) -> None:
        self.eject()  # even the same URL: a drive may show an image that it no longer has
        drives = self.find_drives()
        if self._system.is_made_by("dell"):  # iDRAC10 boots from no other slot
            drives = [drive for drive in drives if drive.json.get("Id") == "1"] or drives
        drives = [drive for drive in drives if not drive.was_loaded]
        if not drives:
            raise Misbehaved("its virtual CD is in use from its own console")
        for drive in drives:
            try:
                drive.insert(url)
                return
            except HTTPError as error:
                if drive is drives[-1] or error.status_code not in NOT_FOR_URLS or is_not_yet(error):
                    raise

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

    def _drives_at(self, paths: list[str]) -> list[Drive]:
        """Empty if any of these drives has gone, or no longer takes CDs."""
        line = self._system.line
        try:
            drives = [Drive(line, line.get(path)) for path in paths]
        except ResourceNotFoundError:
            return []
        return drives if all(drive.takes_cds for drive in drives) else []

    def _drives_of(self, owner: Json) -> list[Drive]:
        line = self._system.line
        slots = (Drive(line, response) for response in line.members(owner.get("VirtualMedia")))
        return [slot for slot in slots if slot.takes_cds]
