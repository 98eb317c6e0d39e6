"""The `ImageSource` for images and checksum files that are published over HTTP or HTTPS."""

import asyncio
import contextlib
import hashlib
import ssl
import string
import urllib.request
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Self
from urllib.parse import quote

import aiohttp
from yarl import URL

from temper.api.fields import Architecture
from temper.api.machine_class import Image
from temper.api.problems import Polling, Reason
from temper.clients.guarded_aiohttp import guarded_session
from temper.rules.images.checksums import digest_for
from temper.rules.images.pins import without_query
from temper.rules.network.destinations import USUAL, Denied, Destinations

MAX_SUMS_BYTES = 4 * 2**20
SUMS_SECONDS = 15
PROBE_SECONDS = 5
MAX_REDIRECTS = 10
CHUNK = 2**20
_REDIRECTS = (301, 302, 303, 307, 308)
_CORRECT_URL = "Correct the URL in spec.image, or publish the file where the gateway can reach it."
_CORRECT_LOGIN = (
    "Correct the URL in spec.image, or the login in its credentialsSecret, "
    "which goes only to the scheme, host and port of spec.image.url."
)


class Origin:
    """A `login` is an Authorization header for the image's own origin. No other is ever sent."""

    def __init__(self, ca_file: Path | None = None, destinations: Destinations = USUAL) -> None:
        """`ca_file` is trusted beside the system's CAs. Proxies come from the usual variables."""
        tls = ssl.create_default_context()
        if ca_file:
            tls.load_verify_locations(ca_file)
        # Not with trust_env, which would find the proxies, but send ~/.netrc too.
        self._session = guarded_session(
            destinations,
            tls,
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=60),
            headers={"Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),  # a cookie that one namespace's login earned is not another's
            read_bufsize=CHUNK,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def checksum_of(
        self, image: Image, login: str | None = None, architecture: Architecture | None = None
    ) -> str:
        if image.digest:
            return image.digest
        sums_url = image.checksum
        assert sums_url, "only an image in a registry goes without"
        try:
            return await self._look_up(image.url, sums_url, login if same_origin(image.url, sums_url) else None)
        except Polling as fault:
            # A mistyped image is missing from its checksum file too, so probe the image, and report that first.
            try:
                async with asyncio.timeout(PROBE_SECONDS), self._get(image.url, login):
                    pass
            except Polling as gone:
                both = f"{gone.problem.message} {fault.problem.message}"
                raise Polling(gone.problem.reason, both, gone.problem.remedy) from None
            except TimeoutError:
                pass
            raise

    async def _look_up(self, url: str, sums_url: str, login: str | None) -> str:
        try:
            async with asyncio.timeout(SUMS_SECONDS), self._get(sums_url, login, decode=True) as response:
                sums = await read_up_to(response, MAX_SUMS_BYTES)
            return digest_for(url, sums, sums_url)
        except TimeoutError:
            raise unreachable(sums_url, "no answer in time") from None
        except ValueError as error:
            message = f"The checksum file {without_query(sums_url)} {error}."
            raise Polling(Reason.CHECKSUM_UNKNOWN, message, "Correct spec.image.checksum, or that file.") from None

    async def download(
        self, url: str, checksum: str, login: str | None, target: Path, on_progress: Callable[[int, int], None]
    ) -> None:
        async with self._get(url, login) as response:  # not decoded: the checksum is of the file as published
            found = await save(response, target, checksum.partition(":")[0], on_progress)
        if found != checksum:
            message = f"The image {without_query(url)} has the checksum {found}, not {checksum}."
            raise Polling(Reason.CHECKSUM_MISMATCH, message, "Correct spec.image.checksum, or the image.")

    @contextlib.asynccontextmanager
    async def _get(self, url: str, login: str | None, *, decode: bool = False) -> AsyncIterator[aiohttp.ClientResponse]:
        async with self.request(url, login, name=url, decode=decode) as response:
            if response.status != 200:
                remedy = _CORRECT_LOGIN if response.status in (401, 403) else _CORRECT_URL
                raise unreachable(url, f"HTTP {response.status}", remedy)
            yield response

    @contextlib.asynccontextmanager
    async def request(
        self,
        url: str,
        login: str | None,
        *,
        name: str,
        accept: str = "*/*",
        decode: bool = False,
        tls_only: bool = False,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """The answer after any redirects, whatever its status. `name` is the URL that errors speak of."""
        # aiohttp's own errors quote the URL, which may be a signed one.
        try:
            async with await self._follow(url, login, name, accept, decode=decode, tls_only=tls_only) as response:
                yield response
        except Denied as denied:
            message = f"Cannot fetch {without_query(name)}. {denied.problem.message}"
            raise Polling(denied.problem.reason, message, denied.problem.remedy) from None
        except aiohttp.ClientConnectorCertificateError:
            raise unreachable(name, "its certificate is not trusted (see the gateway's --image-ca-file)") from None
        except aiohttp.ClientConnectorSSLError as error:
            raise unreachable(name, f"no TLS connection to {error.host}:{error.port}, which must serve HTTPS") from None
        except aiohttp.ClientConnectorError as error:
            raise unreachable(name, f"no connection to {error.host}:{error.port}") from None
        except aiohttp.ClientHttpProxyError as error:
            raise unreachable(name, f"the gateway's proxy answers HTTP {error.status}") from None
        except aiohttp.ClientPayloadError:
            raise unreachable(name, "the download was cut short") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise unreachable(name, type(error).__name__) from None

    async def _follow(
        self, url: str, login: str | None, name: str, accept: str, *, decode: bool, tls_only: bool
    ) -> aiohttp.ClientResponse:
        """Each redirect by hand, since each may need another proxy, or none."""
        cookies = aiohttp.CookieJar()
        try:
            hop = URL(url, encoded=True)
            for _ in range(MAX_REDIRECTS + 1):
                response = await self._session.get(
                    hop,
                    headers={"Accept": accept} | ({"Authorization": login} if login else {}),
                    cookies=cookies.filter_cookies(hop),
                    proxy=_proxy_for(hop),
                    allow_redirects=False,
                    auto_decompress=decode,
                )
                if response.status not in _REDIRECTS or "Location" not in response.headers:
                    return response
                response.release()
                cookies.update_cookies(response.cookies, hop)
                # Only what no request can carry, such as a space, is quoted. The rest may be signed byte for byte.
                location = quote(response.headers["Location"], string.punctuation, errors="surrogateescape")
                hop = hop.join(URL(location, encoded=True))
                if hop.scheme not in ("http", "https"):
                    raise unreachable(name, "it redirects to a URL that is not http:// or https://")
                if tls_only and hop.scheme != "https":
                    raise unreachable(name, "it redirects from https:// to http://")
                if hop.user or not same_origin(url, str(hop)):
                    login = None  # for good, or another server could choose what is asked for with it
        except aiohttp.ClientConnectorError:  # a certificate's error is a ValueError too
            raise
        except ValueError:
            raise unreachable(name, "it is, or redirects to, a malformed URL") from None
        raise unreachable(name, f"it redirects more than {MAX_REDIRECTS} times")


async def save(
    response: aiohttp.ClientResponse, target: Path, algorithm: str, on_progress: Callable[[int, int], None]
) -> str:
    """Returns the checksum of what it has saved."""
    hasher = hashlib.new(algorithm)
    # What arrives at once is often 16 KiB, which would cost more to hand to a thread than to keep.
    gathered, filled = memoryview(bytearray(CHUNK)), 0
    with target.open("wb") as file:

        def keep(chunk: memoryview) -> None:
            hasher.update(chunk)
            file.write(chunk)

        received = 0
        while piece := await response.content.read(CHUNK - filled):
            received += len(piece)
            on_progress(received, max(received, response.content_length or 0))
            gathered[filled : filled + len(piece)] = piece
            if not (filled := received % CHUNK):
                await asyncio.to_thread(keep, gathered)
        await asyncio.to_thread(keep, gathered[:filled])
    return f"{algorithm}:{hasher.hexdigest()}"


async def read_up_to(response: aiohttp.ClientResponse, limit: int) -> bytes:
    content = bytearray()
    async for chunk in response.content.iter_any():
        content += chunk
        if len(content) > limit:
            raise ValueError(f"is larger than {limit // 2**20} MiB")
    return bytes(content)


def same_origin(one: str, other: str) -> bool:
    try:
        urls = [URL(one, encoded=True), URL(other, encoded=True)]
        return len({(url.scheme, (url.raw_host or "").lower(), url.port) for url in urls}) == 1
    except ValueError:
        return False


def _proxy_for(url: URL) -> str | None:
    return None if urllib.request.proxy_bypass(url.raw_host or "") else urllib.request.getproxies().get(url.scheme)


def unreachable(url: str, cause: str, remedy: str = _CORRECT_URL) -> Polling:
    return Polling(Reason.IMAGE_UNREACHABLE, f"Cannot fetch {without_query(url)}: {cause}.", remedy)
