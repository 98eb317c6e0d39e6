"""A worker's reading of boots, its one failed login, and the gateway's part in attaching."""

import asyncio
import contextlib
import functools
import resource
from dataclasses import replace
from types import SimpleNamespace

import pytest
from aiohttp import WSServerHandshakeError, web
from aiohttp.test_utils import TestClient, TestServer

from activities.runtime.definition import Scope
from temper.api.base import PAUSED, now
from temper.api.console_request import ATTACHED, KEY_HEADER, key_digest
from temper.api.core import Secret
from temper.api.host import Host
from temper.api.problems import Problem
from temper.clients.cache import Cache
from temper.clients.tokens import Grant, Purpose
from temper.drivers.bmc import LoginRefused
from temper.drivers.bmc.console import ConsoleInUse, ConsoleTaken, NoConsole
from temper.drivers.bmc.credentials import read_credentials
from temper.state.claim import Claim
from temper.state.console import ConsolePort
from temper.state.operation import Boot, Failure, Operation
from temper.state.record import HostRecord
from tests.unit.builders import facts, host, machine, report
from tests.unit.drivers.test_console import run
from workers.consoles import keeping, opening, watches
from workers.consoles.tasks import Tasks
from workers.gateway.for_consoles import ForConsoles

KEY = ("default", "host.h")
FAILURE = Failure(step="Booting", problem=Problem(reason="JoinTimeout", message="Too late."), since=now())


def record(version=1, source="Disk", **changes):
    operation = Operation(type="Provision", id="o", boot=Boot(source=source, number=1), **changes)
    metadata = {"namespace": KEY[0], "name": KEY[1], "resourceVersion": str(version)}
    return HostRecord(metadata=metadata, spec=facts(operation=operation))


async def until(condition):
    while not condition():  # noqa: ASYNC110  `eventually` would block the loop
        await asyncio.sleep(0.001)


async def some_ticks():
    for _ in range(20):
        await asyncio.sleep(watches.TICK_SECONDS)


class Bmc:
    """Stands for the opener, and for the console that it opens."""

    def __init__(self, *refusals):
        self.refusals, self.tries, self.is_open, self.output = list(refusals), 0, False, asyncio.Queue()

    async def open(self, *_, for_person):
        self.tries += 1
        if self.refusals:
            raise self.refusals.pop(0)
        self.is_open, self.output = True, asyncio.Queue()
        return self

    async def read(self):
        if isinstance(output := await self.output.get(), Exception):
            raise output
        return output

    async def write(self, keys): ...

    def close(self):
        self.is_open = False
        self.output.put_nowait(NoConsole())

    async def say(self, output):
        await until(lambda: self.is_open)
        self.output.put_nowait(output)
        await until(lambda: self.output.empty() or not self.is_open)


@pytest.fixture
def kept(monkeypatch):
    async def keep(scope, record, boot, lines, taken):
        stored.append(lines)

    stored = []
    monkeypatch.setattr(keeping, "keep", keep)
    for name in ("TICK_SECONDS", "FIRST_PAUSE", "READ_PAUSE"):
        monkeypatch.setattr(watches, name, 0.001)
    return stored


@contextlib.asynccontextmanager
async def watching(bmc, first=None):
    tasks = Tasks()
    reader = watches.Watches(SimpleNamespace(kube=SimpleNamespace(cache=Cache())), bmc, tasks)
    reader.begin(first or record())
    try:
        yield reader
    finally:
        await tasks.stop()


@pytest.mark.parametrize(
    ("end", "stored"),
    [(HostRecord(metadata=record(2).metadata, spec=facts()), []), (record(2, failure=FAILURE), [["up"]])],
)
def test_lines_are_stored_only_if_the_boot_fails_and_the_console_is_free_either_way(kept, end, stored):
    async def test():
        async with watching(bmc := Bmc()) as reader:
            await bmc.say(b"up\r\n")
            await some_ticks()
            assert kept == []
            reader.note_record(KEY, end.manifest())
            assert not bmc.is_open
            await some_ticks()
            assert (kept, bmc.tries) == (stored, 1)

    run(test)


@pytest.mark.parametrize(("first", "stored"), [(record(), [["up"]]), (record(source="Agent", agent=report()), [])])
def test_a_long_silence_counts_unless_the_agent_has_been_heard_from(kept, monkeypatch, first, stored):
    monkeypatch.setattr(watches, "SILENT_SECONDS", 0)

    async def test():
        async with watching(bmc := Bmc(), first):
            await bmc.say(b"up\r\n")
            await some_ticks()
            assert kept == stored

    run(test)


def test_what_a_person_sees_is_not_kept_and_the_reading_goes_on_after_them(kept):
    async def test():
        async with watching(bmc := Bmc(ConsoleInUse())) as reader:
            await bmc.say(b"before\n")
            with reader.making_way("default", "h"):
                reader.begin(record())
                await some_ticks()
                assert (bmc.is_open, bmc.tries) == (False, 2)
            await bmc.say(b"Kernel panic\n")
            await until(lambda: kept)
            assert kept == [["before", "Kernel panic"]]

    run(test)


