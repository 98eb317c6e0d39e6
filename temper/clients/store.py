"""A worker's Kubernetes client. It hands out no Record until it knows that etcd was not restored from a snapshot.

A snapshot keeps every UID, and its revisions soon pass the lost ones. So the store has a serial number of Temper's own,
in a Record, which workers raise after they have written. The ledger remembers it. A lower one means a restore.
"""

import asyncio
import contextlib
import contextvars
import time
from typing import Any
from uuid import uuid4

import structlog

from temper.api.base import Json
from temper.api.problems import Blocked
from temper.api.subnet import AddressLeaseSpec
from temper.clients.cache import CachedKube
from temper.clients.freshness import freshness, from_cache, having_seen
from temper.clients.kubernetes import Conflict, KubeError, Unreadable
from temper.clients.ledger import LedgerClient
from temper.clients.records import Records
from temper.clients.rollback import mark_as_restored, retain
from temper.state.ledger import GivenAddress, Ledger
from temper.state.record import Record
from temper.state.store_record import StoreFacts, StoreRecord

log = structlog.get_logger()

NAME = "temper"
SHORTEST_RESTORE = 0.5
"""The fewest seconds that a restore of etcd takes, so answers closer together come from the same store."""
RAISE_EVERY = 2
CHECK_EVERY = 10
CHECK_AFRESH_EVERY = 60
"""A watch may miss a restore, if the API servers kept running through it."""
RETRY_AFTER = 1
"""The seconds for which a check that got no answer stands for later ones, so that an outage raises no storm."""


