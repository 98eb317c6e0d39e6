"""One repository of an OCI registry, and the login to it.

oras-py reads the reference and the challenge, and makes the URLs. Its `Registry` class is not used: that reads Docker's
configuration, runs credential helpers, sleeps for minutes between retries, and answers the challenge of any host that
a redirect leads to. Every request goes through `Origin`, which has the guard, the CAs and the proxies.
"""

import asyncio
import contextlib
import json
import re
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
from oras import defaults
from oras.auth.utils import parse_auth_header
from oras.container import Container
from yarl import URL

from temper.api.fields import OCI
from temper.api.problems import Polling
from workers.gateway.sources.http import SUMS_SECONDS, Origin, read_up_to, same_origin, unreachable

MAX_DOCUMENT_BYTES = 4 * 2**20
_TOKEN = re.compile(r"[!-~]+")
_ADD_LOGIN = "Check the name in spec.image.url. For a private image, give spec.image.credentialsSecret."
_CORRECT_LOGIN = "Check the name in spec.image.url, and that the login in its credentialsSecret may pull it."
_CHECK_REGISTRY = "Check the registry. The gateway tries again by itself."


class Repository:
    """It lasts for one look or one download, and so does its token."""

    def __init__(self, web: Origin, url: str, login: str | None) -> None:
        self.name = url
        self._web = web
        self._login = login
        self._authorization: str | None = None
        self._reference = _parse(url)
        self.digest: str | None = self._reference.digest

    async def manifest(self, digest: str | None) -> bytes:
        """With no digest, that of the tag."""
        accepted = ", ".join(defaults.default_manifest_accepted_media_types)
        # Only a digest shows that what came without TLS is genuine.
        async with self._get(self._reference.manifest_url(digest), accepted, tls_only=digest is None) as response:
            return await self._document(response)

    def blob(self, digest: str) -> contextlib.AbstractAsyncContextManager[aiohttp.ClientResponse]:
        return self._get(self._reference.get_blob_url(digest), "*/*", tls_only=False)

    @contextlib.asynccontextmanager
    async def _get(self, path: str, accept: str, *, tls_only: bool) -> AsyncIterator[aiohttp.ClientResponse]:
        url = f"https://{path}"
        for may_log_in in (True, False):  # also where a token has expired
            asked = self._web.request(url, self._authorization, name=self.name, accept=accept, tls_only=tls_only)
            async with asked as response:
                if response.status == 200:
                    yield response
                    return
                if not same_origin(url, str(response.url)):
                    cause = f"the registry redirects to {response.url.raw_host}, which answers HTTP {response.status}"
                    raise unreachable(self.name, cause, _CHECK_REGISTRY)
                if response.status != 401 or not may_log_in:
                    raise self._refusal("the registry", response.status)
                challenges = response.headers.getall("WWW-Authenticate", [])
            self._authorization = await self._answer(challenges)

    async def _answer(self, challenges: list[str]) -> str:
        if bearer := next((text for text in challenges if text.lower().startswith("bearer ")), None):
            return f"Bearer {await self._token(bearer)}"
        if self._login is None:
            raise self._refusal("the registry", 401)
        return self._login

    async def _token(self, text: str) -> str:
        challenge = parse_auth_header(text)
        scope = challenge.scope or f"repository:{self._reference.api_prefix}:pull"
        if not (challenge.realm or "").startswith("https://"):
            cause = "the registry's token service has no https:// URL"
            raise unreachable(self.name, cause, "Correct the realm in the registry's configuration.")
        query = {"scope": scope} | ({"service": challenge.service} if challenge.service else {})
        try:
            realm = URL(challenge.realm).update_query(query)
            answer = json.loads(await self._ask_for_token(str(realm))) if realm.host else {}
            token = answer.get("token") or answer.get("access_token")
        except (ValueError, AttributeError, RecursionError):  # a bad realm, or bad JSON
            token = None
        if not isinstance(token, str) or not _TOKEN.fullmatch(token):
            raise unreachable(self.name, "the registry's token service gives no token", _CHECK_REGISTRY)
        return token

    async def _ask_for_token(self, url: str) -> bytes:
        try:
            asked = self._web.request(url, self._login, name=self.name, accept="application/json", tls_only=True)
            async with asyncio.timeout(SUMS_SECONDS), asked as response:
                if response.status != 200:
                    raise self._refusal("the registry's token service", response.status)
                return await self._document(response)
        except TimeoutError:
            raise unreachable(self.name, "its token service does not answer in time", _CHECK_REGISTRY) from None

    async def _document(self, response: aiohttp.ClientResponse) -> bytes:
        try:
            return await read_up_to(response, MAX_DOCUMENT_BYTES)
        except ValueError as error:
            raise unreachable(self.name, f"the registry's answer {error}", _CHECK_REGISTRY) from None

    def _refusal(self, who: str, status: int) -> Polling:
        """The answer's text is never quoted, since it may repeat the login."""
        if status in (401, 403) and self._login:
            return unreachable(self.name, f"{who} refuses the login (HTTP {status})", _CORRECT_LOGIN)
        if status in (401, 403):
            return unreachable(self.name, f"{who} wants a login (HTTP {status})", _ADD_LOGIN)
        if status == 404:
            remedy = "Correct the name, tag or digest in spec.image.url, or push the image."
            return unreachable(self.name, f"{who} does not have it (HTTP 404)", remedy)
        if status == 429:
            remedy = (
                "Wait, or use a login with a higher limit. A class with a checksum asks only until it has the image."
            )
            return unreachable(self.name, f"{who} limits the rate of pulls (HTTP 429)", remedy)
        return unreachable(self.name, f"{who} answers HTTP {status}", _CHECK_REGISTRY)


def _parse(url: str) -> Any:
    authority, _, path = url.removeprefix(OCI).partition("/")
    if authority in (defaults.registry.index_name, defaults.registry.index_hostname):
        authority = defaults.registry.default_v2_registry["host"]
        path = path if "/" in path else f"library/{path}"
    # With its port, or oras-py would take a host name without a dot for a part of a name on Docker Hub.
    has_port = URL(f"https://{authority}", encoded=True).explicit_port is not None
    return Container(f"{authority}{'' if has_port else ':443'}/{path}")
