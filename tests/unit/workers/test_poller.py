"""A large fleet is read in small rounds, spread over the interval."""

import asyncio
from unittest import mock

import pytest

from temper.state.work import Ref
from workers.watcher import poller
from workers.watcher.poller import Poller


def test_ten_thousand_hosts_are_each_in_one_small_round():
    hosts, rounds = [Ref(kind="Host", namespace="n" * 63, name=f"{number:063}") for number in range(10_000)], {}

    class Noting(Poller):
        async def _read(self, id_, round_, delay):
            rounds[id_] = round_, delay

    async def begin():
        async with asyncio.TaskGroup() as tasks:
            Noting(None, None, "1m")._begin(tasks, "site", "1m", hosts[::-1])

    asyncio.run(begin())
    assert [ref for round_, _ in rounds.values() for ref in round_.hosts] == hosts
    assert max(len(round_.model_dump_json()) for round_, _ in rounds.values()) < 20_000
    assert [int(delay // 6) for _, delay in rounds.values()] == [tenth for tenth in range(10) for _ in range(10)]


def test_a_watcher_that_starts_within_an_interval_reads_the_hosts_whose_time_is_still_to_come(monkeypatch):
    hosts, delays = [Ref(kind="Host", namespace="n", name=f"{number:03}") for number in range(400)], []
    monkeypatch.setattr(poller, "SCAN_SECONDS", 0)
    monkeypatch.setattr(poller, "time", mock.Mock(time=lambda: 620.0))
    cache = mock.Mock(everywhere=lambda _: [], until_current=mock.AsyncMock(side_effect=[None] * 5 + [EOFError]))

    class Noting(Poller):
        def _scan(self):
            return {("site", "1m"): hosts}

        async def _read(self, id_, round_, delay):
            delays.append((round_.hosts[0].name, delay))

    with pytest.RaisesGroup(EOFError):
        asyncio.run(Noting(cache, None, "1m").run())
    assert delays == [("200", 10), ("300", 25)]
