"""The firmware inventory, and updates by SimpleUpdate."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import urlsplit

import requests
from sushy.exceptions import ResourceNotFoundError

from temper.api.base import Json
from temper.api.problems import one_line
from temper.drivers.bmc.redfish.errors import ODD_ANSWER, Unsupported
from temper.drivers.bmc.redfish.extras import Extras
from temper.drivers.bmc.redfish.line import Line
from temper.drivers.bmc.redfish.login import ROOT
from temper.drivers.bmc.redfish.system import System
from temper.state.bmc_readings import Update, UpdateState

MAX_COMPONENTS = 128
MAX_TASKS = 64
NOT_IN_EFFECT = re.compile(r"^(Previous|Available|Current)-|^(Backup|Golden|Staging|Capsule)_|-(Backup|Pending)$")
"""Dell's, Supermicro's and Lenovo's ids of spare copies. Dell's Current is a twin of its Installed."""
OTHER_NAMES = {"BIOS": ("UEFI", "HostBIOS_0", "DPU_UEFI"), "BMC": ("HostBMC_0",)}
FAILED = ("Exception", "Killed", "Cancelled")
ABOUT_FIRMWARE = re.compile("update|firmware|flash", re.IGNORECASE)
ABOUT_OTHER_WORK = re.compile("raid|volume|configuration|settings", re.IGNORECASE)


def versions(system: System) -> dict[str, str]:
    """BIOS and BMC have those names on every server. Components that share a name list each version that they have."""
    found: defaultdict[str, set[str]] = defaultdict(set)
    for id_, item in _inventory(system.line):
        # HPE's ids are positions in a list, and Dell's contain the version.
        name = item.get("Name") if id_.isdecimal() or id_.startswith("Installed-") else id_
        if name and item.get("Version"):
            found[_text(name)].add(_text(item["Version"]))
    named = {name: ", ".join(sorted(each)) for name, each in found.items()}
    manager = next((manager for manager in system.managers if manager.get("ManagerType") in ("BMC", None)), {})
    for name, version in (("BIOS", system.json.get("BiosVersion")), ("BMC", manager.get("FirmwareVersion"))):
        if version := version or next((named[other] for other in (name, *OTHER_NAMES[name]) if other in named), None):
            named[name] = _text(version)
    return named


def versions_if_told(system: System) -> dict[str, str] | None:
    """An account that may not read the inventory can install all the same."""
    with contextlib.suppress(Unsupported, *ODD_ANSWER):
        return versions(system) or None
    return None


def simple_update(line: Line) -> Json:
    return dict((_service(line, "UpdateService").get("Actions") or {}).get("#UpdateService.SimpleUpdate") or {})


def start(line: Line, url: str, *, at_post: bool) -> str | None:
    """Sent once, whatever comes of it. Returns the path of its task."""
    if not (action := simple_update(line)):
        raise Unsupported("it does not offer SimpleUpdate")
    body = {"ImageURI": url}
    if "HTTPS" in (action.get("TransferProtocol@Redfish.AllowableValues") or ()):
        body["TransferProtocol"] = "HTTPS"
    # A Dell that is told nothing starts the server by itself.
    if at_post and "OnReset" in ((action.get("@Redfish.OperationApplyTimeSupport") or {}).get("SupportedValues") or ()):
        body["@Redfish.OperationApplyTime"] = "OnReset"
    return task_of(line.post(action["target"], body))


def task_of(answer: requests.Response) -> str | None:
    task = None
    with contextlib.suppress(ValueError, AttributeError):
        task = answer.json().get("@odata.id")  # it outlives the monitor that Location names
    return urlsplit(task or answer.headers.get("Location") or "").path or None


def progress(line: Line, task: str | None) -> Update:
    """Where the task is not known, any that is unfinished may be the one, unless it says that it is not."""
    if task:
        with contextlib.suppress(ResourceNotFoundError):
            page = line.get(task)
            said = page.json() if page.content else {}
            return _update({"TaskState": "Running" if page.status_code == 202 else "Completed"} | said)
    if _ilo_is_updating(_service(line, "UpdateService")):
        return Update(UpdateState.WORKING)
    pages = map(line.read_if_present, listed_tasks(line))
    states = {_update(page).state for page in pages if page and _may_be_a_flash(page)}
    unfinished = (state for state in (UpdateState.WORKING, UpdateState.AWAITS_POST) if state in states)
    return Update(next(unfinished, UpdateState.UNKNOWN))


def running(line: Line) -> str | None:
    """Asked before every power cut, so it takes few requests and little time. Other work may last for days."""
    extras, root = Extras(line), line.login.root if "Tasks" in line.login.root else line.read(ROOT)
    if "Hpe" in (root.get("Oem") or {}) and _ilo_is_updating(extras.page(root.get("UpdateService"))):
        return "its UpdateService says so"
    tasks = extras.page(extras.page(root.get("Tasks")).get("Tasks")).get("Members") or []
    for link in reversed(tasks[-MAX_TASKS:]):
        task = extras.page(link)
        # OpenBMC calls a task Stopping that waits for the very reset which this would hold up.
        is_at_work = task.get("TaskState") in ("Starting", "Running") and _update(task).state == UpdateState.WORKING
        if is_at_work and ABOUT_FIRMWARE.search(_subject(task)):
            return f"its task {_text(link['@odata.id'])}"
    return None


def _may_be_a_flash(task: Json) -> bool:
    return bool(ABOUT_FIRMWARE.search(subject := _subject(task)) or not ABOUT_OTHER_WORK.search(subject))


def _subject(task: Json) -> str:
    """Redfish gives a task no type, so these are the places in which BMCs say what it does."""
    job, target = (task.get("Oem") or {}).get("Dell") or {}, (task.get("Payload") or {}).get("TargetUri")
    notes = (note.get("MessageId") for note in task.get("Messages") or [])
    return " ".join(map(str, (task.get("Name"), job.get("JobType"), target, *notes)))


def _ilo_is_updating(service: Json) -> bool:
    """An iLO 5 makes no task."""
    state = ((service.get("Oem") or {}).get("Hpe") or {}).get("State")
    return state in ("Uploading", "Verifying", "Writing", "Updating")


def listed_tasks(line: Line) -> list[str]:
    tasks = line.read_if_present((_service(line, "Tasks").get("Tasks") or {}).get("@odata.id")).get("Members") or []
    return [str(member["@odata.id"]) for member in tasks[-MAX_TASKS:]]


def _update(task: Json) -> Update:
    state, job = task.get("TaskState"), ((task.get("Oem") or {}).get("Dell") or {}).get("JobState")
    said = one_line(" ".join(str(note.get("Message") or note.get("MessageId")) for note in task.get("Messages") or []))
    if state in FAILED or (state == "Completed" and task.get("TaskStatus") == "Critical"):
        return Update(UpdateState.FAILED, said[:500] or str(state))
    if state == "Completed":
        return Update(UpdateState.DONE)
    return Update(UpdateState.AWAITS_POST if state == "Pending" or job == "Scheduled" else UpdateState.WORKING)


def _service(line: Line, name: str) -> Json:
    return line.read_if_present((line.read(ROOT).get(name) or {}).get("@odata.id"))


def _inventory(line: Line) -> Iterator[tuple[str, Json]]:
    listed = line.read_if_present((_service(line, "UpdateService").get("FirmwareInventory") or {}).get("@odata.id"))
    for member in (listed.get("Members") or [])[:MAX_COMPONENTS]:
        id_ = member["@odata.id"].rstrip("/").rpartition("/")[2]
        if not NOT_IN_EFFECT.search(id_):
            yield id_, line.read_if_present(member["@odata.id"])


def _text(value: object) -> str:
    return one_line(str(value))[:128]
