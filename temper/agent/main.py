"""The agent: it reports what it sees, and does to a disk only what an order says."""

import contextlib
import json
import subprocess
import time
from typing import Any
from urllib.parse import quote

from temper.agent.disks import Refused, erase_install, write_install
from temper.agent.link import Dismissed, Download, Link, OutOfStep
from temper.agent.platform import Platform
from temper.agent.stamp import examine
from temper.agent.stream import Damaged

PROTOCOL = 1


def run(platform: Platform, link: Link) -> None:
    """Returns once its operation is over. It never powers the server off or reboots it."""
    with contextlib.suppress(Dismissed):
        while True:
            with contextlib.suppress(OutOfStep):
                _serve(platform, link)
            time.sleep(1)


def _serve(platform: Platform, link: Link) -> None:
    identity = platform.identity()
    disks = [disk | {"content": _content(platform, disk["path"])} for disk in platform.disks()]
    link.call("POST", "/v1/agent/report", {"protocol": PROTOCOL, **identity, "disks": disks})
    while True:
        # The gateway holds this request until there is news.
        if answer := link.call("GET", f"/v1/agent/order?boot={quote(identity['bootId'])}"):
            order = json.loads(answer)
            link.call("POST", "/v1/agent/result", {"order": order["id"], "error": _carry_out(platform, link, order)})


def _content(platform: Platform, path: str) -> dict[str, Any]:
    try:
        with platform.open(path) as device:
            return examine(device)
    except OSError:
        return {"state": "Unknown", "fingerprint": "unreadable"}  # one dead disk must not hide the others


def _carry_out(platform: Platform, link: Link, order: dict[str, Any]) -> str | None:
    """Returns what went wrong, if anything did."""
    try:
        with platform.open(order["disk"]) as device:
            if examine(device)["fingerprint"] != order["expect"]:
                raise OutOfStep
            if order["action"] == "Write":
                seed = link.call("GET", "/v1/agent/seed")
                with contextlib.closing(Download(link)) as image:
                    write_install(platform, device, order, seed, image.read)
            elif order["action"] == "Erase":
                erase_install(platform, device, order)
            else:
                raise Refused(f"this agent does not know the order {order['action']}")
    except Damaged:
        return "the image did not arrive as the gateway had verified it"
    except (Refused, OSError) as error:
        return str(error)[:2000]
    except subprocess.CalledProcessError as error:
        return f"{error.cmd[0]} failed: {error.stderr}"[-2000:]
    return None
