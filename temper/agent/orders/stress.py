"""The order Stress: stresses the processors and the memory, while each local disk tests itself."""

import subprocess
import time
from typing import Any

from temper.agent import self_tests
from temper.agent.link import Link
from temper.agent.platform import Platform

SELF_TEST_SECONDS = 900
"""A short self-test takes two minutes."""
POLL_SECONDS = 10
MEMORY_SHARE = "85%"
"""Of what is free. The agent's own files are in memory too."""


def run(platform: Platform, link: Link, order: dict[str, Any]) -> dict[str, Any]:
    local = [disk for disk in platform.disks() if disk.get("attachment", "Local") == "Local"]
    names = {disk["path"]: disk.get("serial") or disk["path"] for disk in local}
    testing = [path for path in names if self_tests.start(platform, path)]
    faults = _stress(platform, order["seconds"])
    deadline = time.monotonic() + SELF_TEST_SECONDS
    untested = []
    for path, name in names.items():
        outcome = self_tests.Outcome.NONE
        while path in testing and (outcome := self_tests.outcome(platform, path)) == self_tests.Outcome.RUNNING:
            if time.monotonic() > deadline:
                break
            time.sleep(POLL_SECONDS)
        if outcome == self_tests.Outcome.NONE:
            untested.append(name)
        elif outcome != self_tests.Outcome.PASSED:
            faults.append(f"the self-test of the disk {name} {outcome.value}")
        if self_tests.expects_to_fail(platform, path):
            faults.append(f"the disk {name} says that it is failing")
    return {"faults": faults, "untested": untested}


def _stress(platform: Platform, seconds: int) -> list[str]:
    """A count of 0 is one worker for each processor."""
    load = ("--cpu", "0", "--vm", "0", "--vm-bytes", MEMORY_SHARE, "--vm-keep", "--verify")
    try:
        platform.run("stress-ng", *load, "--timeout", f"{seconds}s")
    except subprocess.CalledProcessError as error:
        said = f"{error.stdout}\n{error.stderr}".splitlines()
        first = next((line.partition("] ")[2] for line in said if " fail: " in line or " error: " in line), "")
        return [f"the stress of processors and memory failed ({first or f'stress-ng ended with {error.returncode}'})"]
    return []
