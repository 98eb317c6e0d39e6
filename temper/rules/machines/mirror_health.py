"""What a machine shows of its mirrored root. A lost half is no ailment: no reboot or reinstall brings a disk back."""

from datetime import datetime, timedelta

from temper.api.problems import Reason, one_line
from temper.api.reports import MirrorReport
from temper.rules.verdicts import Finding
from temper.state.install import Install

CONDITION = "RootMirrored"
SILENT_AFTER = timedelta(hours=3)
"""The system repeats its report each hour."""
NOTED_EVERY = timedelta(minutes=30)


def note_report(install: Install, report: MirrorReport, now: datetime) -> None:
    """A repeat changes the Record only now and then."""
    if report != install.mirror_report or not install.mirror_reported or now - install.mirror_reported > NOTED_EVERY:
        install.mirror_report, install.mirror_reported = report, now


def findings(install: Install | None, now: datetime) -> list[Finding]:
    if install is None or not install.mirrored:
        return []
    report, at = install.mirror_report, install.mirror_reported
    working = one_line(" and ".join(report.working) or "no disk") if report else ""
    if report and report.state == "Degraded":  # silence does not mend it
        message = f"The root has lost a half of its mirror, and is whole only on {working}."
        cure = "Replace the other disk, and add it to the arrays with mdadm or reprovision the machine."
        return [Finding(CONDITION, "False", Reason.MIRROR_DEGRADED, f"{message} {cure}")]
    if report is None or at is None or now - at > SILENT_AFTER:
        since = f" since {at:%Y-%m-%d %H:%M} UTC" if at else ""
        message = f"The system has not told of its mirror{since}. On the machine, see `journalctl -u temper-mirror`."
        return [Finding(CONDITION, "Unknown", Reason.MIRROR_UNREPORTED, message)]
    if report.state == "Rebuilding":
        return [Finding(CONDITION, "False", Reason.MIRROR_REBUILDING, f"A half is being copied from {working}.")]
    return [Finding(CONDITION, "True", "MirrorWhole", f"The root is on {working}.")]
