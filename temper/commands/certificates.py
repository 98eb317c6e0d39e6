"""Pins the certificates that BMCs show, for those that no CA vouches for."""

import base64
import hashlib
import ssl
from dataclasses import dataclass
from datetime import datetime

from cryptography import x509

from temper.api.base import Metadata
from temper.api.core import Secret
from temper.api.fields import checked_name
from temper.api.host import Host
from temper.api.problems import Reason, UserError
from temper.clients.kubernetes import Conflict, Kube
from temper.clients.names import no_such
from temper.clients.records import RACES, Records
from temper.commands.adoption import selected_hosts
from temper.rules.hosts.identity import own_facts
from temper.state.record import HostRecord

KEY = "ca.crt"


@dataclass(frozen=True)
class Untrusted:
    host: Host
    pem: str
    subject: str
    expires: datetime
    fingerprint: str
    """SHA-256, as browsers and `openssl x509 -fingerprint` show it."""


async def find(
    kube: Kube, namespace: str, name: str | None, selector: str | None
) -> tuple[list[Untrusted], dict[str, str]]:
    """The certificates that the sites' workers have refused; and for each other Host, why it has none to pin."""
    found, passed_over = [], {}
    for host_name in await selected_hosts(kube, checked_name(namespace), name, selector):
        if (host := await kube.get(Host, namespace, host_name)) is None:
            raise await no_such(kube, Host.KIND, namespace, host_name)
        record = await Records(kube).get(HostRecord, namespace, host_name)
        facts = own_facts(host, record.spec if record else None)
        shown = facts.untrusted if facts else None
        if host.spec.bmc.is_ipmi:
            passed_over[host_name] = "IPMI has no certificate."
        elif host.spec.bmc.insecure_skip_verify:
            passed_over[host_name] = "It has insecureSkipVerify. Remove that, and run this again."
        elif facts and facts.access:
            passed_over[host_name] = "Its BMC is trusted."
        elif shown is None or shown.address != host.spec.bmc.address or not _is_refused_for_it(host):
            passed_over[host_name] = "It does not wait for a certificate. `temper why` says what it waits for."
        else:
            try:
                found.append(_described(host, shown.pem))
            except (ValueError, x509.InvalidVersion) as error:
                passed_over[host_name] = f"Its BMC's certificate cannot be read: {error}."
    return found, passed_over


def _is_refused_for_it(host: Host) -> bool:
    """The Record may keep a certificate that the BMC has long stopped showing, if another fault has come since."""
    wait = host.status.waiting if host.status else None
    return wait is not None and wait.reason == Reason.BMC_UNTRUSTED


def _described(host: Host, pem: str) -> Untrusted:
    certificate = x509.load_pem_x509_certificate(pem.encode())
    subject = certificate.subject.rfc4514_string()
    return Untrusted(host, pem, subject, certificate.not_valid_after_utc, fingerprint_of(pem))


def fingerprint_of(pem: str) -> str:
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(pem)).digest().hex(":").upper()


def secret_for(pem: str, namespace: str) -> Secret:
    """It is named for its content, so no other that a Host or a person relies on is ever overwritten."""
    name = f"bmc-certificate-{fingerprint_of(pem).replace(':', '')[:16].lower()}"
    return Secret(
        metadata=Metadata(name=name, namespace=namespace), data={KEY: base64.b64encode(pem.encode()).decode()}
    )


async def pin(kube: Kube, untrusted: Untrusted) -> None:
    host = untrusted.host
    name = (wanted := secret_for(untrusted.pem, host.namespace)).name
    if (secret := await kube.get(Secret, host.namespace, name)) is None:
        await kube.create(wanted)
    elif secret.data != wanted.data:
        raise UserError(f"The Secret {name} exists, and holds something else. Delete it, and run this again.")
    for _ in range(RACES):
        latest = await kube.get(Host, host.namespace, host.name)
        if latest is None or latest.spec.bmc != host.spec.bmc:
            break
        try:
            return await kube.patch(latest, {"spec": {"bmc": {"caSecret": {"name": name, "key": None}}}})
        except Conflict:
            continue
    raise UserError(f"Host {host.name} changed meanwhile. Look at it, and run the command again.")
