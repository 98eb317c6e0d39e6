"""A visit to a BMC, with the credentials from its Host's Secrets."""

import asyncio
import contextlib
import ssl
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from activities.runtime.definition import Scope
from temper.api.base import digest
from temper.api.fields import bad_address
from temper.api.host import Host
from temper.api.problems import Polling, Reason, Waiting
from temper.clients.freshness import MayBeStale, afresh, freshness
from temper.clients.secrets import get_secret, value_of
from temper.drivers.bmc import Access, BmcDriver, LoginRefused, bmc_for
from temper.rules.machines.classes import as_text
from temper.state.record import HostRecord, ShownCertificate


@dataclass(frozen=True)
class Credentials:
    access: Access
    # These two digest the Secrets' versions, since a digest of their values would let a password be guessed.
    login_version: str
    version: str


async def read_credentials(scope: Scope, host: Host) -> Credentials:
    bmc = host.spec.bmc
    if problem := bad_address("spec.bmc.address", bmc.address):
        raise Waiting.of(problem)
    login = await get_secret(scope.kube, host.namespace, bmc.credentials_secret)
    username, password = (value_of(login, key, _without_line_end) for key in ("username", "password"))
    ca = ca_version = None
    if bmc.ca_secret:
        secret = await get_secret(scope.kube, host.namespace, bmc.ca_secret)
        ca, ca_version = value_of(secret, bmc.ca_secret.key or "ca.crt", _certificates), secret.version
    return Credentials(
        Access(bmc.address, username, password, ca, not bmc.insecure_skip_verify, bmc.cd_boot_target),
        login_version=digest(urlsplit(bmc.address).netloc, login.version),
        version=digest(bmc, login.version, ca_version),
    )


def _without_line_end(saved: bytes) -> bytes:
    # `echo` and editors add a line end, which would cost a failed login.
    return as_text(saved).rstrip("\r\n").encode()


def _certificates(saved: bytes) -> bytes:
    pem = as_text(saved).encode()
    # Through a file, since `cadata` takes only ASCII, and bundles have comments in any language.
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(pem)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        with contextlib.suppress(ssl.SSLError):
            tls.load_verify_locations(file.name)
            if tls.cert_store_stats()["x509"]:  # a file with only a revocation list loads too
                return pem
    raise ValueError("holds no certificate in PEM form")


def distrust(record: HostRecord) -> None:
    """No machine claims or commands the server until its BMC's address and login have been checked again."""
    record.spec.access = None


@contextlib.asynccontextmanager
async def visit(scope: Scope, host: Host, record: HostRecord, credentials: Credentials) -> AsyncIterator[BmcDriver]:
    refused = Waiting(
        Reason.LOGIN_REFUSED,
        f"The BMC at {host.spec.bmc.address} refused the login in Secret {host.spec.bmc.credentials_secret.name}.",
        "Correct the Secret. Temper does not try again until it changes, lest the account be locked.",
    )
    if record.spec.refused_login == credentials.login_version:
        raise refused

    def remember_refusal(record: HostRecord) -> None:
        record.spec.refused_login, record.spec.access = credentials.login_version, None

    access = credentials.access
    for secret in (access.username, access.password, access.username + b":" + access.password):
        scope.conceal(secret)
    bmc = bmc_for(access, scope.redact, scope.bmc_sessions)
    try:
        await _connect(scope, bmc, record, access.address)
        yield bmc
    except LoginRefused:
        was_cached = freshness().cached
        with afresh():  # or a lost race would start the step over, and try the login twice
            if was_cached and (await read_credentials(scope, host)).login_version != credentials.login_version:
                raise MayBeStale from None  # the refusal of an old login must not hide that of the present one
            await scope.records.update(record, remember_refusal)
        raise refused from None
    finally:
        bmc.close()


async def _connect(scope: Scope, bmc: BmcDriver, record: HostRecord, address: str) -> None:
    try:
        await asyncio.to_thread(bmc.connect)
    except Polling as error:
        reason = error.problem.reason
        pem = await asyncio.to_thread(bmc.certificate) if reason == Reason.BMC_UNTRUSTED else None

        def note(record: HostRecord) -> None:
            distrust(record)  # so that only the Host's workflow reports and retries
            record.spec.untrusted = ShownCertificate(address=address, pem=pem) if pem else None

        if reason in (Reason.BMC_UNREACHABLE, Reason.ADDRESS_DENIED, Reason.BMC_UNTRUSTED):
            with afresh():
                await scope.records.update(record, note)
        raise
