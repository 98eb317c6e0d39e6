"""A BMC's login and CA, from its Host's Secrets."""

import contextlib
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from requests.exceptions import SSLError

from temper.api.base import digest
from temper.api.core import Secret
from temper.api.fields import bad_address
from temper.api.host import Host
from temper.api.problems import Reason, Waiting
from temper.clients import plain_http
from temper.clients.kubernetes import Kube
from temper.clients.secrets import get_secret, value_of
from temper.drivers.bmc.protocol import Access
from temper.drivers.bmc.redfish.trust import trusting
from temper.rules.hosts.passwords import COPY, NEW
from temper.rules.machines.classes import as_text


@dataclass(frozen=True)
class Credentials:
    access: Access
    # These two digest the Secrets' versions, since a digest of their values would let a password be guessed.
    login_version: str
    version: str
    secret: Secret = field(repr=False)
    spare_version: str | None = None
    """Set if this password is one that Temper has made."""
    is_spare: bool = False

    def spares(self) -> dict[str, "Credentials"]:
        """By key, with each other password that the BMC may have: the last that Temper has set, and a new one."""
        versions = {COPY: _copy_version(self.access.address, self.secret), NEW: self.login_version}
        return {
            key: replace(self, access=replace(self.access, password=password), spare_version=version, is_spare=True)
            for key, version in versions.items()
            if (password := self.secret.value(key)) not in (b"", self.access.password)
        }


async def read_credentials(kube: Kube, host: Host) -> Credentials:
    bmc, boot = host.spec.bmc, host.spec.boot
    if problem := bad_address("spec.bmc.address", bmc.address):
        raise Waiting.of(problem)
    login = await get_secret(kube, host.namespace, bmc.credentials_secret)
    plain_http.check_secret(login, bmc.address)
    username, password = login_in(login)
    ca = ca_version = None
    if bmc.ca_secret and not bmc.is_ipmi:
        secret = await get_secret(kube, host.namespace, bmc.ca_secret)
        ca, ca_version = value_of(secret, bmc.ca_secret.key or "ca.crt", ca_bundle), secret.version
    verify = not bmc.insecure_skip_verify
    return Credentials(
        Access(bmc.address, username, password, ca, verify, bmc.cd_boot_target, boot.mode, bmc.ssh_host_key),
        # An account may be open to one protocol and closed to the other.
        login_version=digest(bmc.address if bmc.is_ipmi else urlsplit(bmc.address).netloc, login.version),
        version=digest(bmc, login.version, ca_version, *boot.model_dump(exclude_defaults=True).items()),
        secret=login,
        spare_version=_copy_version(bmc.address, login) if login.value(COPY) == password else None,
    )


def _copy_version(address: str, secret: Secret) -> str:
    """No edit changes it, so that a person who corrects the password does not have the copy tried each time."""
    return digest(address, secret.metadata.uid)


def login_in(secret: Secret) -> tuple[bytes, bytes]:
    return value_of(secret, "username", _without_line_end), value_of(secret, "password", _without_line_end)


def _without_line_end(saved: bytes) -> bytes:
    # `echo` and editors add a line end, which would cost a failed login.
    return as_text(saved).rstrip("\r\n").encode()


def ca_bundle(saved: bytes) -> bytes:
    pem = as_text(saved).encode()
    with contextlib.suppress(SSLError):
        if trusting(pem).cert_store_stats()["x509"]:  # a file with only a revocation list loads too
            return pem
    raise ValueError("holds no certificate in PEM form")


def refused_login(host: Host) -> Waiting:
    return Waiting(
        Reason.LOGIN_REFUSED,
        f"The BMC at {host.spec.bmc.address} refused the login in Secret {host.spec.bmc.credentials_secret.name}.",
        "Correct the Secret. Temper does not try again until it changes, lest the account be locked.",
    )
