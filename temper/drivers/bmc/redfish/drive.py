"""One slot for virtual media. BMCs accept inserts and ejects that they do not carry out, so both are read back."""

import contextlib
from collections.abc import Iterator
from urllib.parse import urlsplit

import requests
from sushy.exceptions import BadRequestError
from sushy.resources.manager.virtual_media import VirtualMedia

from temper.api.base import Json
from temper.drivers.bmc.redfish import tasks
from temper.drivers.bmc.redfish.errors import ODD_ANSWER, Misbehaved, mentions
from temper.drivers.bmc.redfish.line import Line, etag_of, is_not_yet

PROTOCOL = "TransferProtocolType"


class Drive:
    def __init__(self, line: Line, response: requests.Response) -> None:
        self._line = line
        self.path = response.url
        self._take(response)

    @property
    def names_cds(self) -> bool:
        return bool({"CD", "DVD"} & set(self.json.get("MediaTypes") or []))

    @property
    def may_take_cds(self) -> bool:
        # Supermicro lists only the action that applies, so a loaded slot has no InsertMedia.
        has_action = self._action("InsertMedia") or (self.was_loaded and self._action("EjectMedia"))
        is_writable = has_action or "PATCH" in self._allowed_methods
        return bool(is_writable and (self.names_cds or not self.json.get("MediaTypes")))

    def describe(self) -> str:
        return f"{urlsplit(self.path).path}, by {'InsertMedia' if self.json.get('Actions') else 'PATCH'}"

    def protocols(self) -> list[str]:
        """Those by which it says that it can fetch an image. Most drives do not say."""
        action = self._action("InsertMedia")
        if listed := action.get(f"{PROTOCOL}@Redfish.AllowableValues"):
            return [str(protocol) for protocol in listed]
        with contextlib.suppress(*ODD_ANSWER):
            parameters = self._line.read(action["@Redfish.ActionInfo"])["Parameters"]
            (named,) = (parameter for parameter in parameters if parameter["Name"] == PROTOCOL)
            return [str(protocol) for protocol in named["AllowableValues"]]
        return []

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
        def send() -> None:
            if self._action("InsertMedia"):
                # sushy knows which parameters each BMC must not get, and adds those that a refusal asks for.
                slot = VirtualMedia(_Inserter(self._line), self.path, json_doc={"Id": "", "Name": ""} | self.json)
                slot.insert_media(url)
            else:
                self._patch(url, Inserted=True, WriteProtected=True)

        # A Dell fails with 500 while it is still ejecting.
        with self._read_back_if_task_fails(loaded=True):
            self._line.command(send, self.is_loaded, lambda error: is_not_yet(error) or error.status_code == 500)
        if not self._line.comes_true(self.is_loaded):
            raise Misbehaved("it accepted the boot ISO, but its drive is still empty")

    def eject(self) -> None:
        def send() -> None:
            if action := self._action("EjectMedia"):
                answer = self._line.post(action["target"], {})  # HPE wants a body, even an empty one
                tasks.follow(self._line, answer, "eject its virtual CD")
            else:
                self._patch(None, Inserted=False)

        if self.was_loaded:
            with self._read_back_if_task_fails(loaded=False):
                self._line.command(send, lambda: not self.is_loaded())
            if not self._line.comes_true(lambda: not self.is_loaded()):
                raise Misbehaved("it did not eject its virtual CD")

    @contextlib.contextmanager
    def _read_back_if_task_fails(self, *, loaded: bool) -> Iterator[None]:
        """What the drive shows counts for more than what its task says."""
        try:
            with contextlib.suppress(tasks.TaskUnreadable):
                yield
        except Misbehaved:
            if self.is_loaded() != loaded:
                raise

    def _patch(self, image: str | None, **flags: bool) -> None:
        """Lenovo needs the flags, and iLO 4 refuses them."""
        try:
            answer = self._line.patch(self.path, {"Image": image, **flags}, self._etag)
        except BadRequestError as error:
            if not mentions(error, *flags):
                raise
            answer = self._line.patch(self.path, {"Image": image}, self._etag)
        tasks.follow(self._line, answer, "change its virtual CD")

    def _take(self, response: requests.Response) -> None:
        self.json: Json = dict(response.json())
        self._etag, self._allowed_methods = etag_of(response), response.headers.get("Allow", "").upper()

    def _action(self, name: str) -> Json:
        action = (self.json.get("Actions") or {}).get(f"#VirtualMedia.{name}") or {}
        return dict(action) if action.get("target") else {}


class _Inserter:
    """Stands in for sushy's connector, which resends commands, follows no task and takes credentials to any host."""

    def __init__(self, line: Line) -> None:
        self._line = line

    def post(self, path: str, data: Json) -> None:
        tasks.follow(self._line, self._line.post(path, data), "insert the boot ISO")
