"""Makes requests connect only where the operator's lists let it."""

import contextlib
import socket
import ssl
from typing import Any
from urllib.parse import urlsplit

import requests
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.connectionpool import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.util.connection import allowed_gai_family, create_connection

from temper.rules.network.destinations import Denied, Destinations


class GuardedAdapter(requests.adapters.HTTPAdapter):
    """Its requests raise `Denied`."""

    def __init__(self, destinations: Destinations, tls: ssl.SSLContext, fingerprint: str | None = None) -> None:
        """`fingerprint`: the SHA-256 of the only certificate to accept."""
        super().__init__()
        self._destinations = destinations
        self._tls = tls
        self._fingerprint = fingerprint

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """The context alone says what is trusted. requests would load its own CAs into it, for each connection."""

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        own = {"proxy_ssl_context": self._tls} if proxy.lower().startswith("https:") else {}
        return super().proxy_manager_for(proxy, **options, **own)

    def get_connection_with_tls_context(
        self, request: requests.PreparedRequest, *arguments: Any, **options: Any
    ) -> HTTPConnectionPool:
        pool = super().get_connection_with_tls_context(request, *arguments, **options)
        if isinstance(pool, HTTPSConnectionPool):
            pool.assert_fingerprint, pool.cert_reqs = self._fingerprint, self._tls.verify_mode
            pool.conn_kw["ssl_context"] = self._tls
        if self.proxy_manager:  # an adapter serves one request, so this request goes through a proxy
            self._destinations.check_unresolved(urlsplit(request.url or "").hostname or "")
        else:
            pool.ConnectionCls = _Secure if pool.scheme == "https" else _Plain
            pool.conn_kw["destinations"] = self._destinations
        return pool


class _Plain(HTTPConnection):
    def __init__(self, *arguments: Any, destinations: Destinations, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._destinations = destinations

    def _new_conn(self) -> socket.socket:
        """Connects to the very address that it has checked, so no second look-up can differ."""
        host = self._dns_host.strip("[]")
        self._destinations.check_name(host)
        failures: list[Exception] = []
        for *_, target in socket.getaddrinfo(host, self.port, allowed_gai_family(), socket.SOCK_STREAM):
            try:
                self._destinations.check(host, address := str(target[0]))
                return create_connection((address, self.port), self.timeout, socket_options=self.socket_options)
            except (Denied, OSError) as error:
                failures.append(error)
        raise next((failure for failure in failures if isinstance(failure, Denied)), failures[-1])


class _Secure(_Plain, HTTPSConnection):
    pass


def certificate_at(url: str, destinations: Destinations, seconds: float) -> bytes | None:
    """In DER form. None behind a proxy, which this would bypass."""
    if requests.utils.select_proxy(url, requests.utils.get_environ_proxies(url)):
        return None
    parts, unchecked = urlsplit(url), {"cert_reqs": "CERT_NONE", "assert_hostname": False}
    connection = _Secure(parts.hostname, parts.port or 443, destinations=destinations, timeout=seconds, **unchecked)
    with contextlib.closing(connection):
        connection.connect()
        assert isinstance(connection.sock, ssl.SSLSocket)
        return connection.sock.getpeercert(binary_form=True)
