"""Dell's own way to boot from the virtual CD, for the iDRACs on which the standard override does not."""

from sushy.exceptions import HTTPError
from sushy.oem.dell.resources.manager.manager import DellManagerExtension as Idrac

from temper.api.base import Json
from temper.drivers.bmc.redfish import tasks
from temper.drivers.bmc.redfish.errors import Unsupported, mentions
from temper.drivers.bmc.redfish.line import Line
from temper.drivers.bmc.redfish.system import System

STANDARD_FIRMWARE = ("6", "7")
"""The major versions of iDRAC9 on which the standard override works. iDRAC10 counts from 1 again."""
CHANGES_PENDING = "LC068"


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
    request["HostPowerState"] = "Off"  # by default an import may power the server on

    def send() -> None:
        tasks.follow(line, line.post(str(_import_action(manager)), request), "set the boot device")

    try:
        line.command(send, is_done=lambda: False)
    except HTTPError as error:
        if not mentions(error, CHANGES_PENDING):
            raise
        raise Unsupported(
            "the iDRAC has configuration changes pending, and takes no others meanwhile",
            "Let the jobs in its job queue run, or delete them.",
        ) from None


def _import_action(manager: Json) -> str | None:
    actions = (manager.get("Actions") or {}).get("Oem") or {}
    return next(
        (action["target"] for name, action in actions.items() if name.endswith(".ImportSystemConfiguration")), None
    )
