"""The Hosts whose Records invite a network boot, and how far each has come. Anyone can ask, so a look-up is free."""

import asyncio
import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator

import structlog

from temper.api.base import Json, now
from temper.api.problems import Blocked, Problem
from temper.clients.informer import Key
from temper.clients.kubernetes import KubeError, Unreadable, parse
from temper.clients.records import Records
from temper.clients.tokens import Signer
from temper.rules.hosts import network_boot
from temper.rules.hosts.identity import server_uuid, spellings
from temper.rules.machines.progress import note_next_step
from temper.state.operation import NetworkBoot, NetworkStage
from temper.state.record import HostRecord

log = structlog.get_logger()

NOTE_AFTER_SECONDS = 3
"""A stage goes into the Record only if the agent has not called by then, so quick stages cost no write."""


def boot_of(record: HostRecord) -> NetworkBoot | None:
    return record.spec.operation.network_boot if record.spec.operation else None


class Invitations:
    def __init__(self, records: Records, signer: Signer) -> None:
        self._records = records
        self._signer = signer
        self._invited: dict[Key, HostRecord] = {}
        self._by_name: defaultdict[str, set[Key]] = defaultdict(set)
        """By MAC, and by UUID."""
        self._uuids: dict[Key, str] = {}
        """Of all Hosts, invited or not."""
        self._hosts_with: Counter[str] = Counter()
        self._unnoted: dict[str, NetworkBoot] = {}
        self._noting: set[asyncio.Task[None]] = set()

    def take_in(self, key: Key, raw: Json | None) -> None:
        """For each change of any Record."""
        if not key[1].startswith(HostRecord.name_for("")):
            return
        self._note_uuid(key, (raw["spec"].get("hardware") or {}).get("uuid") if raw else None)
        if before := self._invited.pop(key, None):
            for name in set(_names(before)):
                self._by_name[name].discard(key)
                if not self._by_name[name]:
                    del self._by_name[name]
        if raw and "networkBoot" in (raw["spec"].get("operation") or {}):
            with contextlib.suppress(Unreadable):
                record = parse(HostRecord, raw)
                # A gateway sees the Records of all sites. Its own are those whose workers share a key with it.
                if (boot := boot_of(record)) and self._signer.has_key(boot.signing_key):
                    self._invited[key] = record
                    for name in _names(record):
                        self._by_name[name].add(key)

    def _note_uuid(self, key: Key, uuid: str | None) -> None:
        if before := self._uuids.pop(key, None):
            self._hosts_with[before] -= 1
        if uuid:
            self._uuids[key] = uuid
            self._hosts_with[uuid] += 1

    def find(self, mac: str, uuid: str | None) -> HostRecord | None:
        """The Host that this server is. Its offer may have ended. One that it only resembles is told why it is not."""
        keys = self._by_name.get(mac, set()) | self._by_name.get(server_uuid(uuid) or "", set())
        usable = server_uuid(uuid) if keys else None
        is_a_hosts = usable is not None and any(self._hosts_with[name] for name in spellings(usable))
        fitting = []
        for record in map(self._invited.__getitem__, keys):
            if hindrance := network_boot.why_not_for(record.spec, mac, uuid, is_a_hosts=is_a_hosts):
                self.note(record, hindrance=hindrance)
            else:
                fitting.append(record)
        if len(fitting) == 1:
            return fitting[0]
        for record in fitting:
            self.note(record, hindrance=network_boot.fits_several(mac))
        return None

    def on_offer_to(self, mac: str, uuid: str | None) -> HostRecord | None:
        record = self.find(mac, uuid)
        return record if record and network_boot.is_on_offer(record.spec, now()) else None

    def note(self, record: HostRecord, stage: NetworkStage | None = None, hindrance: Problem | None = None) -> None:
        boot = boot_of(record)
        assert boot
        if boot.id not in self._unnoted:
            self._unnoted[boot.id] = boot.model_copy()
            task = asyncio.create_task(self._write_later((record.namespace, record.name), boot.id))
            self._noting.add(task)
            task.add_done_callback(self._noting.discard)
        network_boot.advance(self._unnoted[boot.id], stage, hindrance)

    async def _write_later(self, key: Key, id_: str) -> None:
        await asyncio.sleep(NOTE_AFTER_SECONDS)
        seen = self._unnoted.pop(id_)

        def write(record: HostRecord) -> None:
            operation, boot = record.spec.operation, boot_of(record)
            if operation and boot and boot.id == id_ and not network_boot.is_taken(operation):
                before = boot.model_copy()
                network_boot.advance(boot, seen.stage, seen.hindrance)
                if boot != before:
                    note_next_step(record.spec, now())

        if record := self._invited.get(key):
            try:
                await self._records.update(record, write)
            except (Blocked, KubeError, Unreadable) as error:
                log.warning("cannot note how far a boot is", namespace=key[0], host=record.spec.name, error=str(error))


def _names(record: HostRecord) -> Iterator[str]:
    boot, hardware = boot_of(record), record.spec.hardware
    yield from boot.macs if boot else ()
    yield from spellings(hardware.uuid) if hardware else ()
