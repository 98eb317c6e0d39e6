"""Every screen and prompt of every kind, whatever state its object is in."""

import asyncio
import html

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from temper.clients.watched import Watched
from temper.commands.diagnose.situation import KINDS
from temper.ui.actions import ACTIONS
from temper.ui.server import Site
from temper.ui.views import Options
from tests.unit.builders import class_spec, host
from tests.unit.ui.cluster import Stored

SPECS = [
    ("Host", "x", host().manifest()["spec"]),
    ("HostProfile", "x", {}),
    ("MachineClass", "x", class_spec().to_json()),
    ("MetalMachine", "x", {"machineClass": "x", "host": "x"}),
    ("MetalMachine", "old", {"preProvisioned": {"address": "192.0.2.9"}}),
    ("TemperMachine", "capi", {"machineClass": "x"}),
    ("Subnet", "x", {"cidr": "192.0.2.0/24", "network": "x"}),
    ("NodeSet", "x", {"machineClass": "x"}),
    ("NodeService", "x", {"playbook": "x"}),
    ("NodeRollout", "x", {"nodeSets": ["x"], "disruption": "Reimage"}),
]
TIME = "2026-01-01T00:00:00Z"
WAIT = {"reason": "AwaitingApproval", "message": "", "since": TIME}
STATES = {
    "new": lambda raw: raw,
    "an empty status": lambda raw: raw | {"status": {}},
    "waiting": lambda raw: raw | {"status": {"waiting": WAIT, "host": "x", "machine": "x"}},
    "of Cluster API": lambda raw: raw | {"status": {"state": "Claimed", "host": "x", "machine": "capi"}},
    "deleted": lambda raw: raw | {"metadata": raw["metadata"] | {"deletionTimestamp": TIME}},
    "an unreadable spec": lambda raw: raw | {"spec": dict.fromkeys(raw["spec"] or ["expect"], 7)},
    "an unreadable status": lambda raw: raw | {"status": {"conditions": 7}},
}


def answers(kube, paths, namespace="default"):
    async def visit():
        async with Watched(kube) as watched:
            app = web.Application()
            app.add_routes(Site(kube, watched, Options(namespace, "temper-system", "", ""), "/root").routes())
            async with TestClient(TestServer(app)) as browser:
                pages = {path: await browser.get(f"/root/{path}") for path in paths}
                return {path: (page.status, html.unescape(await page.text())) for path, page in pages.items()}

    return asyncio.run(visit())


@pytest.mark.parametrize("state", STATES)
def test_no_object_breaks_a_screen_or_a_prompt(state):
    metadata = {"namespace": "default", "uid": "uid", "resourceVersion": "1", "creationTimestamp": TIME}
    fleet = [{"kind": kind, "metadata": metadata | {"name": name}, "spec": spec} for kind, name, spec in SPECS]
    screens = ["", "sets", "racks?q=x", "racks?as=table&sort=cpus", "racks?colour=image", "racks?colour=drift"]
    screens += [f"{kind.lower()}/default/{name}" for kind, name, _ in SPECS]
    prompts = [
        f"{kind.lower()}/default/{name}/{title}"
        for kind, name, _ in SPECS
        for title, action in ACTIONS.items()
        if issubclass(KINDS[kind], action.model)
    ]
    found = answers(Stored(*map(STATES[state], fleet)), screens + prompts)
    assert [path for path in screens if found[path][0] != 200] == []
    assert [path for path in prompts if found[path][0] not in (200, 409)] == []


def test_a_user_of_one_namespace_who_asks_for_all_is_told_how_to_see_that_one():
    found = answers(Stored(host(), only_in="default"), ["racks", "host/default/h"], namespace=None)
    assert (found["racks"][0], "-n NAMESPACE" in found["racks"][1]) == (403, True)
    assert found["host/default/h"][0] == 200
