"""Carries out one order from the gateway. `ACTIONS` has the code for each kind of order."""

import subprocess
from typing import Any, Protocol

from temper.agent.disks import Refused
from temper.agent.link import Link, OutOfStep
from temper.agent.orders import add_boot_entry, erase, listen, stress, write
from temper.agent.platform import Platform
from temper.agent.stamp import examine
from temper.agent.stream import DAMAGED, Damaged


class Action(Protocol):
    def __call__(self, platform: Platform, link: Link, order: dict[str, Any]) -> dict[str, Any]:
        """Returns its part of the result. It may be cut short and done again, or raise `Refused`."""


ACTIONS: dict[str, Action] = {
    "Write": write.run,
    "Erase": erase.run,
    "AddBootEntry": add_boot_entry.run,
    "Listen": listen.run,
    "Stress": stress.run,
}


def content_of(platform: Platform, path: str) -> dict[str, Any]:
    try:
        with platform.open(path) as device:
            return examine(device)
    except OSError:
        return {"state": "Unknown", "fingerprint": "unreadable"}  # one dead disk must not hide the others


def _found_blank(platform: Platform, paths: list[str]) -> list[str]:
    if left := [path for path in paths if content_of(platform, path)["state"] != "Blank"]:
        raise Refused(f"{left[0]} is not blank after its erase")
    return paths


def carry_out(platform: Platform, link: Link, order: dict[str, Any]) -> dict[str, Any]:
    """Returns the result, for the gateway."""
    expected = {order["disk"]: order["expect"], **order.get("others", {})} if order["disk"] else {}
    if any(content_of(platform, path)["fingerprint"] != fingerprint for path, fingerprint in expected.items()):
        raise OutOfStep
    try:
        if (action := ACTIONS.get(order["action"])) is None:
            raise Refused(f"this agent does not know the order {order['action']}")
        done: dict[str, Any] = {"erased": {}} | action(platform, link, order)
        verified = {"blank": _found_blank(platform, list(done["erased"]))} if order.get("verify") else {}
        rewritten = {"rewritten": list(order["seedFiles"])} if order.get("seedFiles") else {}
        return {"order": order["id"], "error": None} | done | verified | rewritten
    except Damaged:
        cause = DAMAGED
    except (Refused, OSError) as error:
        cause = str(error)[:2000]
    except subprocess.CalledProcessError as error:
        cause = f"{error.cmd[0]} failed: {error.stderr}"[-2000:]
    return {"order": order["id"], "error": cause}
