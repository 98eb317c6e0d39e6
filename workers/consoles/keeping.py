"""Redacts and stores a boot's last lines, and deletes them once they no longer matter."""

import asyncio
import contextlib
from datetime import datetime

from activities.runtime.definition import Scope
from temper.api.base import Json
from temper.api.core import Secret
from temper.api.host import Host
from temper.api.problems import Blocked
from temper.clients import console_lines
from temper.clients.freshness import from_cache
from temper.clients.informer import Key
from temper.clients.kubernetes import KubeError, Unreadable
from temper.clients.secrets import read_value, spellings_of
from temper.clients.tokens import Grant, Purpose
from temper.drivers.bmc.credentials import read_credentials
from temper.rules.hosts.console_redaction import redacted_lines, words_of
from temper.rules.hosts.console_watch import shows_trouble, still_matters
from temper.rules.machines.classes import VALUE
from temper.state.console import ConsoleLines, WatchedBoot
from temper.state.record import HostRecord, MachineRecord

SWEEP_SECONDS = 2


async def keep(scope: Scope, record: HostRecord, boot: WatchedBoot, lines: list[str], taken: datetime) -> None:
    if (host := await scope.kube.get(Host, record.namespace, boot.host)) is None:
        return
    # A server that restarts after its panic must not push that out with its next POST.
    earlier = await console_lines.load(scope.kube, host.namespace, host.name)
    shows_less = earlier and any(map(shows_trouble, earlier.lines)) and not any(map(shows_trouble, lines))
    if earlier and boot.is_same(earlier.boot) and shows_less:
        return
    secrets = _tokens(scope, record, boot) | spellings_of((await read_credentials(scope.kube, host)).access.password)
    if (user_data := await _user_data(scope, record, boot)) is None:
        lines = list(filter(shows_trouble, lines))  # any other may quote it
    lines = await asyncio.to_thread(lambda: redacted_lines(lines, secrets | words_of(user_data or b"")))
    if lines:
        await console_lines.store(scope.kube, host, ConsoleLines(boot=boot, taken=taken, lines=lines))


def _tokens(scope: Scope, record: HostRecord, boot: WatchedBoot) -> set[str]:
    namespace, signer = record.namespace, scope.gateway.signer
    tokens = {scope.gateway.agent_token(namespace, boot.host, boot.operation_id)}
    if install := record.spec.install:
        for purpose in (Purpose.FIRST_BOOT, Purpose.MIRROR):
            tokens.add(signer.sign(Grant(purpose, namespace, boot.host, install.id)))
        tokens.add(signer.join_token(namespace, install.id, install.signing_key))
    return tokens


async def _user_data(scope: Scope, record: HostRecord, boot: WatchedBoot) -> bytes | None:
    """None if it cannot be read."""
    if boot.machine is None:
        return b""
    machine = await scope.records.get(MachineRecord, record.namespace, boot.machine)
    if machine is None or (spec := machine.spec.class_snapshot) is None:
        return None
    with contextlib.suppress(Blocked):
        ref = spec.user_data_secret
        return await read_value(scope.kube, record.namespace, ref, VALUE, bytes) if ref else b""
    return None


class Sweeper:
    """Goes by the worker's watches, so it finds what a worker that has died left, and asks nothing meanwhile."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._kept: dict[Key, WatchedBoot] = {}
        self._changed: set[Key] = set()

    def note_secret(self, key: Key, raw: Json | None) -> None:
        if boot := console_lines.boot_in(raw) if raw else None:
            self._kept[key] = boot
            self._changed.add(key)
        else:
            self._kept.pop(key, None)

    def note_record(self, key: Key, _: Json | None) -> None:
        secret = key[0], console_lines.secret_name(key[1].removeprefix(HostRecord.name_for("")))
        if secret in self._kept:
            self._changed.add(secret)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            changed, self._changed = self._changed, set()
            for key in changed:
                try:
                    await self._sweep(key)
                except (KubeError, Blocked, Unreadable) as error:
                    if not (isinstance(error, KubeError) and error.status == 403):  # which is for another's Secret
                        self._changed.add(key)

    async def _sweep(self, key: Key) -> None:
        with from_cache():
            if key not in self._kept or await self._matters(key[0], self._kept[key]):
                return
        secret = await self._scope.kube.get(Secret, *key)
        if secret and (boot := console_lines.boot_in(secret.manifest())) and not await self._matters(key[0], boot):
            await self._scope.kube.delete(secret)

    async def _matters(self, namespace: str, boot: WatchedBoot) -> bool:
        record = await self._scope.records.get(HostRecord, namespace, boot.host)
        return record is not None and still_matters(boot, record.spec)