@pytest.mark.usefixtures("kept")
@pytest.mark.parametrize("is_taken", [False, True])
def test_a_console_that_is_not_there_or_was_taken_is_left_alone_for_that_boot(is_taken):
    async def test():
        async with watching(bmc := Bmc(*[NoConsole()] * (not is_taken))) as reader:
            await (bmc.say(ConsoleTaken()) if is_taken else some_ticks())
            reader.begin(record())
            await some_ticks()
            assert (bmc.is_open, bmc.tries) == (False, 1)

    run(test)


@pytest.mark.usefixtures("kept")
@pytest.mark.parametrize("paused", [host(), machine()], ids=["host", "machine"])
def test_a_pause_frees_the_console_until_the_boot_is_checked_again(paused):
    def note(value):
        paused.metadata.annotations[PAUSED] = value
        listener(("default", paused.name), paused.manifest())

    async def test():
        nonlocal listener
        async with watching(bmc := Bmc(), first) as reader:
            listener = functools.partial(reader.note_pause, type(paused))
            await bmc.say(b"up")
            note("false")
            assert bmc.is_open
            note("true")
            await some_ticks()
            assert (bmc.is_open, bmc.tries) == (False, 1)
            reader.begin(first)
            await bmc.say(b"again")

    first, listener = record(), None
    first.spec.claim = Claim(machine="web", id="1", machine_class="c")
    run(test)


@pytest.mark.usefixtures("kept")
def test_a_burst_of_boots_leaves_most_of_the_workers_files_to_its_activities(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (8, 8))

    async def test():
        async with watching(bmc := Bmc()) as reader:
            for number in range(8):
                other = record()
                other.metadata.name = f"host.{number}"
                reader.begin(other)
            await some_ticks()
            assert bmc.tries == 2

    run(test)


class Cluster:
    def __init__(self):
        self.host, self.record = host(), record()
        self.host.metadata.annotations["temper.metal/id"] = self.record.spec.id
        self.record.spec.console_ports = [ConsolePort(protocol="IPMI"), ConsolePort(protocol="SSH")]
        self.secret = Secret(metadata={"name": "s"}, data={"username": "dQ==", "password": "cHc="})

    async def get(self, model, *_):
        return {Host: self.host, HostRecord: self.record, Secret: self.secret}[model]

    async def replace(self, changed):
        self.record = changed
        return changed


def test_a_refused_login_is_tried_by_no_worker_again_until_the_secret_changes(monkeypatch):
    async def refuse(access, port, *_, **__):
        tried.append(port.protocol)
        raise LoginRefused

    async def is_locked(*_):
        return True

    async def a_new_worker_tries(match):
        with pytest.raises(NoConsole, match=match):
            await opening.Opener(replace(scope)).open("default", "h", for_person=False)

    async def test():
        for logins in (["IPMI"], ["IPMI", "IPMI"]):
            cluster.secret.metadata.resource_version = str(len(logins))
            await a_new_worker_tries("no login that works")  # until the Host's workflow has tried it
            cluster.record.spec.access = (await read_credentials(cluster, cluster.host)).version
            await a_new_worker_tries("lest the account be locked")
            await a_new_worker_tries("lest the account be locked")
            assert tried == logins
            assert cluster.record.spec.access  # so the boot goes on by Redfish

    tried, cluster = [], Cluster()
    scope = Scope(None, cluster, None)
    monkeypatch.setattr(opening, "open_console", refuse)
    monkeypatch.setattr(opening, "own_lock", is_locked)
    run(test)


def test_the_gateway_joins_only_the_holder_of_the_key_to_the_worker_and_only_once():
    grant, consoles, app = Grant(Purpose.CONSOLE, subject=f"{key_digest('right')}/1"), ForConsoles(), web.Application()

    async def offer(request):
        return await consoles.take_offer(request, Grant(Purpose.WORKER))

    async def attach(request):
        return await consoles.attach(request, grant)

    async def test():
        async def is_refused(key, status):
            with pytest.raises(WSServerHandshakeError, match=status):
                await client.ws_connect("/attach", headers={KEY_HEADER: key})

        app.add_routes([web.get("/offer", offer), web.get("/attach", attach)])
        async with TestClient(TestServer(app)) as client:
            worker = await client.ws_connect("/offer", params={"subject": grant.subject})
            await is_refused("wrong", "401")
            person = await client.ws_connect("/attach", headers={KEY_HEADER: "right"})
            await is_refused("right", "410")
            await person.send_bytes(b"ls")
            assert [(await worker.receive()).data for _ in range(2)] == [ATTACHED, b"ls"]
            await worker.close()
            await person.receive()
            assert person.closed

    run(test)
