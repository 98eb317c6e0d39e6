"""Connects with a kubeconfig from a user's Secret, which must not run programs or read this process's files."""

import base64
import itertools
import ssl
import tempfile
import urllib.request
from typing import Any
from urllib.parse import urlsplit

import yaml
from kubernetes.aio.client.configuration import Configuration
from pydantic import TypeAdapter

from temper.api.fields import Url, has_sound_host
from temper.clients.kubernetes import EXPOSED_TOKEN, Kube
from temper.clients.plain_http import LOOPBACK, is_exposed
from temper.rules.machines.classes import as_text
from temper.rules.network.destinations import USUAL, Destinations

MAX_EVENTS = 5000
"""The most YAML parser events in a kubeconfig: about a hundred clusters with their users and contexts."""
MAX_ALIASES = 8
_NO_KUBECONFIG = "is not a kubeconfig with a current context"
_OUTSIDE_REFERENCES = (
    "exec",
    "auth-provider",
    "tokenFile",
    "client-certificate",
    "client-key",
    "certificate-authority",
)


def connect_with(kubeconfig: bytes, destinations: Destinations = USUAL) -> Kube:
    """Sends nothing yet. A ValueError completes "The kubeconfig ...", and never quotes it."""
    _check_size(text := as_text(kubeconfig))
    try:
        document = yaml.load(text, yaml.CSafeLoader)
        context = _entry(document, "context", document.get("current-context"))
        settings = _entry(document, "cluster", context["cluster"]) | _entry(document, "user", context["user"])
        server, token = settings["server"].rstrip("/"), settings.get("token", "").strip()
        server_name = (settings.get("tls-server-name") or "").strip()
        ca, certificate, key = (
            base64.b64decode(settings.get(field, ""))
            for field in ("certificate-authority-data", "client-certificate-data", "client-key-data")
        )
    except (yaml.YAMLError, LookupError, TypeError, AttributeError, RecursionError, ValueError):
        raise ValueError(_NO_KUBECONFIG) from None
    if field := next((field for field in _OUTSIDE_REFERENCES if settings.get(field)), None):
        raise ValueError(f"uses `{field}`, but may hold only a token or embedded certificates")
    if b"ENCRYPTED" in certificate + key:  # OpenSSL would ask for the password on the process's terminal
        raise ValueError("holds an encrypted key")

    configuration = Configuration(host=server, proxy=_proxy_for(server))
    configuration.verify_ssl = settings.get("insecure-skip-tls-verify") is not True
    configuration.tls_server_name = server_name or None
    if token and is_exposed(server):
        raise ValueError(EXPOSED_TOKEN)
    if token:
        configuration.api_key["BearerToken"] = f"Bearer {token}"
    with tempfile.NamedTemporaryFile() as identity:  # ssl loads a client's key only from a file
        if certificate:
            identity.write(certificate + b"\n" + key)
            identity.flush()
            configuration.cert_file = identity.name
        try:
            configuration.ca_cert_data = as_text(ca) or None
            kube = Kube(configuration)
        except (ssl.SSLError, TypeError, ValueError):
            raise ValueError("holds a certificate or key that cannot be read") from None
    kube.confine(destinations)
    return kube


def _check_size(text: str) -> None:
    """Each alias can double the work of loading, and meanwhile this process serves no other namespace."""
    try:
        events = list(itertools.islice(yaml.parse(text, yaml.CSafeLoader), MAX_EVENTS + 1))
    except yaml.YAMLError:
        raise ValueError(_NO_KUBECONFIG) from None
    if len(events) > MAX_EVENTS or sum(isinstance(event, yaml.AliasEvent) for event in events) > MAX_ALIASES:
        raise ValueError("has too many entries or aliases; give only one context, with its cluster and user")


def _proxy_for(server: str) -> str | None:
    """The proxy from this process's environment, never the kubeconfig's. Like kubectl, it uses none for loopback."""
    try:
        TypeAdapter(Url).validate_python(server)
    except ValueError:
        raise ValueError("has a server that is not an http:// or https:// URL") from None
    if not has_sound_host(server):
        raise ValueError("has a server with a bad address, whose host is neither a host name nor an IP address")
    url = urlsplit(server)
    if url.hostname in LOOPBACK or urllib.request.proxy_bypass(url.netloc):
        return None
    return urllib.request.getproxies().get(url.scheme)


def _entry(document: dict[str, Any], kind: str, name: str | None) -> dict[str, Any]:
    entries = document[f"{kind}s"]
    found = entries if not name and len(entries) == 1 else [entry for entry in entries if entry["name"] == name]
    return dict(found[0][kind])
