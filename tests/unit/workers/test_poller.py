"""A large fleet is read in small rounds, spread over the interval."""

import asyncio

from temper.state.work import Ref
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
