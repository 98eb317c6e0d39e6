"""Lets in only the browser that was given the key, and only its own pages' requests."""

import contextlib
import secrets
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler

LOOPBACK = "127.0.0.1"
COOKIE = "temper-ui"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
NO_KEY = "This page needs its key. Open the latest address that `temper ui` has printed. Each works once."


class Access:
    def __init__(self, announce: Callable[[str], None]) -> None:
        """`announce` is told each address that has a new key."""
        self._announce = announce
        self._key = ""
        self._session = secrets.token_urlsafe(32)
        # A browser sends a cookie to every port of a host, but only under its path. So another user's server on this
        # computer, which cannot know this path, is never sent the cookie.
        self.root = f"/{secrets.token_urlsafe(9)}"
        self.port = 0

    def new_key(self) -> None:
        self._key = secrets.token_urlsafe(24)
        self._announce(f"http://{LOOPBACK}:{self.port}/?key={self._key}")

    async def admit(self, request: web.Request) -> web.Response:
        if not _same(request.query.get("key", ""), self._key):
            raise web.HTTPForbidden(text=NO_KEY)
        with contextlib.suppress(OSError):  # the terminal or the pipe has been closed
            self.new_key()
        response = web.Response(status=303, headers={"Location": f"{self.root}/"})
        response.set_cookie(COOKIE, self._session, path=self.root, httponly=True, samesite="Strict")
        return response

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # A site whose name has been made to resolve to loopback sends that name. A tunnel may change the port.
        if request.url.host not in (LOOPBACK, "localhost"):
            raise web.HTTPForbidden(text=f"This page answers only as {LOOPBACK} or localhost.")
        if request.path != "/" and not _same(request.cookies.get(COOKIE, ""), self._session):
            raise web.HTTPForbidden(text=NO_KEY)
        # To SameSite, all ports of a host are one site.
        is_foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        is_own = request.headers.get("Origin") == f"http://{request.host}"
        if (is_foreign and request.path != "/") or (request.method != "GET" and not is_own):
            raise web.HTTPForbidden(text="Another site cannot use this page. Paste its address into the browser.")
        return await handler(request)


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


def _same(given: str, wanted: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), wanted.encode())
