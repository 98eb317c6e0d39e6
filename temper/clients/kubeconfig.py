"""Connects with a kubeconfig from a user's Secret, which must not run programs or read this process's files."""

import base64
import binascii
import ssl
import tempfile
from typing import Any

import yaml
from kubernetes.aio.client.configuration import Configuration

from temper.clients.kubernetes import Kube
from temper.rules.classes import as_text

_OUTSIDE_REFERENCES = (
    "exec",
    "auth-provider",
    "tokenFile",
    "client-certificate",
    "client-key",
    "certificate-authority",
)


def connect_with(kubeconfig: bytes) -> Kube:
    """Sends nothing yet. A ValueError completes "The kubeconfig ...", and never quotes it."""
    try:
        document = yaml.safe_load(as_text(kubeconfig))
        context = _entry(document, "context", document.get("current-context"))
        settings = _entry(document, "cluster", context["cluster"]) | _entry(document, "user", context["user"])
        server, token = settings["server"].rstrip("/"), settings.get("token", "").strip()
        ca, certificate, key = (
            base64.b64decode(settings.get(field, ""))
            for field in ("certificate-authority-data", "client-certificate-data", "client-key-data")
        )
    except (yaml.YAMLError, LookupError, TypeError, AttributeError, RecursionError, binascii.Error):
        raise ValueError("is not a kubeconfig with a current context") from None
    if field := next((field for field in _OUTSIDE_REFERENCES if settings.get(field)), None):
        raise ValueError(f"uses `{field}`, but may hold only a token or embedded certificates")

    configuration = Configuration(host=server)
    configuration.ca_cert_data = ca.decode(errors="replace") or None
    configuration.verify_ssl = settings.get("insecure-skip-tls-verify") is not True
    configuration.tls_server_name = settings.get("tls-server-name")
    if token:
        configuration.api_key["BearerToken"] = f"Bearer {token}"
    with tempfile.NamedTemporaryFile() as identity:  # ssl loads a client's key only from a file
        if certificate:
            identity.write(certificate + b"\n" + key)
            identity.flush()
            configuration.cert_file = identity.name
        try:
            return Kube(configuration)
        except (ssl.SSLError, TypeError):
            raise ValueError("holds a certificate or key that cannot be read") from None


def _entry(document: dict[str, Any], kind: str, name: str | None) -> dict[str, Any]:
    entries = document[f"{kind}s"]
    found = entries if not name and len(entries) == 1 else [entry for entry in entries if entry["name"] == name]
    return dict(found[0][kind])
