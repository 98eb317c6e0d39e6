"""The Redfish pages of a server's BIOS, Secure Boot and firmware, which the emulator does not have."""

from collections.abc import Callable, Iterable

from temper.api.base import Json
from temper.lab.rack.board import COMPONENTS, MODEL, REGISTRY, Task
from temper.lab.rack.quirks.base import Answer, Call, collection_at, link, refusal, resource
from temper.lab.rack.server import Server

ROOT = "/redfish/v1"
UPDATES, TASKS, REGISTRIES = f"{ROOT}/UpdateService", f"{ROOT}/TaskService/Tasks", f"{ROOT}/Registries"
INVENTORY, SIMPLE_UPDATE = f"{UPDATES}/FirmwareInventory", f"{UPDATES}/Actions/UpdateService.SimpleUpdate"
REGISTRY_NAME = "BiosAttributeRegistry.1.0.0"


class BoardPages:
    def __init__(self, server: Server, system: str) -> None:
        self._server, self._board, self._system = server, server.board, system
        self._bios, self._secure_boot = f"{system}/Bios", f"{system}/SecureBoot"
        self._pending = f"{self._bios}/Settings"

    def answer(self, call: Call) -> Answer | None:
        body = call.body if isinstance(call.body, dict) else {}
        if (call.method, call.path) == ("PATCH", self._pending):
            return self._change_settings(body.get("Attributes"))
        if (call.method, call.path) == ("PATCH", self._secure_boot):
            return self._change_secure_boot(body.get("SecureBootEnable"))
        if (call.method, call.path) == ("POST", SIMPLE_UPDATE):
            return self._update(body)
        if page := self._page(call.path):
            return Answer(200, page) if call.method == "GET" else refusal(405, "Base.1.8.OperationNotAllowed")
        return refusal(404, "Base.1.8.ResourceMissingAtURI") if call.path.startswith((UPDATES, TASKS)) else None

    def add_to(self, path: str, page: Json) -> None:
        """Completes a page of the emulator's."""
        board = self._board
        if path == ROOT:
            page |= {
                "UpdateService": link(UPDATES),
                "Tasks": link(f"{ROOT}/TaskService"),
                "Registries": link(REGISTRIES),
            }
        elif path == self._system:
            progress = "OSRunning" if board.has_posted else "None"
            page |= {"Bios": link(self._bios), "SecureBoot": link(self._secure_boot)}
            page |= {"BiosVersion": board.firmware["BIOS"], "BootProgress": {"LastState": progress}}
        elif "ManagerType" in page:
            page["FirmwareVersion"] = board.firmware["BMC"]

    def _page(self, path: str) -> Json | None:
        board, (parent, _, id_) = self._board, path.rpartition("/")
        registry = f"{REGISTRIES}/{REGISTRY_NAME}"
        lists: dict[str, tuple[str, Iterable[str]]] = {
            INVENTORY: ("SoftwareInventory", board.firmware),
            TASKS: ("Task", board.tasks),
            REGISTRIES: ("MessageRegistryFile", [REGISTRY_NAME]),
        }
        if path in lists:
            kind, members = lists[path]
            return collection_at(path, kind, *(f"{path}/{member}" for member in members))
        if parent == INVENTORY and id_ in board.firmware:
            return resource(path, "SoftwareInventory.v1_2_0", Version=board.firmware[id_], Updateable=True)
        if parent == TASKS and id_ in board.tasks:
            return task_page(path, board.tasks[id_])
        if path == f"{registry}/Attributes":
            return _registry()
        pages: dict[str, Callable[[], Json]] = {
            self._bios: lambda: self._settings(path, board.bios) | {"@Redfish.Settings": self._settings_link()},
            self._pending: lambda: self._settings(path, board.pending),
            self._secure_boot: lambda: resource(
                path,
                "SecureBoot.v1_1_0",
                SecureBootEnable=board.secure_boot_next,
                SecureBootCurrentBoot="Enabled" if board.secure_boot else "Disabled",
            ),
            registry: lambda: resource(
                path,
                "MessageRegistryFile.v1_1_0",
                Registry="BiosAttributeRegistry.1.0",
                Languages=["en"],
                Location=[{"Language": "en", "Uri": f"{registry}/Attributes"}],
            ),
            UPDATES: self._update_service,
            f"{ROOT}/TaskService": lambda: resource(path, "TaskService.v1_1_0", Tasks=link(TASKS)),
        }
        return pages[path]() if path in pages else None

    def _settings(self, path: str, attributes: Json) -> Json:
        return resource(path, "Bios.v1_1_0", AttributeRegistry=REGISTRY_NAME, Attributes=attributes)

    def _settings_link(self) -> Json:
        times = {"SupportedApplyTimes": ["OnReset"]}
        return {"@odata.type": "#Settings.v1_3_0.Settings", "SettingsObject": link(self._pending)} | times

    def _update_service(self) -> Json:
        action: Json = {"target": SIMPLE_UPDATE, "TransferProtocol@Redfish.AllowableValues": ["HTTP", "HTTPS"]}
        if "flash-at-once" not in self._server.faults:
            action["@Redfish.OperationApplyTimeSupport"] = {"SupportedValues": ["Immediate", "OnReset"]}
        actions = {"#UpdateService.SimpleUpdate": action}
        return resource(
            UPDATES, "UpdateService.v1_8_0", ServiceEnabled=True, FirmwareInventory=link(INVENTORY), Actions=actions
        )

    def _change_settings(self, attributes: object) -> Answer:
        if not isinstance(attributes, dict):
            return refusal(400, "Base.1.8.PropertyMissing", "The property Attributes is required.", "Attributes")
        for name, value in attributes.items():
            if name not in REGISTRY:
                return refusal(400, "Base.1.8.PropertyUnknown", f"The property {name} is not known.", name)
            if not _allows(REGISTRY[name], value):
                return refusal(400, "Base.1.8.PropertyValueNotInList", f"{name} cannot be {value}.", str(value), name)
        self._board.pending |= attributes
        return Answer(204)

    def _change_secure_boot(self, enable: object) -> Answer:
        if not isinstance(enable, bool):
            return refusal(400, "Base.1.8.PropertyValueTypeError", "SecureBootEnable must be true or false.")
        self._board.secure_boot_next = enable
        return Answer(204)

    def _update(self, body: Json) -> Answer:
        if not isinstance(url := body.get("ImageURI"), str):
            return refusal(400, "Base.1.8.ActionParameterMissing", "The parameter ImageURI is required.", "ImageURI")
        if any(task.state == "Running" for task in self._board.tasks.values()):
            return refusal(409, "Update.1.0.UpdateInProgress", "An update is in progress.")
        targets = [str(target) for target in body.get("Targets") or []]
        target = next((path.rpartition("/")[2] for path in targets if path.startswith(INVENTORY)), None)
        id_ = self._board.update(url, target, at_post=body.get("@Redfish.OperationApplyTime") == "OnReset")
        return Answer(202, task_page(f"{TASKS}/{id_}", self._board.tasks[id_]), {"Location": f"{TASKS}/{id_}"})


