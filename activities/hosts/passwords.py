"""Changes a BMC's password, and finds the one that works after a change that was cut short.

The Secret gets the new password before the BMC does, and keeps it until a login has shown which of the two works.
So the Secret alone is always enough, whatever becomes of the Record.
"""

import asyncio
import base64
import contextlib
import random
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from datetime import timedelta

from activities.hosts.session import visit
from activities.runtime.definition import Scope
from activities.runtime.marks import take
from temper.api.base import ROTATED, now
from temper.api.core import Secret
from temper.api.host import Host, Request
from temper.api.problems import Blocked, Polling, Reason, Superseded, Transient, Waiting
from temper.clients.freshness import from_cache
from temper.clients.kubernetes import Conflict
from temper.drivers.bmc import BmcDriver, Sessions
from temper.drivers.bmc.credentials import Credentials, login_in, read_credentials
from temper.drivers.bmc.protocol import PasswordRefused
from temper.rules import trail
from temper.rules.hosts import passwords
from temper.rules.hosts.identity import own_facts
from temper.rules.hosts.passwords import COPY, NEW, PREVIOUS
from temper.rules.hosts.registration import remember_request, wrong_server
from temper.state.record import Entry, HostFacts, HostRecord
from temper.state.rotation import Rotation, Stage

QUIET_SECONDS = 5
"""For every worker's cache to learn that the login is not to be used, and for polls that have begun to end."""
SETTLE_SECONDS = 2
"""A BMC may answer before its logins know the new password."""
PATIENCE = timedelta(minutes=5)


async def begin_rotation(scope: Scope, host: Host, record: HostRecord, request: Request) -> HostRecord:
    obstacle = await _obstacle(scope, host, await read_credentials(scope.kube, host))
    await take(scope.kube, host)
    facts = record.spec.model_copy(deep=True)
    remember_request(facts, request.id)
    passwords.begin(request, host, facts, obstacle, now())
    return await scope.kube.replace(record.model_copy(update={"spec": facts}))


async def finish_rotation(scope: Scope, host: Host) -> None:
    while (record := await _record_of(scope, host)).spec.is_rotating:
        assert record.spec.rotation
        credentials = await read_credentials(scope.kube, host)
        if (await _record_of(scope, host)).spec.rotation == record.spec.rotation:  # so the two belong together
            await _Step(scope, host, record, record.spec.rotation, credentials).take()


async def recover_password(scope: Scope, host: Host, record: HostRecord, credentials: Credentials) -> bool:
    """If the BMC refuses the Secret's password and takes a spare, makes that the password. Returns whether it did."""
    secret, spares = credentials.secret, credentials.spares()
    if not spares or ROTATED not in secret.metadata.labels or passwords.secret_refusal(secret):
        return False
    if (working := await _first_to_work(scope, host, record, credentials, *spares.values())) is credentials:
        return False
    if (await _record_of(scope, host)).spec.rotation != record.spec.rotation:
        raise Conflict("the spare works because another attempt has gone on with a rotation", 409)
    await _promote(scope, credentials, working)
    what = f"The BMC refused the password in Secret {secret.name}. Temper put back the one that it had set."
    await scope.records.update(record, lambda latest: trail.add(latest.spec, Entry(time=now(), what=what)))
    return True


