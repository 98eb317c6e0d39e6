"""A BMC that answers from a recording in DMTF's mockup layout.

A recording has only the bodies of GETs. So a write is taken if the recording lists its target, its properties and their
values, and then has the effect that the standard describes.
"""

import contextlib
import http.server
import json
from urllib.parse import unquote

from temper.drivers.bmc import Access
from temper.drivers.bmc.redfish import Bmc
from tests.support import serving

ROOT = "/redfish/v1"
TARGET = "BootSourceOverrideTarget"
CD_TARGETS = ("Cd", "UsbCd")


def recordings_in(folder):
    """The folder of each service root."""
    if (folder / "index.json").exists() and (folder.match(f"*{ROOT}") or (folder / "Managers").is_dir()):
        return [folder]
    return [root for inner in sorted(folder.iterdir()) if inner.is_dir() for root in recordings_in(inner)]


def _load(folder, name="index.json"):
    try:
        return dict(json.loads((folder / name).read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def _refusal(code, detail):
    return 400, {"error": {"code": f"Base.1.8.{code}", "message": detail}}


class Replay:
    def __init__(self, root):
        self._root, self._pages = root, {}
        self._actions = {}
        """By target: the action's name and description, and the resource that lists it."""
        self._override = None
        self.booted = []

    def page(self, path):
        path = unquote(path).removeprefix(ROOT).strip("/")
        if path not in self._pages:
            page = self._pages[path] = _load(self._root / path)
            if "#ComputerSystem." in page.get("@odata.type", "") and page.get("PowerState"):
                page["PowerState"] = "Off"
            self._note_actions(page, page.get("Actions") or {})
        return self._pages[path]

    def systems(self):
        """Some recordings lack the page that lists them."""
        listed = [member["@odata.id"] for member in self.page(f"{ROOT}/Systems").get("Members", [])]
        return listed or [f"{ROOT}/Systems/{found.parent.name}" for found in self._root.glob("Systems/*/index.json")]

    def _note_actions(self, page, actions):
        for name, action in actions.items():
            if isinstance(action, dict) and "target" in action:
                self._actions[action["target"].rstrip("/")] = name.rpartition(".")[2], action, page
            elif isinstance(action, dict):
                self._note_actions(page, action)

    def _allowed(self, action, parameter):
        info = self.page(action["@Redfish.ActionInfo"]) if "@Redfish.ActionInfo" in action else {}
        described = next((entry for entry in info.get("Parameters", []) if entry["Name"] == parameter), {})
        return action.get(f"{parameter}@Redfish.AllowableValues") or described.get("AllowableValues")

    def get(self, path, _):
        if refusal := _load(self._root / unquote(path).removeprefix(ROOT).strip("/"), "custom.json"):
            return refusal["status"], json.loads(refusal["body"]) if refusal["body"].startswith("{") else None
        return (200, page) if (page := self.page(path)) or path.rstrip("/") == ROOT else (404, {})

    def post(self, path, body):
        if path.rstrip("/").endswith("/Sessions"):
            return 201, {"@odata.id": f"{path}/replay"}
        if path.rstrip("/") not in self._actions:
            return 404, {}
        name, action, page = self._actions[path.rstrip("/")]
        for parameter, value in body.items():
            if (allowed := self._allowed(action, parameter)) and value not in allowed:
                return _refusal("ActionParameterValueNotInList", f"{parameter} cannot be {value}")
        if name == "Reset":
            self._power(page, on=body["ResetType"] in ("On", "ForceOn"))
        elif name == "ImportSystemConfiguration":
            self._override = "Cd"
        else:
            self._load_slot(page, body.get("Image"))
        return 204, None

    def patch(self, path, body):
        page = self.page(path)
        if "Boot" not in body:
            self._load_slot(page, body["Image"])
            return 204, None
        listed = page.get("Boot") or {}
        for name, value in body["Boot"].items():
            if name not in listed:
                return _refusal("PropertyUnknown", f"{name} is not known")
            if value not in listed.get(f"{name}@Redfish.AllowableValues", [value]):
                return _refusal("PropertyValueNotInList", f"{name} cannot be {value}")
        listed.update(body["Boot"])
        self._override = body["Boot"].get(TARGET, self._override)
        return 204, None

    def delete(self, *_):
        return 204, None

    def _load_slot(self, slot, image):
        slot.update(Image=image, Inserted=bool(image), ConnectedVia="URI" if image else "NotConnected")

    def _power(self, system, *, on):
        if on and system["PowerState"] != "On":
            slots = (page for page in self._pages.values() if page.get("Inserted"))
            has_iso = any(str(slot.get("Image")).endswith("/temper.iso") for slot in slots)
            self.booted.append("agent" if has_iso and self._override in CD_TARGETS else "disk")
            self._override = None
        system["PowerState"] = "On" if on else "Off"

    @contextlib.contextmanager
    def client(self, path="", username="u"):
        """Temper's client, not yet connected, for the system at `path`."""
        with (
            serving(self.handler()) as url,
            contextlib.closing(Bmc(Access(url + path, username.encode(), b"p", None, True), str)) as bmc,
        ):
            yield bmc

    def handler(self):
        replay = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def answer(self):
                sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
                status, body = getattr(replay, self.command.lower())(self.path, sent)
                self.send_response(status)
                if status == 201:
                    self.send_header("X-Auth-Token", "replay")
                if body and "MediaTypes" in body and not body.get("Actions"):
                    self.send_header("Allow", "GET, PATCH")  # how else would it take an image?
                self.end_headers()
                self.wfile.write(b"" if body is None else json.dumps(body).encode())

            do_GET = do_POST = do_PATCH = do_DELETE = answer

            def log_message(self, *_):
                pass

        return Handler
