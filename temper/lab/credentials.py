"""The lab's certificates, keys and kubeconfigs, made afresh for each lab."""

import base64
import ipaddress
import secrets
from datetime import timedelta

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from temper.api.base import now
from temper.lab.folder import LAB_FROM_GUEST, LOOPBACK, Folder

PROCESSES = ("worker", "watcher", "gateway")
PEM = serialization.Encoding.PEM


def create(folder: Folder) -> None:
    ca_key, server_key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    addresses = [x509.IPAddress(ipaddress.ip_address(address)) for address in (LOOPBACK, LAB_FROM_GUEST)]
    names = x509.SubjectAlternativeName([*addresses, x509.DNSName("localhost")])
    folder.write_private(
        "pki/ca.crt", _certificate("Temper lab CA", ca_key, ca_key, x509.BasicConstraints(True, 0), signs_certificates)
    )
    folder.write_private("pki/server.crt", _certificate("Temper lab", server_key, ca_key, names))
    folder.write_private("pki/ca.key", _private(ca_key))
    folder.write_private("pki/server.key", _private(server_key))
    folder.write_private("pki/service-accounts.key", _private(ec.generate_private_key(ec.SECP256R1())))
    folder.write_private("pki/signing.key", secrets.token_hex(32))

    # Fixed tokens that bear the service accounts' names: the shipped RBAC rules apply, and outlive a wipe of etcd.
    users = {"kubeconfig": "admin,admin,system:masters"} | {
        f"pki/{name}.kubeconfig": f"system:serviceaccount:temper-system:temper-{name},{name}" for name in PROCESSES
    }
    tokens = {file: secrets.token_hex(24) for file in users}
    folder.write_private("pki/tokens.csv", "".join(f"{tokens[file]},{user}\n" for file, user in users.items()))
    for file, token in tokens.items():
        folder.write_private(file, _kubeconfig(folder, token))


def _certificate(
    name: str, key: ec.EllipticCurvePrivateKey, ca_key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
) -> bytes:
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=Temper lab CA"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now() - timedelta(days=1),
        not_valid_after=now() + timedelta(days=365),
    )
    identifiers = (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
    )
    for extension in (*extensions, *identifiers):
        builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    return builder.sign(ca_key, hashes.SHA256()).public_bytes(PEM)


def _private(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())


def _kubeconfig(folder: Folder, token: str) -> str:
    cluster = {
        "server": f"https://{folder.address('kubernetes')}",
        "certificate-authority-data": base64.b64encode((folder / "pki/ca.crt").read_bytes()).decode(),
    }
    return yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "temper-lab", "cluster": cluster}],
            "users": [{"name": "temper-lab", "user": {"token": token}}],
            "contexts": [{"name": "temper-lab", "context": {"cluster": "temper-lab", "user": "temper-lab"}}],
            "current-context": "temper-lab",
        }
    )
