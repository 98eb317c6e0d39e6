"""However many workers want a console, a wrong password fails there once."""

import asyncio
from datetime import timedelta

import pytest

from activities.runtime.definition import Scope
from temper.api.base import now
from temper.clients.kubernetes import Conflict
from temper.drivers.bmc import LoginRefused
from temper.drivers.bmc.console import ConsoleInUse, NoConsole
from temper.drivers.bmc.credentials import read_credentials
from temper.rules.hosts import console_turns
from tests.unit.drivers.test_console import run
from tests.unit.workers.test_consoles import Cluster, until
from workers.consoles import opening


class Site(Cluster):
    """Each write is a compare-and-swap, and the BMC answers a login only when it is told to."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.logins, self.writes, self.answer, self.may_answer = 0, 0, LoginRefused(), asyncio.Event()
        self.record.spec.access = asyncio.run(read_credentials(self, self.host)).version
        del self.record.spec.console_ports[1:]
        monkeypatch.setattr(opening, "open_console", self._log_in)
        monkeypatch.setattr(opening, "own_lock", lambda *_: asyncio.sleep(0, True))

    async def replace(self, changed):
        await asyncio.sleep(0)
        if changed.metadata.resource_version != self.record.metadata.resource_version:
            raise Conflict("it has changed", 409)
        self.writes += 1
        changed.metadata.resource_version = str(self.writes + 1)
        return await super().replace(changed)

    async def _log_in(self, *_, **__):
        self.logins += 1
        await self.may_answer.wait()
        if self.answer:
            raise self.answer
        return "console"

    def worker(self, **named):
        return opening.Opener(Scope(None, self, None, **named))


def opens(worker, *, for_person=False):
    return asyncio.create_task(worker.open("default", "h", for_person=for_person))


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr(opening, "TURN_POLL_SECONDS", 0.001)
    return Site(monkeypatch)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("for_person", [False, True])
def test_logins_that_begin_together_fail_once(site, monkeypatch, workers, for_person):
    async def test():
        tries = [opens(worker, for_person=for_person) for worker in [site.worker() for _ in range(workers)] * 2]
        for _ in range(100):
            await asyncio.sleep(0)
        site.may_answer.set()
        assert all(isinstance(end, NoConsole) for end in await asyncio.gather(*tries, return_exceptions=True))
        assert site.logins == 1

    monkeypatch.setattr(opening, "_ask_for_ports", lambda *_: asyncio.sleep(0, site.record.spec.console_ports))
    run(test)


def test_the_worker_that_started_the_server_writes_nothing_and_makes_way_for_a_person(site, monkeypatch):
    async def test():
        console_turns.offer(site.record.spec, "first", now())
        reading = opens(first := site.worker(worker="first"))
        await until(lambda: site.logins)
        person = opens(site.worker(), for_person=True)
        way = asyncio.create_task(first.give_up_turn("default", "h"))
        with pytest.raises(ConsoleInUse):
            await opens(site.worker())
        assert (site.logins, site.writes) == (1, 0)
        site.may_answer.set()
        assert await asyncio.gather(reading, way, person) == ["console", None, "console"]

    site.answer = None
    monkeypatch.setattr(opening, "_ask_for_ports", lambda *_: asyncio.sleep(0, site.record.spec.console_ports))
    run(test)


def test_a_dead_workers_turn_ends_and_a_login_that_was_accepted_needs_no_other(site):
    async def test():
        site.may_answer.set()
        worker = site.worker()
        for _ in range(2):
            console_turns.offer(site.record.spec, "dead", now() - timedelta(minutes=2))
            with pytest.raises(ConsoleInUse):
                await opens(worker)
            site.record.spec.console_turn = None
        assert (site.logins, site.writes) == (2, 1)

    site.answer = ConsoleInUse()
    run(test)
