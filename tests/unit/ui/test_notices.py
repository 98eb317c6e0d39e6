"""The page calls nothing a success that is not one, and shows its own faults as faults."""

import asyncio
import html
import re
from dataclasses import replace

import pytest
from aiohttp import CookieJar, web
from aiohttp.test_utils import TestClient, TestServer

from temper.api.base import MAINTENANCE
from temper.clients.watched import Watched
from temper.commands import maintenance
from temper.ui import actions
from temper.ui.server import SEEN, Site
from temper.ui.views import Options, Views
from tests.unit.builders import host
from tests.unit.ui.cluster import Stored

HOST = "/root/host/default/h"


def browse(visit):
    async def serve():
        async with Watched(kube := Stored(host(annotations={MAINTENANCE: "a DIMM"}))) as watched:
            app = web.Application()
            app.add_routes(Site(kube, watched, Options("default", "temper-system", "", ""), "/root").routes())
            async with TestClient(TestServer(app), cookie_jar=CookieJar(unsafe=True)) as browser:
                answer = await visit(browser)
                return answer.status, html.unescape(await answer.text()), answer.headers

    return asyncio.run(serve())


async def press(browser):
    prompt = await (await browser.get(f"{HOST}/end-maintenance")).text()
    return await browser.post(f"{HOST}/end-maintenance", data={"shown": re.search('"shown" value="(.*)"', prompt)[1]})


def runs(monkeypatch, run):
    action = replace(actions.ACTIONS["end-maintenance"], prompt=lambda *_: asyncio.sleep(0, actions.Prompt([], run)))
    monkeypatch.setitem(actions.ACTIONS, "end-maintenance", action)


@pytest.mark.parametrize(("said", "banner"), [("Done.", 'good">Done.'), (None, 'planned">Temper has not acted')])
def test_only_a_request_that_was_taken_is_a_success(monkeypatch, said, banner):
    runs(monkeypatch, lambda _: asyncio.sleep(0, said))
    assert f'class="banner {banner}' in browse(press)[1]


def test_nor_is_a_maintenance_that_its_manifest_keeps_up(monkeypatch):
    monkeypatch.setattr(maintenance, "end", lambda *_: asyncio.sleep(0, ("Change that manifest.", False)))
    assert 'class="banner planned">Change that manifest.' in browse(press)[1]


async def fail(*_):
    raise ZeroDivisionError("s3cret")


async def unfit_for_its_template(*_):
    return "sets.html", {"sets": 7, "rollouts": 7}


@pytest.mark.parametrize("view", [fail, unfit_for_its_template])
def test_a_screen_that_breaks_says_so_also_in_a_page_that_is_open(monkeypatch, capsys, view):
    monkeypatch.setattr(Views, "sets", view)
    status, page, _ = browse(lambda browser: browser.get("/root/sets"))
    assert (status, "a fault in Temper" in page, "s3cret" in page) == (500, True, False)
    assert "Traceback" in capsys.readouterr().err
    status, _, headers = browse(lambda browser: browser.get("/root/sets", headers={SEEN: "1", "Temper-Screen": "s"}))
    assert (status, headers.get("HX-Refresh")) == (200, "true")


def test_a_button_that_breaks_does_not_say_that_nothing_was_done(monkeypatch):
    runs(monkeypatch, fail)
    status, page, _ = browse(press)
    assert (status, "ZeroDivisionError" in page, "Nothing was done" in page) == (500, True, False)
