"""The order Listen: waits until the switches have been heard. Like any result, its own has the inventory."""

import time
from typing import Any

from temper.agent.link import Link
from temper.agent.platform import Platform

LISTEN_SECONDS = 120
"""A link that keeps coming and going would never settle."""


def run(platform: Platform, link: Link, order: dict[str, Any]) -> dict[str, Any]:
    deadline = time.monotonic() + LISTEN_SECONDS
    while not platform.inventory()["settled"] and time.monotonic() < deadline:
        link.log.say("Listening for LLDP")
        time.sleep(2)
    return {}