class Store:
    def __init__(self, kube: CachedKube, ledger: LedgerClient, home: str, namespaces: list[str]) -> None:
        """`kube` is not guarded. `namespaces`: those that Temper serves, or none for all."""
        self._kube = kube
        self._records = Records(kube)
        self._ledger = ledger
        self._home = home
        self._namespaces = namespaces
        self._good_at = -SHORTEST_RESTORE
        self._retry_at = 0.0
        self._checking: asyncio.Task[StoreRecord | None] | None = None
        self._has_written = self._was_as_cached = False
        self._raise_is_due = asyncio.Event()
        self._raising = asyncio.Lock()

    async def run(self) -> None:
        """Checks periodically too, since in a converged fleet no step reads a Record and a restore would be missed."""
        while True:
            try:
                if self._raise_is_due.is_set():
                    await self.note_writes()
                elif time.monotonic() - self._good_at > CHECK_AFRESH_EVERY or await self._cached_record() is None:
                    await self.check()
            except (KubeError, Blocked, Unreadable) as error:
                log.warning("the store is not checked", error=str(error))
            await asyncio.sleep(RAISE_EVERY)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._raise_is_due.wait(), CHECK_EVERY)

    def note_answer(self, *, to_write: bool) -> None:
        if self._is_known_good():
            self._good_at = time.monotonic()
        self._has_written |= to_write
        # What a cached step does can be done again after a restore, except for a boot, which raises the serial itself.
        if to_write and not freshness().cached:
            self._raise_is_due.set()

    def _is_known_good(self) -> bool:
        return time.monotonic() - self._good_at < SHORTEST_RESTORE

    async def check(self) -> None:
        if not self._is_known_good():
            await self._checked_record()

    async def note_given(self, namespace: str, host: str, leases: list[AddressLeaseSpec]) -> None:
        """Notes the leases in the ledger. Call it once the install is recorded, and before the server boots."""
        await self.note_writes()
        serial = self._ledger.known_serial
        given = [GivenAddress(namespace=namespace, host=host, lease=lease, serial=serial) for lease in leases]
        await self._ledger.remember(Ledger(given=given))

    async def retain_addresses_of(self, namespace: str, host: str) -> None:
        """Keeps the addresses of a server whose Record lacks its install, as after the restore of an old archive."""
        for entry in (await self._ledger.recall()).given:
            if (entry.namespace, entry.host) == (namespace, host):
                await retain(self._kube, entry, displacing=False)

    async def note_released(self, machine_id: str) -> None:
        await self._ledger.remember(Ledger(released=[machine_id]))

    async def note_writes(self) -> bool:
        """From here on, a snapshot that lacks any of this process's writes is known to be old.

        Returns whether the store was as the cache showed it. If not, it may have been restored unnoticed.
        """
        async with self._raising:  # in a burst, one raise serves all who waited for it
            if not self._has_written:
                return self._was_as_cached
            self._has_written = False
            self._raise_is_due.clear()
            try:
                serial = await self._raise_from_cache()
                self._was_as_cached = serial is not None
                if serial := serial or await self._raise_after_a_check():
                    await self._ledger.remember(Ledger(serial=serial))
                return self._was_as_cached
            except BaseException:
                self._has_written = True
                self._raise_is_due.set()
                raise

    async def _raise_from_cache(self) -> int | None:
        """The compare-and-swap is the check: a snapshot has another version of the Record."""
        if record := await self._cached_record():
            with contextlib.suppress(Conflict):
                await self._kube.replace(_with_serial(record, record.spec.serial + 1))
                self._good_at = time.monotonic()
                return record.spec.serial + 1
        return None

    async def _raise_after_a_check(self) -> int | None:
        if (record := await self._checked_record()) is None:
            return None
        with contextlib.suppress(Conflict):  # another worker has just raised it
            await self._kube.replace(_with_serial(record, record.spec.serial + 1))
        return record.spec.serial + 1

    async def _cached_record(self) -> StoreRecord | None:
        """If the cache has it, and it is as new as the ledger remembers."""
        shelf = self._kube.cache.shelf(Record.KIND.name, self._home)
        if shelf is None or not shelf.informer.is_following:
            return None
        remembered = await self._ledger.serial()
        with having_seen({}), from_cache():
            record = await self._records.get(StoreRecord, self._home, NAME)
        if record is None or record.spec.serial < remembered:
            return None
        self._ledger.note_serial(record.spec.serial)
        return record

    async def _checked_record(self) -> StoreRecord | None:
        """Concurrent callers share one check, which goes on even if the step that began it times out."""
        if self._checking is None or (self._checking.done() and time.monotonic() >= self._retry_at):
            self._checking = asyncio.create_task(self._check_or_back_off(), context=contextvars.Context())
            # Its callers may all be gone when it fails, and asyncio would then log the error as a bug.
            self._checking.add_done_callback(lambda check: check.cancelled() or check.exception())
        await asyncio.wait([checking := self._checking])
        return checking.result()

    async def _check_or_back_off(self) -> StoreRecord | None:
        try:
            return await self._check()
        except KubeError as error:
            if error.status is None:
                self._retry_at = time.monotonic() + RETRY_AFTER
            raise

    async def _check(self) -> StoreRecord | None:
        while True:
            remembered = await self._ledger.serial()  # first: a serial that is raised in between must not look lost
            record = await self._records.get(StoreRecord, self._home, NAME)
            if record and record.spec.serial >= remembered:
                self._ledger.note_serial(record.spec.serial)
                self._good_at = time.monotonic()
                return record
            self._good_at = -SHORTEST_RESTORE
            try:
                await self._recover(record, remembered)
            except Conflict:
                continue
            except KubeError as error:
                if error.status not in (403, 405) or record or await self._all_records():
                    raise
                return None  # Temper is being removed, and no Record is left that could be out of date

    async def _recover(self, record: StoreRecord | None, remembered: int) -> None:
        """The serial is raised last. So no worker goes on before all Records are marked, and any can finish."""
        if remembered and (records := await self._all_records()):
            given = (await self._ledger.recall()).given
            if await self._records.get(StoreRecord, self._home, NAME) != record:
                return  # another worker has finished, so these Records may be newer than the restore
            serial = record.spec.serial if record else 0
            log.warning("etcd has gone back, so all Records count as restored", serial=serial, remembered=remembered)
            lost = [entry for entry in given if entry.serial >= serial]
            await mark_as_restored(self._kube, records, lost)
        if record:
            await self._kube.replace(_with_serial(record, remembered + 1))
        else:
            facts = StoreFacts(name=NAME, id=str(uuid4()), serial=remembered + 1)
            await self._records.create(StoreRecord, self._home, facts)
        await self._ledger.remember(Ledger(serial=remembered + 1))

    async def _all_records(self) -> list[Json]:
        found: list[Json] = []
        for namespace in self._namespaces or [""]:
            try:
                found += (await self._kube.list_raw(Record.KIND, namespace))[0]
            except KubeError as error:
                if not (namespace and error.status == 403):  # a deleted namespace takes Temper's rights with it
                    raise
        return [raw for raw in found if raw["metadata"]["name"] != StoreRecord.name_for(NAME)]


def _with_serial(record: StoreRecord, serial: int) -> StoreRecord:
    return record.model_copy(update={"spec": record.spec.model_copy(update={"serial": serial})})


class GuardedKube(CachedKube):
    """A step that reads from the cache skips the check, since the cache's listing has had one."""

    store: Store

    async def request(self, method: str, path: str, *arguments: Any, **options: Any) -> Json:
        # Its write succeeds only if the Record is just as it was in that checked store, or just as absent.
        if f"/{Record.KIND.plural}" in path and not (method in ("PUT", "POST") and freshness().cached):
            await self.store.check()
        answer = await super().request(method, path, *arguments, **options)
        self.store.note_answer(to_write=method != "GET")
        return answer