def task_page(path: str, task: Task) -> Json:
    failed = task.state == "Exception"
    note = {"MessageId": f"Base.1.8.{'GeneralError' if failed else 'Success'}", "Message": task.message}
    status = "Critical" if failed else "OK"
    request = {"HttpOperation": "POST", "TargetUri": SIMPLE_UPDATE} if task.component in COMPONENTS else task.request
    asked = {"Payload": request} if request else {}
    return resource(path, "Task.v1_4_0", TaskState=task.state, TaskStatus=status, Messages=[note], **asked)


def _registry() -> Json:
    return {
        "@odata.id": f"{REGISTRIES}/{REGISTRY_NAME}/Attributes",
        "@odata.type": "#AttributeRegistry.v1_3_0.AttributeRegistry",
        "Id": REGISTRY_NAME,
        "Name": "BIOS attributes",
        "Language": "en",
        "OwningEntity": MODEL,
        "RegistryVersion": "1.0.0",
        "RegistryEntries": {"Attributes": [{"AttributeName": name} | entry for name, entry in REGISTRY.items()]},
    }


def _allows(entry: Json, value: object) -> bool:
    if entry.get("ReadOnly"):
        return False
    if entry["Type"] == "Integer":
        return isinstance(value, int) and entry["LowerBound"] <= value <= entry["UpperBound"]
    if entry["Type"] == "String":
        return isinstance(value, str) and len(value) <= entry["MaxLength"]
    return {"ValueName": value} in entry["Value"]
