"""A worker's cache, with a worker's rights, against the real API server."""

import asyncio
import contextlib

import pytest

from temper.api.core import Secret
from temper.api.problems import Reason, Transient
from temper.clients import shelf
from temper.clients.cache import CachedKube
from temper.clients.freshness import afresh, cached_first, from_cache, having_seen
from temper.clients.kubernetes import Unreadable
from temper.clients.records import Records
from temper.state.record import Record
from temper.state.site_record import SiteFacts, SiteRecord
from temper.state.versions import key_of
from tests.lab.world import secret
from tests.support import PATIENCE

pytestmark = pytest.mark.core


@pytest.fixture
def world(bare_world):
    yield bare_world
    bare_world.api.delete(bare_world.url("Record"))


class Worker(CachedKube):
    """Counts its reads, and can have its watches fall silent or end."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.reads, self.hears, self.cuts = 0, asyncio.Event(), False

    async def request(self, method, *arguments, **options):
        self.reads += method == "GET"
        return await super().request(method, *arguments, **options)

    async def watch(self, *arguments, **options):
        async with contextlib.aclosing(super().watch(*arguments, **options)) as events:
            async for event in events:
                await self.hears.wait()
                if self.cuts:
                    self.cuts = False
                    return
                yield event


def with_worker(world, act, models=(Record, Secret)):
    async def connected():
        async with asyncio.timeout(PATIENCE), await Worker.connect(world.lab.folder / "pki/worker.kubeconfig") as kube:
            kube.cache.follow(kube, models, [world.namespace])
            async with asyncio.TaskGroup() as tasks:
                following = tasks.create_task(kube.cache.run())
                for model in models:
                    await kube.cache.shelf(model.KIND.name, world.namespace).informer.current.wait()
                kube.reads = 0
                await act(kube)
                following.cancel()

    asyncio.run(connected())


async def add_site(kube, world, name):
    return await Records(kube).create(SiteRecord, world.namespace, SiteFacts(name=name, id=name))


async def sites(kube, world):
    return {record.spec.name for record in await kube.recent(SiteRecord, world.namespace)}


def versions_of(obj):
    return {key_of(obj["kind"], obj["metadata"]["namespace"]): int(obj["metadata"]["resourceVersion"])}


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(shelf, "CATCH_UP_SECONDS", PATIENCE)


@pytest.mark.usefixtures("patient")
def test_it_answers_with_what_this_process_has_written_and_reads_nothing(world):
    async def act(kube):
        kube.hears.set()
        await kube.delete(await add_site(kube, world, "gone"))
        for count in range(1, 6):
            added = await add_site(kube, world, f"s{count}")
            assert len(await sites(kube, world)) == count
            with from_cache():
                assert await kube.get(SiteRecord, world.namespace, added.name) == added
        assert kube.reads == 0

    with_worker(world, act)


def test_the_api_server_answers_while_it_lacks_what_the_reader_has_been_told_of(world):
    async def act(kube):
        world.apply(secret("late", key="value"))
        with from_cache():
            assert await kube.get(Secret, world.namespace, "late") is None
            with afresh(Secret):
                assert await kube.get(Secret, world.namespace, "late")
        with having_seen(versions_of(world.get("Secret", "late"))), from_cache():
            assert await kube.get(Secret, world.namespace, "late")
        await add_site(kube, world, "new")
        assert await sites(kube, world) == {"new"}

    with_worker(world, act)


@pytest.mark.usefixtures("patient")
def test_a_secret_is_read_once_for_each_version(world):
    async def act(kube):
        kube.hears.set()
        for count, value in enumerate((b"old", b"new"), 1):
            world.apply(secret("login", password=value))
            with having_seen(versions_of(world.get("Secret", "login"))), from_cache():
                found = [await kube.get(Secret, world.namespace, "login") for _ in range(3)]
            assert ([login.value("password") for login in found], kube.reads) == ([value] * 3, count)

    with_worker(world, act)


@pytest.mark.usefixtures("patient")
def test_a_write_that_was_decided_on_a_stale_record_is_decided_again(world):
    async def act(kube):
        kube.hears.set()
        with having_seen({}):
            site = await add_site(kube, world, "site")
            await sites(kube, world)
            kube.hears.clear()
            world.patch("Record", site.name, {"spec": {"handled": "theirs"}})

            async def sign():
                read = await kube.get(SiteRecord, world.namespace, site.name)
                signed = f"after {read.spec.handled}"
                await Records(kube).update(read, lambda record: setattr(record.spec, "handled", signed))

            await cached_first(sign)
        assert world.get("Record", site.name)["spec"]["handled"] == "after theirs"

    with_worker(world, act)


@pytest.mark.usefixtures("patient")
def test_a_watch_that_ends_early_is_followed_by_a_listing(world):
    """A watch that took up where it ended would not notice that etcd was restored in between."""

    async def act(kube):
        await add_site(kube, world, "site")
        kube.cuts = True
        kube.hears.set()  # only now, or the listing might be over before the wait for the watch's end begins
        informer = kube.cache.shelf("Record", world.namespace).informer
        await kube.cache.shelf("Record", world.namespace).until(lambda: False, PATIENCE)
        await informer.current.wait()
        assert (await sites(kube, world), kube.reads) == ({"site"}, 1)

    with_worker(world, act, [Record])


@pytest.mark.parametrize("error", [Transient(Reason.TEMPORAL_UNREACHABLE, "No ledger."), Unreadable("store.temper")])
def test_it_outlasts_a_failed_check_of_the_store(world, monkeypatch, error):
    errors, request = [error], Worker.request

    async def checked_first(*arguments, **options):
        if errors:
            raise errors.pop()
        return await request(*arguments, **options)

    async def act(kube):
        assert (errors, await sites(kube, world), kube.reads) == ([], set(), 0)

    monkeypatch.setattr(Worker, "request", checked_first)
    with_worker(world, act, [Record])
