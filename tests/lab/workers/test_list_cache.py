"""A worker's watch-fed list cache, against the real API server."""

import asyncio

import pytest

from temper.api.problems import Reason, Waiting
from temper.clients import list_cache
from temper.clients.list_cache import ListCache
from temper.clients.records import Records
from temper.state.record import SiteFacts, SiteRecord
from tests.lab.world import with_kube


class Bench:
    def __init__(self, kube, namespace):
        self.kube, self.namespace, self.list_cache, self.lists = kube, namespace, ListCache(), 0
        list_raw = kube.list_raw

        async def counted(*arguments, **options):
            self.lists += 1
            return await list_raw(*arguments, **options)

        kube.list_raw = counted

    async def add(self, name):
        return await Records(self.kube).create(SiteRecord, self.namespace, SiteFacts(name=name, id=name))

    async def names(self):
        return {record.spec.name for record in await self.list_cache.list_all(self.kube, SiteRecord, self.namespace)}

    def silence_watches(self):
        async def silent(*_, **__):
            yield await asyncio.Future()

        self.kube.watch = silent


def test_a_list_has_what_this_process_has_written_without_listing_again(world, monkeypatch):
    monkeypatch.setattr(list_cache, "CATCH_UP_SECONDS", 60)

    async def act(kube):
        bench = Bench(kube, world.namespace)
        assert await bench.names() == set()
        await kube.delete(await bench.add("gone"))
        for count in range(1, 6):
            await bench.add(f"s{count}")
            assert len(await bench.names()) == count
        assert bench.lists == 1

    with_kube(world.lab, act)


def test_behind_a_watch_that_has_fallen_silent_it_lists(world, monkeypatch):
    monkeypatch.setattr(list_cache, "CATCH_UP_SECONDS", 0)

    async def act(kube):
        bench = Bench(kube, world.namespace)
        bench.silence_watches()
        await bench.names()
        await bench.add("new")
        assert await bench.names() == {"new"}

    with_kube(world.lab, act)


def test_a_wait_is_decided_on_fresh_lists_which_many_share(world):
    async def act(kube):
        bench = Bench(kube, world.namespace)
        bench.silence_watches()
        await bench.names()
        await bench.add("theirs")
        kube.newest_seen.clear()  # as if another process had written it

        async def find():
            if "theirs" not in await bench.names():
                raise Waiting(Reason.NO_HOST_FITS, "Not there.")

        with pytest.raises(Waiting):
            await find()
        await asyncio.gather(*(bench.list_cache.decide(world.namespace, find) for _ in range(50)))
        assert bench.lists <= 3

    with_kube(world.lab, act)
