"""Follows the task with which a BMC answers a command that takes a while."""

from urllib.parse import urlsplit

import requests
from sushy.exceptions import AccessError, ResourceNotFoundError

from temper.drivers.bmc.redfish.errors import Misbehaved
from temper.drivers.bmc.redfish.line import Line

POLLS = 120
POLLS_TO_APPEAR = 30
"""iDRAC10 names a task before it exists."""
POLL_SECONDS = 1.0
UNFINISHED = ("New", "Pending", "Starting", "Running")


class TaskUnreadable(Misbehaved):
    """The command may have been carried out all the same."""


def follow(line: Line, answer: requests.Response, purpose: str) -> None:
    """Returns once the command is carried out. `purpose` completes "its task to "."""
    try:
        if answer.status_code == 202 and (link := answer.headers.get("Location") or answer.json().get("@odata.id")):
            _until_over(line, urlsplit(link).path, purpose)  # behind a proxy, the BMC gives its own name
    except (AccessError, ResourceNotFoundError, requests.JSONDecodeError):
        raise TaskUnreadable(f"its task to {purpose} cannot be read") from None


def _until_over(line: Line, path: str, purpose: str) -> None:
    has_appeared = False
    for poll in range(POLLS):
        line.pause(POLL_SECONDS)
        try:
            response = line.get(path)
        except ResourceNotFoundError:
            if has_appeared:
                return  # a task monitor may go with its task
            if poll < POLLS_TO_APPEAR:
                continue
            raise
        has_appeared, task = True, response.json() if response.content else {}
        state = task.get("TaskState", "Completed")  # a task monitor ends with the action's own answer
        if response.status_code != 202 and state not in UNFINISHED:
            if state != "Completed" or task.get("TaskStatus") == "Critical":
                said = " ".join(str(message.get("Message")) for message in task.get("Messages") or [])
                raise Misbehaved(f"its task to {purpose} failed: {said or state}")
            return
    raise Misbehaved(f"its task to {purpose} does not finish")
