"""What the screens make of a fleet, with no cluster."""

import asyncio
import re
from unittest.mock import AsyncMock

import pytest

from temper.api.base import now
from temper.api.host import HostStatus
from temper.api.machine import MetalMachineStatus
from temper.api.machine_class import MachineClass
from temper.commands import plans, racks
from temper.commands.console import ConsoleLines
from temper.commands.diagnose import why
from temper.commands.diagnose.situation import Situation
from temper.ui.rendering import Renderer
from temper.ui.views import Options, Views
from tests.unit.builders import UUID, class_spec, host, machine

HOSTILE = '<b id="x">\x1b[31m\u202e`<i>`'


def condition(type_, status, reason, message=""):
    return {"type": type_, "status": status, "reason": reason, "message": message, "lastTransitionTime": now()}


def server(name, state="Available", *, zone="a", model="R650", waits=None, conditions=(), **status):
    hardware = {"uuid": UUID, "model": model, "cpus": 8, "memory": "16Gi", "macs": [f"mac-of-{name}"]}
    waiting = waits and {"reason": waits, "message": model, "remedy": model, "since": now()}
    ready = condition("Ready", str(not waits), waits or state)
    found = host(name, zone)
    found.status = HostStatus(
        state=state, hardware=hardware, waiting=waiting, conditions=[ready, *conditions], **status
    )
    return found


def running(on, digest="sha256:old", **status):
    found = machine()
    image = {"url": "https://example.com/os.raw", "digest": digest}
    found.status = MetalMachineStatus(**{"phase": "Running", "host": on, "image": image} | status)
    return found


def situation(*resources):
    return Situation(list(resources), [], [])


def test_a_tile_has_its_machine_s_phase_and_the_most_urgent_wait():
    failed = running("h2", phase="Failed", waiting={"reason": "WriteFailed", "message": "", "since": now()})
    fleet = situation(
        *(server("h10", "Maintenance", waits="Maintenance"), server("h1"), host("h3"), server("h4", "Retired")),
        *(server("h2", "Claimed", machine="web", waits="Paused"), failed),
    )
    assert [(one.host.name, one.state, one.attention, one.reason) for one in racks.servers_in(fleet)] == [
        ("h1", "Available", "free", None),
        ("h2", "Failed", "needs a person", "WriteFailed"),
        ("h3", "Unreported", "needs a person", None),
        ("h4", "Retired", "retired", None),
        ("h10", "Maintenance", "planned", "Maintenance"),
    ]


@pytest.mark.parametrize(("installed", "drift"), [("sha256:old", ["hardware", "image"]), ("sha256:new", ["hardware"])])
def test_drift_is_from_the_profile_and_from_the_class(installed, drift):
    status = {"image": {"url": "https://example.com/os.raw", "digest": "sha256:new"}}
    its_class = MachineClass(metadata={"name": "c", "namespace": "default"}, spec=class_spec(), status=status)
    drifted = server("h", "Claimed", machine="web", conditions=[condition("MatchesProfile", "False", "Drifted")])
    assert racks.servers_in(situation(drifted, running("h", installed), its_class))[0].drift == drift


def test_only_what_a_machine_could_claim_is_free_capacity():
    short = server("c", conditions=[condition("MatchesProfile", "False", "ShortOfProfile")])
    fleet = situation(
        server("a"), server("b"), short, server("d", waits="LoginRefused"), server("e", "Held", model="X")
    )
    assert racks.capacity(racks.servers_in(fleet)) == [racks.Capacity("R650", 4, 2, 16, 32), racks.Capacity("X", 1)]


class Cluster:
    """Has these resources, and nothing else."""

    changes = 0

    def __init__(self, *resources):
        self._resources = resources

    async def list_all(self, model, namespace=None):
        return [resource for resource in self._resources if type(resource) is model]

    async def list_raw(self, *_, **__):
        return [], "0"

    async def list_of(self, *_):
        return []

    async def get(self, *_):
        return None

    get_raw = get


def shown(view, *resources):
    async def screen():
        return await view(Views(Cluster(*resources), Options("default", "temper-system", "", "")))

    template, values = asyncio.run(screen())
    common = {"screen": template, "version": "", "cluster": "", "scope": "default", "flags": "", "plans": plans}
    return Renderer("/root").render(template, common | {"lost": None, "notice": "", "pending": ""} | values).page


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ({}, ["h1", "h3", "h2"]),
        ({"zone": "b"}, ["h2"]),
        ({"show": "planned"}, ["h3"]),
        ({"q": "MAC-OF-H2"}, ["h2"]),
        ({"q": "zone=a r650"}, ["h1", "h3"]),
        ({"q": "nothing"}, []),
        ({"as": "table"}, ["h1", "h2", "h3"]),
        ({"as": "table", "sort": "model"}, ["h2", "h1", "h3"]),
        ({"as": "table", "sort": "labels", "colour": "any"}, ["h1", "h3", "h2"]),
    ],
)
def test_the_url_chooses_the_servers_and_their_order(query, names):
    fleet = server("h1"), server("h2", zone="b", model="DL360"), server("h3", "Maintenance", waits="Maintenance")
    assert re.findall(r'href="/root/host/default/(\w+)"', shown(lambda views: views.racks(query), *fleet)) == names


@pytest.mark.parametrize(
    "view",
    [
        Views.overview,
        lambda views: views.racks({"q": HOSTILE[:3]}),
        lambda views: views.racks({"as": "table"}),
        lambda views: views.one("host", "default", "h", {}),
    ],
)
def test_what_a_bmc_a_console_or_a_user_has_said_stays_text(view, monkeypatch):
    boot = {"host": "h", "operation": "Provision", "operationId": "1", "number": 2, "source": "Disk"}
    kept = ConsoleLines(boot=boot, taken=now(), lines=[HOSTILE])
    monkeypatch.setattr(why, "last_lines", AsyncMock(return_value=kept))
    health = {"level": "Critical", "events": [{"message": HOSTILE}]}
    said = server("h", "Held", zone=HOSTILE, model=HOSTILE, waits="BMCError", bmc_health=health, agent_log=[HOSTILE])
    page = shown(view, said)
    assert "&lt;b id=&#34;x&#34;&gt;" in page
    assert not re.search('<b id|"x"|<i>|\x1b|\u202e', page)
