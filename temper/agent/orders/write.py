"""The order Write: installs the image and the first-boot data, which both come from the gateway."""

import contextlib
from typing import Any

from temper.agent.layouts import open_root
from temper.agent.link import Download, Link, OutOfStep
from temper.agent.platform import Platform
from temper.agent.stream import Damaged


def run(platform: Platform, link: Link, order: dict[str, Any]) -> dict[str, Any]:
    with open_root(platform, order) as root:
        seed = link.call("GET", "/v1/agent/seed")
        with contextlib.closing(Download(link)) as image:
            try:
                return {"erased": root.write(seed, image.read)}
            except Damaged:
                # Perhaps it resumed at a gateway that has packed the image differently, and could not tell.
                # That excuses it only once, since every write resumes that follows a long erase.
                if image.resumed and not link.has_met_damage:
                    link.has_met_damage = True
                    raise OutOfStep from None
                raise
