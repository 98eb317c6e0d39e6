"""The order AddBootEntry: has the firmware start a system that is already on the disk, with the board's MACs."""

from typing import Any

from temper.agent.layouts import open_root
from temper.agent.link import Link
from temper.agent.platform import Platform


def run(platform: Platform, link: Link, order: dict[str, Any]) -> dict[str, Any]:
    with open_root(platform, order) as root:
        if files := order.get("seedFiles"):
            root.rewrite_seed(files)
        root.add_boot_entry()
    return {}
