"""Reads the console during each boot that Temper waits for. The lines stay in memory unless the boot goes wrong."""

import asyncio
import contextlib
import math
import time
from collections.abc import Iterator

import structlog

from activities.runtime.definition import Scope
from temper.api.base import Json, Resource, now
from temper.api.host import Host
from temper.api.problems import Blocked
from temper.clients.freshness import MayBeStale, from_cache
from temper.clients.informer import Key
from temper.clients.kubernetes import KubeError, Unreadable, parse
from temper.clients.reading import parse_or_stand_in
from temper.drivers.bmc.console import Console, ConsoleInUse, ConsoleTaken, NoConsole
from temper.rules.hosts import console_watch
from temper.rules.hosts.console_text import Tail
from temper.runtime import open_files
from temper.state.console import WatchedBoot
from temper.state.record import HostRecord
from workers.consoles import keeping
from workers.consoles.opening import Opener
from workers.consoles.tasks import Tasks

log = structlog.get_logger()

TICK_SECONDS = 1
SETTLE_SECONDS = 5
"""For the rest of a panic's lines."""
SILENT_SECONDS = 300
FIRST_PAUSE, LONGEST_PAUSE = 15, 300
READ_PAUSE = 0.05
MOST_READ = 2**14
"""With the pause, many times what a serial port carries, and a bound on what a BMC's flood can cost."""


class Watches:
    def __init__(self, scope: Scope, opener: Opener, tasks: Tasks) -> None:
        self._scope, self._opener, self._tasks = scope, opener, tasks
        self._watches: dict[Key, _Watch] = {}
        """By the name of the Host's Record."""
        self._wanted: dict[Key, int] = {}

    def begin(self, record: HostRecord) -> None:
        """Each check of a boot calls it, so another worker takes over from one that has died."""
        key, boot = (record.namespace, record.name), console_watch.boot_of(record.spec)
        if boot is None or record.spec.console_ports == [] or not console_watch.is_watched(boot, record.spec):
            return
        if earlier := self._watches.get(key):
            earlier.note(record)
            if not earlier.is_over:
                return
        elif len(self._watches) >= open_files.allowed() // 4:  # each takes a socket, and the installs need theirs
            return
        self._watches[key] = watch = _Watch(self._scope, self._opener, record, boot)
        watch.stand_back(self._wanted.get(key, 0) > 0)
        shelf = self._scope.kube.cache.shelf(HostRecord.KIND.name, record.namespace)
        if shelf and (entry := shelf.entry(*key)) and entry.packed:  # the watch may have been ahead of the step
            self.note_record(key, entry.read())
        self._tasks.start(self._run(key, watch))

    def note_record(self, key: Key, raw: Json | None) -> None:
        if watch := self._watches.get(key):
            try:
                watch.note(parse(HostRecord, raw) if raw else None)
            except Unreadable:
                watch.note(None)

    def note_pause(self, model: type[Resource], key: Key, raw: Json | None) -> None:
        """Of a Host or a machine. The first check of the boot after the pause begins anew."""
        if raw and self._watches and parse_or_stand_in(model, raw).paused:
            for (namespace, _), watch in self._watches.items():
                if key == (namespace, watch.boot.host if model is Host else watch.boot.machine):
                    watch.note(None)

    @contextlib.contextmanager
    def making_way(self, namespace: str, host: str) -> Iterator[None]:
        """For a person. What is read meanwhile is theirs alone."""
        key = namespace, HostRecord.name_for(host)
        self._count_people(key, 1)
        try:
            yield
        finally:
            self._count_people(key, -1)

    def _count_people(self, key: Key, more: int) -> None:
        if people := self._wanted.pop(key, 0) + more:
            self._wanted[key] = people
        if watch := self._watches.get(key):
            watch.stand_back(people > 0)

    async def _run(self, key: Key, watch: "_Watch") -> None:
        try:
            await watch.run()
        finally:
            if self._watches.get(key) is watch:
                del self._watches[key]


class _Watch:
    def __init__(self, scope: Scope, opener: Opener, record: HostRecord, boot: WatchedBoot) -> None:
        self._scope, self._opener, self._record, self.boot = scope, opener, record, boot
        self.is_over = False
        self._tail, self._taken, self._is_kept = Tail(), now(), True
        self._heard_at, self._trouble_at = time.monotonic(), math.inf
        self._may_read = asyncio.Event()
        self._console: Console | None = None

    def note(self, record: HostRecord | None) -> None:
        if record and int(record.metadata.resource_version or 0) >= int(self._record.metadata.resource_version or 0):
            self._record = record
        if record is None or not console_watch.is_watched(self.boot, self._record.spec):
            self.is_over = True
            self._let_go()

    def stand_back(self, for_person: bool) -> None:
        if for_person:
            self._may_read.clear()
            self._let_go()
        else:
            self._may_read.set()

    def _let_go(self) -> None:
        if self._console:
            self._console.close()
        self._console = None

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            reader, pause, not_before = tasks.create_task(self._read()), TICK_SECONDS, 0.0
            while not self.is_over:
                await asyncio.sleep(TICK_SECONDS)
                if time.monotonic() > not_before and not self.is_over and self._looks_stuck():
                    await self._keep()
                    pause = min(2 * pause, LONGEST_PAUSE)  # no server can make Temper write without end
                    not_before = time.monotonic() + pause
            reader.cancel()
        if console_watch.has_failed(self.boot, self._record.spec) and not self._is_kept:
            await self._keep()

    def _looks_stuck(self) -> bool:
        silence, since_trouble = time.monotonic() - self._heard_at, time.monotonic() - self._trouble_at
        if since_trouble >= 0:
            return silence >= TICK_SECONDS or since_trouble >= SETTLE_SECONDS
        return silence >= SILENT_SECONDS and not (self._is_kept or console_watch.has_come_up(self._record.spec))

    async def _keep(self) -> None:
        trouble_at, self._trouble_at, self._is_kept = self._trouble_at, math.inf, True
        try:
            await keeping.keep(self._scope, self._record, self.boot, self._tail.lines, self._taken)
        except (KubeError, Blocked, Unreadable) as error:
            self._trouble_at, self._is_kept = min(trouble_at, self._trouble_at), False
            self._say("cannot keep the console's lines", error)

    async def _read(self) -> None:
        """Tries again only where the console is known to be there."""
        pause = FIRST_PAUSE
        while not self.is_over:
            await self._may_read.wait()
            try:
                with from_cache():
                    self._console = await self._opener.open(
                        self._record.namespace, self.boot.host, self._record, for_person=False
                    )
            except (ConsoleInUse, MayBeStale):
                pass
            except (NoConsole, Blocked, KubeError, Unreadable) as error:
                return self._say("not reading the console", error)
            try:
                while (console := self._console) and self._may_read.is_set() and not self.is_over:
                    self._take(await console.read())
                    await asyncio.sleep(READ_PAUSE)
            except ConsoleTaken as error:
                return self._say("not reading the console", error)
            except NoConsole:
                pass
            finally:
                self._let_go()
            if self._may_read.is_set():
                await asyncio.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE)
        return None

    def _take(self, output: bytes) -> None:
        self._taken, self._heard_at, self._is_kept = now(), time.monotonic(), False
        if any(map(console_watch.shows_trouble, self._tail.take(output[-MOST_READ:]))):
            self._trouble_at = min(self._trouble_at, self._heard_at)

    def _say(self, event: str, error: Exception) -> None:
        log.info(event, namespace=self._record.namespace, host=self.boot.host, error=str(error))
