"""A disk's own short test, and its own word on its health. Neither changes its data."""

import contextlib
import json
import subprocess
from enum import Enum
from typing import Any

from temper.agent.platform import Platform


class Outcome(Enum):
    NONE = "was not run"
    RUNNING = "did not end"
    PASSED = "passed"
    FAILED = "failed"


def start(platform: Platform, path: str) -> bool:
    """False if the disk offers none, as a RAID volume does not."""
    # smartctl has NVMe's self-tests only from 7.4, which is newer than Debian's.
    nvme = ("nvme", "device-self-test", path, "--self-test-code=1")
    try:
        platform.run(*(nvme if _is_nvme(path) else ("smartctl", "--smart=on", "--test=short", path)))
    except subprocess.CalledProcessError:
        return False
    return True


def outcome(platform: Platform, path: str) -> Outcome:
    """Of the latest test. One that was aborted says nothing about the disk."""
    if _is_nvme(path):
        log = _ask(platform, "nvme", "self-test-log", path, "--output-format=json")
        if log.get("Current Device Self-Test Operation"):
            return Outcome.RUNNING
        code = next(iter(log.get("List of Valid Reports") or [{}])).get("Self test result")
        return Outcome.PASSED if code == 0 else Outcome.FAILED if code in (5, 6, 7) else Outcome.NONE
    told = _ask(platform, "smartctl", "--json", "--capabilities", "--log=selftest", path)
    ata = told.get("ata_smart_data", {}).get("self_test", {}).get("status", {}).get("value")
    # ATA and SCSI share these codes. ATA has its code in the upper half of a byte.
    code = told.get("scsi_self_test_0", {}).get("result", {}).get("value") if ata is None else ata >> 4
    return Outcome.FAILED if code in range(3, 9) else {0: Outcome.PASSED, 15: Outcome.RUNNING}.get(code, Outcome.NONE)


def expects_to_fail(platform: Platform, path: str) -> bool:
    return _ask(platform, "smartctl", "--json", "--health", path).get("smart_status", {}).get("passed") is False


def _is_nvme(path: str) -> bool:
    return path.startswith("/dev/nvme")


def _ask(platform: Platform, *command: str) -> dict[str, Any]:
    try:
        output = platform.run(*command)
    except subprocess.CalledProcessError as error:  # smartctl also tells of a sick disk by its exit code
        output = error.stdout or ""
    with contextlib.suppress(ValueError):
        return dict(json.loads(output))
    return {}
