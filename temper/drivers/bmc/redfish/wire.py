"""HTTP to one BMC: one request at a time, never resent, to no other host, and bounded in time and size."""

import contextlib
import functools
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from urllib.parse import urljoin, urlsplit

import requests
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256

from temper.api.base import Json
from temper.drivers.bmc import metrics
from temper.drivers.bmc.protocol import Access
from temper.drivers.bmc.redfish import trust
from temper.drivers.bmc.redfish.errors import NO_ANSWER, Misbehaved, Unsupported, distrust_in
from temper.drivers.bmc.redfish.guard import GuardedAdapter, certificate_at
from temper.rules.network.destinations import Destinations

CONNECT_SECONDS = 5
ANSWER_SECONDS = 30
LOCK_SECONDS = 90
MAX_ANSWER_MIB = 4
MAX_CERTIFICATE_BYTES = 16_384
MAX_REDIRECTS = 3
# Some BMCs choke on connections that stay open, and some weaken their ETags when they may compress.
HEADERS = {
    "User-Agent": requests.utils.default_user_agent(),
    "Accept": "application/json",
    "Accept-Encoding": "identity",
    "Connection": "close",
    "OData-Version": "4.0",
}

urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)  # a Host has chosen insecureSkipVerify


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname
    usual_port = parts.port in (None, 443 if parts.scheme == "https" else 80)
    return f"{parts.scheme}://{host}" + ("" if usual_port else f":{parts.port}")


class Wire:
    def __init__(self, origin: str, destinations: Destinations) -> None:
        self.origin = origin
        self._destinations = destinations
        self._proxies: dict[str, str] | None = None
        self._lock = threading.Lock()
        self._is_pinned = False
        """Whether the last "CA" that worked was the BMC's own certificate."""

    @contextlib.contextmanager
    def exclusively(self) -> Iterator[None]:
        """The thread holds this lock, not its activity, since a thread outlives an activity that is cancelled."""
        if not self._lock.acquire(timeout=LOCK_SECONDS):
            raise TimeoutError("it has yet to answer an earlier request")
        try:
            yield
        finally:
            self._lock.release()

    def send(
        self, access: Access, method: str, link: str, headers: Mapping[str, str], body: Json | None = None
    ) -> requests.Response:
        """Call it only inside `exclusively`."""
        url = self.origin
        for _ in range(MAX_REDIRECTS + 1):
            url = self._own(urljoin(url, link))
            with metrics.request() as request:
                response = self._send_trusting(access, method, url, headers, body)
                request.outcome = _outcome_of(response.status_code)
            # Only 307 and 308 say that a command was not carried out.
            if not response.is_redirect or (method != "GET" and response.status_code not in (307, 308)):
                return response
            link = response.headers["Location"]
        raise Misbehaved("it redirects without end")

    def certificate(self) -> str | None:
        with self.exclusively(), contextlib.suppress(OSError, *NO_ANSWER):
            shown = certificate_at(self.origin, self._destinations, CONNECT_SECONDS)
            return ssl.DER_cert_to_PEM_cert(shown) if shown and len(shown) <= MAX_CERTIFICATE_BYTES else None
        return None

    def _send_trusting(
        self, access: Access, method: str, url: str, headers: Mapping[str, str], body: Json | None
    ) -> requests.Response:
        """A factory certificate names no address and may have expired. It counts if it is the very one given as CA.

        A certificate is refused before anything is sent, so to try again repeats no request.
        """
        own, refusals = _fingerprint(access.ca) if access.ca else None, {}
        for fingerprint in dict.fromkeys([own, None] if self._is_pinned else [None, own]):
            try:
                response = self._exchange(access, method, url, headers, body, fingerprint)
            except requests.exceptions.SSLError as error:
                if not (distrust_in(error) or "Fingerprints did not match" in str(error)):  # urllib3 has no type for it
                    raise
                refusals[fingerprint] = error
            else:
                self._is_pinned = fingerprint is not None
                return response
        raise refusals[None]

    def _exchange(
        self, access: Access, method: str, url: str, headers: Mapping[str, str], body: Json | None, pin: str | None
    ) -> requests.Response:
        """With no `requests.Session`, which would take a login from ~/.netrc and read a redirect's body of any size."""
        deadline = time.monotonic() + CONNECT_SECONDS + ANSWER_SECONDS
        if self._proxies is None:
            self._proxies = requests.utils.get_environ_proxies(self.origin)
        request = requests.Request(method, url, {**HEADERS, **headers}, json=body).prepare()
        tls, timeouts = trust.unchecked() if pin else _context_for(access), (CONNECT_SECONDS, ANSWER_SECONDS)
        with (
            contextlib.closing(GuardedAdapter(self._destinations, tls, pin)) as http,
            http.send(request, stream=True, timeout=timeouts, proxies=self._proxies) as response,
        ):
            content = bytearray()
            while piece := response.raw.read1(2**16, decode_content=True):
                content += piece
                if len(content) > MAX_ANSWER_MIB * 2**20:
                    raise Misbehaved(f"its answer is longer than {MAX_ANSWER_MIB} MiB")
                if time.monotonic() > deadline:
                    raise TimeoutError("its answer does not end")
            response._content = bytes(content)
            return response

    def _own(self, url: str) -> str:
        if origin_of(url) != self.origin:
            raise Unsupported(
                f"it links to another host, {origin_of(url)}",
                "If that is this BMC under another name, use that name in spec.bmc.address.",
            )
        # Put together anew, since two parsers may find different hosts in one URL.
        return self.origin + urlsplit(url)._replace(scheme="", netloc="", fragment="").geturl()


def _outcome_of(status: int) -> str:
    if status == 401:
        return "login_refused"
    return "ok" if status < 400 else "client_error" if status < 500 else "server_error"


@functools.lru_cache
def _fingerprint(ca: bytes) -> str | None:
    """Of a file with exactly one certificate."""
    with contextlib.suppress(ValueError, x509.InvalidVersion):
        (only,) = x509.load_pem_x509_certificates(ca)
        return only.fingerprint(SHA256()).hex()
    return None


def _context_for(access: Access) -> ssl.SSLContext:
    if access.ca:
        return trust.trusting(access.ca)
    return trust.trusting_public_cas() if access.verify else trust.unchecked()
