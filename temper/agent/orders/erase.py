"""The order Erase: erases the root disk, and any others that the order names."""

from typing import Any

from temper.agent.layouts import open_root
from temper.agent.link import Link
from temper.agent.platform import Platform


def run(platform: Platform, link: Link, order: dict[str, Any]) -> dict[str, Any]:
    with open_root(platform, order) as root:
        return {"erased": root.erase()}
