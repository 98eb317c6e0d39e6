"""The TLS contexts of requests to BMCs. They are shared, since one costs more to make than a request does."""

import functools
import os
import ssl
import tempfile
from pathlib import Path

import requests
from urllib3.util.ssl_ import ALPN_PROTOCOLS, create_urllib3_context

from temper.clients.tls import lenient


@functools.cache
def unchecked() -> ssl.SSLContext:
    return _context(ssl.CERT_NONE)


@functools.lru_cache(1024)
def trusting(ca: bytes) -> ssl.SSLContext:
    # Through a file, since `cadata` takes only ASCII, and bundles have comments in any language.
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(ca)
        return _loaded(Path(file.name))


def trusting_public_cas() -> ssl.SSLContext:
    """Those that requests would trust. A bundle that has changed is read again."""
    named = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    bundle = Path(named or requests.utils.DEFAULT_CA_BUNDLE_PATH)
    return _loaded_as_of(bundle, bundle.stat().st_mtime_ns)


@functools.lru_cache(1)
def _loaded_as_of(bundle: Path, _changed: int) -> ssl.SSLContext:
    return _loaded(bundle)


def _loaded(bundle: Path) -> ssl.SSLContext:
    tls = _context(ssl.CERT_REQUIRED)
    try:
        tls.load_verify_locations(*((None, bundle) if bundle.is_dir() else (bundle,)))
    except OSError as error:
        raise requests.exceptions.SSLError(error) from error
    return tls


def _context(mode: ssl.VerifyMode) -> ssl.SSLContext:
    tls = lenient(create_urllib3_context(cert_reqs=mode))
    # urllib3 would set these for each connection, and OpenSSL would free the list that another thread is copying.
    tls.set_alpn_protocols(ALPN_PROTOCOLS)
    tls.set_alpn_protocols = lambda _: None  # type: ignore[method-assign, assignment]
    return tls
