"""The agent: it reports what it sees, and does to a disk only what an order says."""

import contextlib
import json
import time
from typing import Any
from urllib.parse import quote

from temper.agent.link import Dismissed, Link, OutOfStep
from temper.agent.orders import carry_out, content_of
from temper.agent.platform import Platform

PROTOCOL = 1
ABILITIES = ["LargeSectors", "Mirror"]


def run(platform: Platform, link: Link) -> None:
    """Returns once its operation is over. It never powers the server off or reboots it."""
    with contextlib.suppress(Dismissed):
        link.sign_in()
        while True:
            with contextlib.suppress(OutOfStep):
                _serve(platform, link)
            time.sleep(1)


def _serve(platform: Platform, link: Link) -> None:
    """Returns if the disks have changed before any order, so that they are reported afresh."""
    identity, found = platform.identity(), platform.disks()
    disks = [disk | {"content": content_of(platform, disk["path"])} for disk in found]
    for disk in disks:
        link.log.say(f"Found {disk['path']}: {disk['size']} bytes, {disk['content']['state']}")
    started_on = {"architecture": platform.architecture, "bootMode": platform.boot_mode}
    report = {"protocol": PROTOCOL, **identity, **started_on, "disks": disks, "inventory": platform.inventory()}
    report["abilities"] = ABILITIES
    link.call("POST", "/v1/agent/report", report)
    ordered = False
    while True:
        # The gateway holds this request until there is news.
        if answer := link.call("GET", f"/v1/agent/order?boot={quote(identity['bootId'])}"):
            ordered = True
            _obey(platform, link, json.loads(answer))
        elif not ordered and platform.disks() != found:
            return
        elif not ordered and (inventory := platform.inventory()) != report["inventory"]:
            report["inventory"] = inventory  # an install may be waiting for a link, or for a switch to be heard
            link.call("POST", "/v1/agent/report", report)


def _obey(platform: Platform, link: Link, order: dict[str, Any]) -> None:
    link.log.say(f"Order: {order['action']} {' and '.join([order['disk'], *order.get('halves', ())])}")
    link.send_log()
    result = carry_out(platform, link, order)
    link.log.say(f"Failed: {result['error']}" if result["error"] else "Done")
    if result["error"]:
        link.send_log()  # first, so that it is there when the step fails
    link.call("POST", "/v1/agent/result", result | {"inventory": platform.inventory()})
