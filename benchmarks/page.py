"""`temper ui` over a large fleet: how soon the racks and a change appear, and what an open page asks of Kubernetes."""

import asyncio
import re
import time
from dataclasses import dataclass
from pathlib import Path

from selenium import webdriver

from benchmarks.browsing import chromium, temper_ui
from benchmarks.rig import NAMESPACE, TEMPER, Rig, rig
from temper.api.base import ZONE, Json, Kind
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.clients.kubernetes import path_of
from temper.clients.many import map_concurrently
from temper.commands.adoption import MERGE

RACK = 40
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
        await _seed(lab, servers)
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


async def _seed(lab: Rig, servers: int) -> None:
    """Copies of one real Host and its running machine, with Temper stopped so that nothing mends them."""
    await lab.add_class()
    await lab.add_hosts()
    await lab.add_machines(["model"])
    await lab.until_running(1)
    await lab.until_converged()
    for part in TEMPER:
        lab.lab.stop(part)
    (host,), (machine,) = [(await lab.kube.list_raw(kind, NAMESPACE))[0] for kind in (Host.KIND, MetalMachine.KIND)]

    async def copy(kind: Kind, model: Json, name: str, labels: Json, status: Json) -> None:
        manifest = model | {"metadata": {"name": name, "labels": labels}}
        await lab.kube.request("POST", path_of(kind, NAMESPACE), manifest)
        await _set_status(lab, kind, name, model["status"] | status)

    async def add(number: int) -> None:
        await copy(Host.KIND, host, f"host-{number}", {ZONE: f"rack-{number // RACK}"}, {"machine": f"web-{number}"})
        await copy(MetalMachine.KIND, machine, f"web-{number}", {}, {"host": f"host-{number}"})

    await map_concurrently(list(range(servers)), add)


async def _change(lab: Rig, browser: webdriver.Chrome, count: int, found: Page) -> None:
    before = await _requests(lab)
    for number in range(count):
        await asyncio.sleep(0.13 * number)  # so that the changes meet the page at all points between two of its polls
        wait = {"reason": "InProgress", "message": "", "since": "2020-01-01T00:00:00Z"}
        began = time.monotonic()
        await _set_status(lab, MetalMachine.KIND, f"web-{number}", {"phase": "Draining", "waiting": wait})
        found.change_seconds.append(_until_shown(browser, ".tile.under-way", number + 1) - began)
    found.requests = await _requests(lab) - before - count


async def _set_status(lab: Rig, kind: Kind, name: str, status: Json) -> None:
    await lab.kube.request("PATCH", f"{path_of(kind, NAMESPACE, name)}/status", {"status": status}, MERGE)


async def _requests(lab: Rig) -> int:
    """As the API server has counted them."""
    counts = _REQUESTS.findall(await lab.kube.read_text("/metrics", {}))
    return sum(int(count) for verb, count in counts if verb != "WATCH")


def _until_shown(browser: webdriver.Chrome, selector: str, count: int) -> float:
    browser.execute_async_script(_UNTIL_PAINTED, selector, count)
    return time.monotonic()
