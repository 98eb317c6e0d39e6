"""What a quirk is: something that stands between a request and the emulator, and may change either side."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from temper.api.base import Json

TARGET, ENABLED, MODE = "BootSourceOverrideTarget", "BootSourceOverrideEnabled", "BootSourceOverrideMode"
TARGETS = f"{TARGET}@Redfish.AllowableValues"


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Any = None

    @property
    def is_reset(self) -> bool:
        return self.path.endswith("/ComputerSystem.Reset")

    @property
    def is_insert(self) -> bool:
        return self.path.endswith("/VirtualMedia.InsertMedia")

    @property
    def is_eject(self) -> bool:
        return self.path.endswith("/VirtualMedia.EjectMedia")

    @property
    def boot(self) -> Json:
        """The boot settings that it changes, if any."""
        return dict((self.body or {}).get("Boot") or {}) if self.method == "PATCH" else {}

    def with_boot(self, boot: Json) -> "Call":
        return replace(self, body={"Boot": boot})


@dataclass
class Answer:
    status: int
    body: Any = None
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return self.status < 300


Handler = Callable[[Call], Answer]


@dataclass
class Inner:
    """The rest of the BMC, as one quirk sees it."""

    send: Handler
    system: str
    memory: Counter[str]
    """The quirk's state. Delays are counted in requests, so that they are the same under any load."""

    @property
    def cd(self) -> str:
        return f"{self.system}/VirtualMedia/Cd"

    def read(self, path: str) -> Any:
        return self.send(Call("GET", path)).body

    def editing(self, call: Call, path: str, edit: Callable[[Json], object]) -> Answer:
        """Passes the call on. If it reads `path`, `edit` changes what it gets."""
        answer = self.send(call)
        if (call.method, call.path) == ("GET", path) and answer.ok:
            edit(answer.body)
        return answer

    def counts_down(self, name: str) -> bool:
        """Decrements the named counter if it is above zero, and returns whether it was."""
        left = self.memory[name] > 0
        self.memory[name] -= left
        return left


Quirk = Callable[[Call, Inner], Answer]


def link(path: str) -> Json:
    return {"@odata.id": path}


def collection(*paths: str) -> Json:
    return {"Name": "Collection", "Members": [link(path) for path in paths], "Members@odata.count": len(paths)}


def resource(path: str, version: str, **properties: object) -> Json:
    """`version` is that of its schema, such as Task.v1_4_0."""
    id_, kind = path.rpartition("/")[2], version.partition(".")[0]
    return link(path) | {"@odata.type": f"#{version}.{kind}", "Id": id_, "Name": id_} | properties


def collection_at(path: str, kind: str, *members: str) -> Json:
    return link(path) | {"@odata.type": f"#{kind}Collection.{kind}Collection"} | collection(*members)


def refusal(status: int, message_id: str, message: str = "", *arguments: str) -> Answer:
    note = {"MessageId": message_id, "MessageArgs": list(arguments)}
    note |= {"Message": message, "Severity": "Critical"} if message else {}
    error = {"code": message_id, "message": message or "See @Message.ExtendedInfo.", "@Message.ExtendedInfo": [note]}
    return Answer(status, {"error": error})
