"""A visit to a BMC, with the credentials from its Host's Secrets."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from activities.runtime.definition import Scope
from temper.api.base import now
from temper.api.host import Host
from temper.api.problems import Polling, Reason
from temper.clients.freshness import MayBeStale, afresh, freshness, require_fresh
from temper.drivers.bmc import BmcDriver, LoginRefused, bmc_for
from temper.drivers.bmc.credentials import Credentials, read_credentials, refused_login
from temper.rules.hosts import flashes
from temper.rules.hosts.identity import sought_server
from temper.state.record import HostRecord, ShownCertificate


def distrust(record: HostRecord) -> None:
    """No machine claims or commands the server until its BMC's address and login have been checked again."""
    record.spec.access = None


@contextlib.asynccontextmanager
async def visit(scope: Scope, host: Host, record: HostRecord, credentials: Credentials) -> AsyncIterator[BmcDriver]:
    if credentials.login_version in scope.outdated_logins:
        require_fresh()
    refused = refused_login(host)
    if credentials.is_spare:
        if credentials.spare_version in record.spec.refused_spares:
            raise refused
    elif record.spec.refused_login == credentials.login_version:
        raise refused

    def remember_refusal(record: HostRecord) -> None:
        distrust(record)
        if credentials.spare_version and credentials.spare_version not in record.spec.refused_spares:
            record.spec.refused_spares.append(credentials.spare_version)
        if not credentials.is_spare and record.spec.refused_login != (version := credentials.login_version):
            record.spec.refused_login = version
            # A new password that was refused while this one still worked may have taken effect since.
            record.spec.refused_spares = [spare for spare in record.spec.refused_spares if spare != version]

    access = credentials.access
    for secret in access.secrets:
        scope.conceal(secret)
    bmc = bmc_for(access, scope.redact, scope.bmc_sessions, sought_server(record.spec))
    # With the Record's version, since any later write may be a person's request to try the login again.
    login = credentials.spare_version if credentials.is_spare else credentials.login_version
    refusal = f"{record.namespace}/{record.name}/{record.metadata.resource_version}/{login}"
    try:
        if refusal in scope.unrecorded_refusals:
            raise LoginRefused
        await _connect(scope, bmc, record, access.address)
        yield bmc
    except LoginRefused:
        scope.unrecorded_refusals.add(refusal)
        was_cached = freshness().cached
        with afresh():  # or a lost race would start the step over, and try the login twice
            if was_cached and (await read_credentials(scope.kube, host)).login_version != credentials.login_version:
                scope.outdated_logins.add(credentials.login_version)
                raise MayBeStale from None  # the refusal of an old login must not hide that of the present one
            await scope.records.update(record, remember_refusal)
        scope.unrecorded_refusals.discard(refusal)
        raise refused from None
    except Polling as error:
        if excuse := flashes.excuse(record.spec, error.problem, now()):
            raise Polling.of(excuse) from None
        raise
    finally:
        bmc.close()


async def _connect(scope: Scope, bmc: BmcDriver, record: HostRecord, address: str) -> None:
    try:
        await asyncio.to_thread(bmc.connect)
    except Polling as error:
        reason = (flashes.excuse(record.spec, error.problem, now()) or error.problem).reason
        pem = await asyncio.to_thread(bmc.certificate) if reason == Reason.BMC_UNTRUSTED else None

        def note(record: HostRecord) -> None:
            distrust(record)  # so that only the Host's workflow reports and retries
            record.spec.untrusted = ShownCertificate(address=address, pem=pem) if pem else None

        if reason in (Reason.BMC_UNREACHABLE, Reason.ADDRESS_DENIED, Reason.BMC_UNTRUSTED):
            with afresh():
                await scope.records.update(record, note)
        raise