@dataclass
class _Step:
    """Takes a rotation one stage on. Any number of attempts may do so at once: all send the same password."""

    scope: Scope
    host: Host
    record: HostRecord
    rotation: Rotation
    credentials: Credentials

    async def take(self) -> None:
        try:
            await self._advance()
        except Superseded:
            raise
        except Blocked as error:
            may_pass = isinstance(error, Transient) and now() < self.rotation.since + PATIENCE
            if may_pass and self.rotation.stage != "Asked":
                raise
            await self._fail(str(error.problem))

    async def _advance(self) -> None:
        scope, credentials, stage = self.scope, self.credentials, self.rotation.stage
        secret, spares = credentials.secret, credentials.spares()
        new = spares.pop(NEW, None)
        if stage == "Asked":
            return await self._save()
        if stage == "Proven":
            if new:
                await _promote(scope, credentials, new)
            elif not await self._may_have_it(credentials, *spares.values()):
                lost = f"The BMC has a new password, and someone has taken it out of Secret {secret.name}."
                return await self._fail(f"{lost} Set a password on the BMC by other means, and put that there.")
            done = f"The BMC has a new password, which is in Secret {secret.name}."
            return await self._write(lambda facts: passwords.end(facts, done, now(), succeeded=True))
        if new is None:
            return await self._fail(self.rotation.message or f"Someone has taken {NEW} out of Secret {secret.name}.")

        if self.rotation.sendings > (1 if stage == "TurnedDown" else 0):
            await asyncio.sleep(SETTLE_SECONDS)  # here, since the attempt that sent it may not be this one
            self.record = await _record_of(scope, self.host)  # another attempt may have had a login refused meanwhile
            if self.record.spec.rotation != self.rotation:
                return None
        # The old one first, unless the BMC has said otherwise: so however often this starts over, one login fails.
        old = (credentials, *spares.values())
        # If both are refused after that, the BMC may have changed over between the two logins.
        logins = (new, *old, new) if stage == "Accepted" else (*old, new)
        if (working := await _first_to_work(scope, self.host, self.record, *logins)) is new:
            return await self._reach("Proven")
        if working is not credentials:  # a manifest has been applied meanwhile, with a password that is older still
            return await _promote(scope, credentials, working)
        if stage == "Saved":
            return await self._send(new)
        if stage == "Accepted":
            return await self._fail("The BMC said that it took the new password, but only the old one works.")
        if self.rotation.sendings == 1:  # else an earlier sending may yet take effect
            await _change(scope, secret, {NEW: None})
            self.credentials = await read_credentials(scope.kube, self.host)
        return await self._fail(self.rotation.message)

    async def _save(self) -> None:
        scope, secret = self.scope, self.credentials.secret
        if await recover_password(scope, self.host, self.record, self.credentials):
            return None
        try:
            async with _new_visit(scope, self.host, self.record, self.credentials) as bmc:
                _require_same_server(self.host, self.record, bmc)
                least, most = await asyncio.to_thread(bmc.password_lengths)
        except PasswordRefused as refused:
            return await self._fail(str(refused))
        if (length := passwords.length_within(least, most)) is None:
            return await self._fail(f"The BMC wants from {least} to {most} characters. Correct its password policy.")
        scope.outdated_logins.add(self.credentials.login_version)
        # One that an earlier attempt has left may still be on its way to the BMC, so it is used again.
        if not passwords.fits(secret.value(NEW).decode(errors="replace"), length):
            await _change(scope, secret, {NEW: passwords.new_password(length, random.SystemRandom()).encode()})
        return await self._reach("Saved")

    async def _send(self, new: Credentials) -> None:
        scope, host = self.scope, self.host
        await asyncio.sleep(QUIET_SECONDS - max((now() - self.rotation.since).total_seconds(), 0))
        await self._reach("Saved", sendings=self.rotation.sendings + 1)
        latest = await scope.kube.get(Host, host.namespace, host.name)
        if latest is None or latest.paused or latest.deleting != host.deleting or latest.spec != host.spec:
            raise Superseded("The Host has changed.")
        if (await read_credentials(scope.kube, host)).version != self.credentials.version:
            return None
        for secret in new.access.secrets:
            scope.conceal(secret)
        try:
            async with _new_visit(scope, host, self.record, self.credentials) as bmc:
                _require_same_server(host, self.record, bmc)
                await asyncio.to_thread(bmc.set_password, new.access.password)
        except PasswordRefused as refused:
            return await self._reach("TurnedDown", message=str(refused))
        except Waiting as error:
            if error.problem.reason != Reason.LOGIN_REFUSED:
                raise
            return None  # the change has ended the session, or another attempt has made it
        return await self._reach("Accepted")

    async def _may_have_it(self, *logins: Credentials) -> bool:
        """The Secret looks the same whether an earlier attempt has moved the new password, or an edit removed it."""
        try:
            await _first_to_work(self.scope, self.host, self.record, *logins)
        except (Polling, Waiting) as error:
            return error.problem.reason != Reason.LOGIN_REFUSED
        return True

    async def _fail(self, cause: str) -> None:
        secret = self.credentials.secret
        if NEW in secret.data and self.rotation.sendings:
            cause += f" Secret {secret.name} keeps both passwords, and Temper uses the one that works."
        await self._write(lambda facts: passwords.end(facts, cause, now(), succeeded=False))

    async def _reach(self, stage: Stage, **details: object) -> None:
        reached = self.rotation.model_copy(update={"stage": stage, **details})
        await self._write(lambda facts: setattr(facts, "rotation", reached))
        self.rotation = reached

    async def _write(self, change: Callable[[HostFacts], None]) -> None:
        def write(record: HostRecord) -> None:
            if record.spec.rotation != self.rotation:
                raise Conflict("another attempt has gone on with the rotation", 409)
            change(record.spec)

        self.record = await self.scope.records.update(self.record, write)


