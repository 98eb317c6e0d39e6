"""HTTP to one BMC: one request at a time, never resent, to no other host, and bounded in time and size."""

import contextlib
import functools
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from urllib.parse import urljoin, urlsplit

import requests
import urllib3

from temper.api.base import Json
from temper.drivers.bmc.protocol import Access
from temper.drivers.bmc.redfish import metrics
from temper.drivers.bmc.redfish.errors import Misbehaved, Unsupported
from temper.drivers.bmc.redfish.guard import GuardedAdapter
from temper.rules.network.destinations import Destinations

CONNECT_SECONDS = 5
ANSWER_SECONDS = 30
LOCK_SECONDS = 90
MAX_ANSWER_MIB = 4
MAX_REDIRECTS = 3
# Some BMCs choke on connections that stay open, and some weaken their ETags when they may compress.
HEADERS = {"Accept": "application/json", "Accept-Encoding": "identity", "Connection": "close", "OData-Version": "4.0"}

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
        self._lock = threading.Lock()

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
            response = metrics.counted(
                functools.partial(_exchange, access, self._destinations, method, url, headers, body)
            )
            # Only 307 and 308 say that a command was not carried out.
            if not response.is_redirect or (method != "GET" and response.status_code not in (307, 308)):
                return response
            link = response.headers["Location"]
        raise Misbehaved("it redirects without end")

    def _own(self, url: str) -> str:
        if origin_of(url) != self.origin:
            raise Unsupported(
                f"it links to another host, {origin_of(url)}",
                "If that is this BMC under another name, use that name in spec.bmc.address.",
            )
        # Put together anew, since two parsers may find different hosts in one URL.
        return self.origin + urlsplit(url)._replace(scheme="", netloc="", fragment="").geturl()


class _Http(requests.Session):
    def __init__(self, destinations: Destinations) -> None:
        super().__init__()
        for scheme in ("http://", "https://"):
            self.mount(scheme, GuardedAdapter(destinations))

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Even when told not to follow a redirect, requests would read its body, of any size."""


def _exchange(
    access: Access, destinations: Destinations, method: str, url: str, headers: Mapping[str, str], body: Json | None
) -> requests.Response:
    deadline = time.monotonic() + CONNECT_SECONDS + ANSWER_SECONDS
    with (
        _trust(access) as verify,
        _Http(destinations) as http,
        http.request(
            method,
            url,
            json=body,
            headers={**HEADERS, **headers},
            auth=lambda request: request,  # or a ~/.netrc would replace the login
            verify=verify,
            timeout=(CONNECT_SECONDS, ANSWER_SECONDS),
            allow_redirects=False,
            stream=True,
        ) as response,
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


@contextlib.contextmanager
def _trust(access: Access) -> Iterator[bool | str]:
    if not access.ca:
        yield access.verify
        return
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(access.ca)
        yield file.name
