"""Dell's own way to boot from the virtual CD, for the iDRACs on which the standard override does not."""

from sushy.oem.dell.resources.manager.manager import DellManagerExtension as Idrac

from temper.api.base import Json
from temper.drivers.bmc.redfish.errors import Misbehaved, Unsupported
from temper.drivers.bmc.redfish.line import Line
from temper.drivers.bmc.redfish.system import System

STANDARD_FIRMWARE = ("6", "7")
"""The major versions of iDRAC9 on which the standard override works. iDRAC10 counts from 1 again."""
JOB_POLLS = 120
JOB_POLL_SECONDS = 1.0
UNFINISHED = ("New", "Pending", "Starting", "Running")


def manager_that_needs_import(system: System) -> Json | None:
    if not system.is_made_by("dell"):
        return None
    manager = next((candidate for candidate in system.managers if candidate.get("ManagerType") == "BMC"), None)
    if manager is None or (firmware := str(manager.get("FirmwareVersion"))).partition(".")[0] in STANDARD_FIRMWARE:
        return None
    if _import_action(manager) is None:
        raise Unsupported(
            f"iDRAC firmware {firmware} cannot be told to boot from its virtual CD, "
            "as it does not offer ImportSystemConfiguration",
            "Update its firmware (an iDRAC9 to 6.00 or later), or check its licence.",
        )
    return manager


def boot_once_from_cd(line: Line, manager: Json) -> None:
    # Only the text is sushy's. Its own method deletes jobs and restarts the server when an import is refused.
    request = Idrac.ACTION_DATA | {"ImportBuffer": Idrac.IDRAC_CONFIG_CD % (manager["Id"], "Enabled")}
    jobs: list[str] = []
    action = str(_import_action(manager))
    line.command(lambda: jobs.append(line.post(action, request).headers["Location"]), is_done=lambda: False)
    for _ in range(JOB_POLLS):
        line.pause(JOB_POLL_SECONDS)  # also before the first poll, as a job takes a moment to appear
        response = line.get(jobs[0])
        job = response.json() if response.content else {}
        state = job.get("TaskState", "Completed")  # a task monitor ends with the action's own answer
        if response.status_code != 202 and state not in UNFINISHED:
            if state != "Completed" or job.get("TaskStatus") == "Critical":
                said = " ".join(str(message.get("Message")) for message in job.get("Messages") or [])
                raise Misbehaved(f"its job to set the boot device failed: {said or state}")
            return
    raise Misbehaved("its job to set the boot device does not finish")


def _import_action(manager: Json) -> str | None:
    actions = (manager.get("Actions") or {}).get("Oem") or {}
    return next(
        (action["target"] for name, action in actions.items() if name.endswith(".ImportSystemConfiguration")), None
    )
