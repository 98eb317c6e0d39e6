"""Which Hosts an inspection takes, and what it says afterwards."""

import asyncio
from types import SimpleNamespace

from temper.api.base import now
from temper.api.problems import MAX_MESSAGE
from temper.api.reports import Order, OrderResult
from temper.commands import inspection as command
from temper.rules.hosts import inspection
from tests.unit.builders import facts, host


def test_the_names_of_untested_disks_stay_one_short_line_of_text():
    order = Order(id="o", action="Stress", disk="", expect="", install="i", seconds=60)
    said = inspection.findings(facts(), order, OrderResult(order="o", untested=["a\x1b[2J\n" * 40] * 256), now())
    assert (said.startswith("It passed"), said.isprintable(), len(said) <= MAX_MESSAGE) == (True, True, True)


def test_a_selector_starts_no_server_that_someone_may_be_working_on(monkeypatch):
    hosts, begun = {"open": host("open", maintenance=True), "closed": host("closed")}, []

    async def selected(kube, namespace, name, selector):
        return [name] if name else list(hosts)

    async def find_free(kube, namespace, name, action):
        return SimpleNamespace(host=hosts[name], facts=facts())

    async def begin(kube, target, action, seconds):
        begun.append(target.host.name)
        return True

    monkeypatch.setattr(command, "selected_hosts", selected)
    monkeypatch.setattr(command.hosts, "find_free", find_free)
    monkeypatch.setattr(command.hosts, "begin", begin)
    answers = asyncio.run(command.begin(None, "default", None, "rack=r1", "inspect", None))
    assert (begun, "in maintenance" in str(answers["open"])) == (["closed"], True)
    assert asyncio.run(command.begin(None, "default", "open", None, "inspect", None)) == {"open": True}