async def _obstacle(scope: Scope, host: Host, credentials: Credentials) -> str | None:
    secret = credentials.secret
    with from_cache():
        namespaces = {namespace for namespace, _ in await scope.kube.keys(Host.KIND)} | {host.namespace}
    hosts = [other for namespace in sorted(namespaces) for other in await scope.kube.recent(Host, namespace)]
    if why_not := passwords.secret_refusal(secret) or passwords.sharing_refusal(host, hosts):
        return why_not
    for other in (other for other in hosts if passwords.on_same_bmc(host, other)):
        theirs = await scope.kube.get(Secret, other.namespace, other.spec.bmc.credentials_secret.name)
        with contextlib.suppress(Waiting):  # it has no login to lose
            if theirs and login_in(theirs)[0] == credentials.access.username:
                return passwords.shared_account(host, other)
    if ROTATED not in secret.metadata.labels:
        return f"Secret {secret.name} has lost its label {ROTATED}. Run the command again."
    return None


async def _first_to_work(scope: Scope, host: Host, record: HostRecord, *logins: Credentials) -> Credentials:
    async def log_in(credentials: Credentials) -> Credentials:
        async with _new_visit(scope, host, record, credentials) as bmc:
            if credentials.is_spare:
                _require_same_server(host, record, bmc)
        return credentials

    for login in logins[:-1]:
        try:
            return await log_in(login)
        except Waiting as error:
            if error.problem.reason != Reason.LOGIN_REFUSED:
                raise
    return await log_in(logins[-1])


@contextlib.asynccontextmanager
async def _new_visit(scope: Scope, host: Host, record: HostRecord, login: Credentials) -> AsyncIterator[BmcDriver]:
    """With a session of its own, since one that is open already proves no password."""
    sessions = Sessions(scope.bmc_sessions.destinations)
    try:
        async with visit(replace(scope, bmc_sessions=sessions), host, record, login) as bmc:
            yield bmc
    finally:
        await asyncio.to_thread(sessions.close)


def _require_same_server(host: Host, record: HostRecord, bmc: BmcDriver) -> None:
    if (pinned := record.spec.hardware) and bmc.uuid != pinned.uuid:
        raise Polling.of(wrong_server(host, pinned, bmc.uuid))


async def _promote(scope: Scope, credentials: Credentials, working: Credentials) -> None:
    """The copy outlives a manifest that is applied again with the old password in it."""
    secret, password = credentials.secret, working.access.password
    of_new = {NEW: None, PREVIOUS: credentials.access.password} if password == secret.value(NEW) else {}
    await _change(scope, secret, {"password": password, COPY: password, **of_new})


async def _change(scope: Scope, secret: Secret, values: dict[str, bytes | None]) -> None:
    data = {key: base64.b64encode(value).decode() if value else None for key, value in values.items()}
    await scope.kube.patch(secret, {"data": data})


async def _record_of(scope: Scope, host: Host) -> HostRecord:
    record = await scope.records.get(HostRecord, host.namespace, host.name)
    if record is None or not own_facts(host, record.spec):
        raise Superseded("The Host has changed.")
    return record
