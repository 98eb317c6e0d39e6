"""The Redfish pages of a server's RAID controller."""

from collections.abc import Callable

from temper.api.base import Json
from temper.lab.rack.board import Task
from temper.lab.rack.board_pages import TASKS, task_page
from temper.lab.rack.controller import LEVELS, Refused
from temper.lab.rack.quirks.base import Answer, Call, collection_at, link, refusal, resource
from temper.lab.rack.server import Server

APPLY_TIME = "@Redfish.OperationApplyTime"
_WELL = {"State": "Enabled", "Health": "OK"}


class ControllerPages:
    def __init__(self, server: Server, system: str) -> None:
        self._server, self._controller = server, server.controller
        self._storage = f"{system}/Storage/RAID"
        self._volumes = f"{self._storage}/Volumes"

    def answer(self, call: Call) -> Answer | None:
        if not (self._controller.drives and call.path.startswith(self._storage)):
            return None
        if (page := self._pages().get(call.path)) is None:
            return refusal(404, "Base.1.8.ResourceMissingAtURI")
        body, (parent, _, id_) = call.body if isinstance(call.body, dict) else {}, call.path.rpartition("/")
        if call.method == "GET":
            return Answer(200, page)
        if body.get(APPLY_TIME, "Immediate") not in self._apply_times():
            return refusal(400, "Base.1.8.PropertyValueNotInList", "The controller cannot do that at that time.")
        if (call.method, call.path) == ("POST", self._volumes):
            paths = [drive.get("@odata.id") for drive in (body.get("Links") or {}).get("Drives") or []]
            if not set(paths) <= set(self._drives()):
                return refusal(400, "Base.1.8.ResourceMissingAtURI", "There is no such drive.")
            numbers = [self._drives().index(path) for path in paths]
            return self._as_task(call, lambda task: self._controller.create(str(body.get("RAIDType")), numbers, task))
        if (call.method, parent) == ("DELETE", self._volumes):
            return self._as_task(call, lambda task: self._controller.delete(int(id_), task))
        return refusal(405, "Base.1.8.OperationNotAllowed")

    def _as_task(self, call: Call, work: Callable[[Task], None]) -> Answer:
        try:
            work(task := Task(request={"HttpOperation": call.method, "TargetUri": call.path}))
        except Refused as error:
            return refusal(400, "Base.1.8.GeneralError", str(error))
        path = f"{TASKS}/{self._server.board.add(task)}"
        return Answer(202, task_page(path, task), {"Location": path})

    def _apply_times(self) -> list[str]:
        return ["OnReset"] if "raid-at-post" in self._server.faults else ["Immediate", "OnReset"]

    def _drives(self) -> list[str]:
        return [f"{self._storage}/Drives/{number}" for number in range(len(self._controller.drives))]

    def _pages(self) -> dict[str, Json]:
        drives = self._drives()
        volumes = {f"{self._volumes}/{id_}": volume for id_, volume in self._controller.volumes.items()}
        chip = link(f"{self._storage}#/StorageControllers/0") | {"MemberId": "0", "SupportedRAIDTypes": list(LEVELS)}
        times = {"@odata.type": "#Settings.v1_3_0.OperationApplyTimeSupport", "SupportedValues": self._apply_times()}
        pages = {
            self._storage: resource(
                self._storage,
                "Storage.v1_8_0",
                StorageControllers=[chip],
                Drives=[*map(link, drives)],
                Volumes=link(self._volumes),
            ),
            self._volumes: collection_at(self._volumes, "Volume", *volumes) | {f"{APPLY_TIME}Support": times},
        }
        for path, drive in zip(drives, self._controller.drives, strict=True):
            about = {"CapacityBytes": drive.size, "MediaType": drive.media, "SerialNumber": drive.serial}
            pages[path] = resource(path, "Drive.v1_4_0", Protocol="SAS", Status=_WELL, **about)
        for path, volume in volumes.items():
            pages[path] = resource(
                path,
                "Volume.v1_4_0",
                RAIDType=volume.level,
                CapacityBytes=volume.size,
                Identifiers=[{"DurableName": volume.wwn, "DurableNameFormat": "NAA"}],
                Links={"Drives": [link(drives[number]) for number in volume.drives]},
                Status=_WELL,
            )
        return pages
