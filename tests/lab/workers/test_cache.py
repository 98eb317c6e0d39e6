"""A worker's cache, with a worker's rights, against the real API server."""

import asyncio
import contextlib

import pytest
from temporalio.testing import ActivityEnvironment

from activities.hosts.control import control
from activities.machines.claims import claim_server
from activities.operations.guard import load_server
from activities.runtime.definition import SCOPE, Scope
from temper.api.core import Secret
from temper.api.problems import Reason, Superseded, Transient, Waiting
from temper.clients import shelf
from temper.clients.cache import NAMESPACED, CachedKube
from temper.clients.freshness import MayBeStale, afresh, cached_first, from_cache, having_seen
from temper.clients.gateway import Gateway
from temper.clients.kubernetes import Conflict, Unreadable
from temper.clients.records import Records
from temper.drivers.bmc.redfish.wire import Wire
from temper.runtime.settings import WorkerSettings
from temper.state.operation import BootSource
from temper.state.record import Record
from temper.state.site_record import SiteFacts, SiteRecord
from temper.state.versions import key_of
from temper.state.work import Job, Task
from tests.lab.world import secret
from tests.support import PATIENCE

pytestmark = pytest.mark.core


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
        kube.cuts = True
        kube.hears.set()
        await add_site(kube, world, "site")
        informer = kube.cache.shelf("Record", world.namespace).informer
        await kube.cache.shelf("Record", world.namespace).until(lambda: False, PATIENCE)
        await informer.current.wait()
        assert (await sites(kube, world), kube.reads) == ({"site"}, 1)

    with_worker(world, act, [Record])


@pytest.mark.parametrize("error", [Transient(Reason.TEMPORAL_UNREACHABLE, "No ledger."), Unreadable("store.temper")])
def test_it_outlasts_a_failed_check_of_the_store(world, monkeypatch, error):
    errors, list_raw = [error], Worker.list_raw

    async def checked_first(*arguments, **options):
        if errors:
            raise errors.pop()
        return await list_raw(*arguments, **options)

    async def act(kube):
        assert (errors, await sites(kube, world), kube.reads) == ([], set(), 0)

    monkeypatch.setattr(Worker, "list_raw", checked_first)
    with_worker(world, act, [Record])


def scope_of(world, kube, gateway=None):
    key_file = world.lab.folder / "pki/signing.key"
    settings = WorkerSettings(gateway_url=f"https://{world.lab.folder.address('gateway')}", signing_key_file=key_file)
    return Scope(settings, kube, gateway)


def test_an_edit_of_the_class_that_the_cache_has_missed_stops_a_claim(world):
    world.add_class(hostSelector={"matchLabels": {"rack": "one"}})
    host, machine = world.add_host(), world.add_machine()
    world.until("MetalMachine", machine, reason="NoHostFits")
    world.lab.stop("worker", kill=True)
    world.patch("Host", host, {"metadata": {"labels": {"rack": "one"}}})
    record = world.get("Record", f"machine.{machine}")
    task = Task(type="Provision", namespace=world.namespace, name=machine, id=record["spec"]["id"])

    async def act(kube):
        world.patch("MachineClass", "lab", {"spec": {"hostSelector": {"matchLabels": {"rack": "other"}}}})
        SCOPE.set(scope_of(world, kube))
        outcome = await ActivityEnvironment().run(claim_server, task, {"Host/other": 1})
        assert (outcome.value, outcome.problem and outcome.problem.reason) == (None, "ClassUnchecked")

    with_worker(world, act, NAMESPACED)


def pause(world, host):
    world.annotate("Host", host, "paused", "true")


def open_a_new_epoch(world, host):
    world.patch("Record", f"host.{host}", {"spec": {"epoch": 99}})


@pytest.mark.parametrize(("missed", "barred"), [(pause, "Reset"), (open_a_new_epoch, "")])
def test_a_pause_that_the_cache_has_missed_stops_power_commands_and_a_new_epoch_stops_all(
    world, monkeypatch, missed, barred
):
    """The BMC may be read: it is asked about flashes first, so that the fence is the last thing before a command."""
    commands, send = [], Wire.send

    def noted(wire, access, method, link, *more):
        commands.extend([link] * (method != "GET"))
        return send(wire, access, method, link, *more)

    monkeypatch.setattr(Wire, "send", noted)
    host, machine = world.machine_awaiting_agent()
    world.lab.stop("worker", kill=True)
    facts = world.get("Record", f"host.{host}")["spec"]
    task = {"type": "Provision", "namespace": world.namespace, "name": machine, "id": facts["claim"]["id"]}
    job = Job(**task, host=host, site="default", epoch=facts["epoch"], timeout=60)
    world.patch("Record", f"host.{host}", {"spec": {"operation": {"media": False}}})

    async def act(kube):
        missed(world, host)
        # As after a restore of etcd, which sets versions back: the cache seems to have seen everything.
        kube.cache.shelf("Record", world.namespace).informer.version = 2**62
        settings = scope_of(world, kube).settings
        async with Gateway(settings.gateway_url, world.lab.folder / "pki/ca.crt", settings.signer()) as gateway:
            for source in (BootSource.DISK, BootSource.AGENT):  # the first would power off, the second insert the ISO
                with having_seen({}), from_cache():
                    async with control(await load_server(scope_of(world, kube, gateway), job)) as bmc:
                        before = world.server(host)["powerCommands"]
                        commands.clear()
                        with pytest.raises((Waiting, Superseded, MayBeStale, Conflict)):
                            await bmc.run_from(source)
                        assert world.server(host)["powerCommands"] == before
                        assert [link for link in commands if barred in link] == []
                world.lab.power(host, "off")

    with_worker(world, act, NAMESPACED)
