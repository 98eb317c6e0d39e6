"""`temper ui` over a large fleet: how soon the racks and a change appear, and what an open page asks of Kubernetes."""

import asyncio
import re
import time
from dataclasses import dataclass
from pathlib import Path

from selenium import webdriver

from benchmarks.browsing import chromium, temper_ui
from benchmarks.copies import add_copies, install_model, set_status
from benchmarks.rig import Rig, rig
from temper.api.machine import MetalMachine

CHANGES = 10
_UNTIL_PAINTED = """
const [selector, count, done] = arguments;
const look = () => document.querySelectorAll(selector).length >= count
    ? requestAnimationFrame(() => setTimeout(done)) : setTimeout(look, 10);
look();
"""
_REQUESTS = re.compile(
    r'^apiserver_request_total\{.*group="[^"]*(?:temper.metal|x-k8s.io)".*verb="(\w+)".*\} (\d+)$', re.M
)


@dataclass
class Page:
    first_seconds: list[float]
    """From the first request to a new `temper ui`, which has then read nothing yet."""
    later_seconds: list[float]
    change_seconds: list[float]
    requests: int
    """For Temper's kinds, other than watches, while those changes were shown."""


async def page(folder: Path, servers: int, repeats: int) -> Page:
    async with rig(folder, 1) as lab:
        await add_copies(lab, await install_model(lab), range(servers))
        found = Page([], [], [], 0)
        with chromium(folder / "browser") as browser:
            for repeat in range(repeats):
                with temper_ui(lab.lab.environment()) as address:
                    began = time.monotonic()
                    browser.get(address)  # the overview, to which the key leads
                    racks = f"{browser.current_url}racks"
                    browser.get(racks)
                    found.first_seconds.append(_until_shown(browser, ".tile", servers) - began)
                    began = time.monotonic()
                    browser.get(racks)
                    found.later_seconds.append(_until_shown(browser, ".tile", servers) - began)
                    if repeat == repeats - 1:
                        await _change(lab, browser, min(CHANGES, servers), found)
        return found


async def _change(lab: Rig, browser: webdriver.Chrome, count: int, found: Page) -> None:
    before = await _requests(lab)
    for number in range(count):
        await asyncio.sleep(0.13 * number)  # so that the changes meet the page at all points between two of its polls
        wait = {"reason": "InProgress", "message": "", "since": "2020-01-01T00:00:00Z"}
        began = time.monotonic()
        await set_status(lab, MetalMachine.KIND, f"web-{number}", {"phase": "Draining", "waiting": wait})
        found.change_seconds.append(_until_shown(browser, ".tile.under-way", number + 1) - began)
    found.requests = await _requests(lab) - before - count


async def _requests(lab: Rig) -> int:
    """As the API server has counted them."""
    counts = _REQUESTS.findall(await lab.kube.read_text("/metrics", {}))
    return sum(int(count) for verb, count in counts if verb != "WATCH")


def _until_shown(browser: webdriver.Chrome, selector: str, count: int) -> float:
    browser.execute_async_script(_UNTIL_PAINTED, selector, count)
    return time.monotonic()
