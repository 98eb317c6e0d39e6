"""Reads lists from NetBox's REST API. Every request goes to the URL that the user gave, and so does the token."""

import http.client
import json
import re
import ssl
import time
import urllib.request
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.error import URLError
from urllib.parse import urlencode, urljoin, urlsplit

from temper.api.base import Json
from temper.api.fields import has_sound_host, nests_deeper
from temper.api.problems import UserError
from temper.clients.tls import lenient
from temper.importers import values
from temper.importers.findings import Findings
from temper.importers.source import Field, Origin, Raw

Query = Sequence[tuple[str, str]]

TOKEN_VARIABLE = "NETBOX_TOKEN"
PAGE = 1000  # NetBox's own default for the most that it gives at once
MAX_PAGE_BYTES = 64 * 2**20
MAX_BYTES = 512 * 2**20
MAX_OBJECTS = 500_000
MAX_PAGES = 20_000
CONNECT_SECONDS, PAGE_SECONDS = 15, 120
TRIES = 3
_VALUES_IN_A_QUERY = 40  # gunicorn refuses a request line of more than 4,094 bytes
_BUSY = (429, 502, 503, 504)
_WHICH_URL = "Give the URL of NetBox's front page, such as https://netbox.example.com."
_NARROW = "Import less at once, with --site or --prefix."


def base_url(text: str) -> str:
    if re.search("[@?#]", text):
        raise ValueError(f"must have no login and no query. The token goes in {TOKEN_VARIABLE}, and filters are flags")
    if not has_sound_host(url := values.url(text)):
        raise ValueError("must name a host, as https://netbox.example.com does")
    return url.rstrip("/").removesuffix("/api")


def authorization(token: str) -> str:
    """NetBox shows a new token as a whole header's value, so that is taken too."""
    found = re.fullmatch(r"(?:(?:Bearer|Token) +)?([!-~]+)", token.strip())
    if not found:
        raise UserError("The token must be one word of ASCII letters, digits and signs. Copy it from NetBox again.")
    return f"{'Bearer' if found[1].startswith('nbt_') else 'Token'} {found[1]}"


class _Patient(http.client.HTTPConnection):
    """A connection must come soon, where a page may take long."""

    def getresponse(self) -> http.client.HTTPResponse:
        self.sock.settimeout(PAGE_SECONDS)
        return super().getresponse()


class _PatientTls(_Patient, http.client.HTTPSConnection):
    pass


class _Handler(urllib.request.HTTPHandler):
    https_request = urllib.request.HTTPHandler.http_request

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        super().__init__()
        self._tls = tls

    def http_open(self, req: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(_Patient, req)

    def https_open(self, req: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(_PatientTls, req, context=self._tls)


class NetBox:
    def __init__(self, url: str, token: str | None, ca_file: Path | None, findings: Findings) -> None:
        self.url, self.findings = url, findings
        self._authorization = None if token is None else authorization(token)
        self._received = 0
        # Unlike urllib's usual opener, this follows no redirect, and raises nothing for a status.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(_Handler(_trusting(ca_file) if ca_file or url.startswith("https:") else None))
        self._opener.add_handler(urllib.request.UnknownHandler())

    def all(self, path: str, fields: str, query: Query = ()) -> list[Field]:
        """A list's objects, each once. Their findings name the list and the id."""
        query = [*query, ("fields", ",".join(["id", *fields.split()])), ("ordering", "id"), ("limit", str(PAGE))]
        for _ in range(TRIES):
            if (found := self._pages(path, query)) is not None:
                return [self._field(path, one) for one in found]
        raise UserError(f"NetBox's {path} kept changing between two pages. Try again when less is being edited.")

    def all_with(self, path: str, fields: str, key: str, wanted: Iterable[str]) -> list[Field]:
        """The objects whose filter `key` matches any of `wanted`."""
        query, step = [(key, value) for value in wanted], _VALUES_IN_A_QUERY
        return [one for at in range(0, len(query), step) for one in self.all(path, fields, query[at : at + step])]

    def _field(self, path: str, one: Json) -> Field:
        name = one.get("name") or one.get("prefix") or one.get("address") or ""
        return Field(_raw(one, one["id"]), Origin(self.findings, path, unit="id", name=str(name)[:100]))

    def _pages(self, path: str, query: Query) -> list[Json] | None:
        """None if the list has shifted meanwhile, which could hide an address that is taken.

        To show that, each page begins with the last object of the one before. `next` only tells that there is more:
        behind a proxy it often has the wrong scheme or host.
        """
        found: list[Json] = []
        overlap = 0
        for _ in range(MAX_PAGES):
            page = self._page(path, [*query, ("offset", str(len(found) - overlap))])
            results = page["results"]
            if overlap and (not results or results[0]["id"] != found[-1]["id"]):
                return None
            found += results[overlap:]
            if max(len(found), page["count"]) > MAX_OBJECTS:
                raise UserError(f"NetBox's {path} has more than {MAX_OBJECTS:,} objects. {_NARROW}")
            if not page.get("next"):
                return found if len({one["id"] for one in found}) == len(found) == page["count"] else None
            if len(results) <= overlap:
                raise UserError(f"NetBox's {path} has a page with nothing new, and says that more follow. {_WHICH_URL}")
            overlap = int(len(results) > 1)
        raise UserError(f"NetBox's {path} has more than {MAX_PAGES:,} pages. Raise its MAX_PAGE_SIZE.")

    def _page(self, path: str, query: Query) -> Json:
        url = f"{self.url}/api/{path}/"
        for attempt in range(1, TRIES + 1):
            answer, body = self._get(f"{url}?{urlencode(query, safe=',')}")
            if answer.status not in _BUSY or attempt == TRIES:
                break
            wait = answer.headers.get("Retry-After", "")
            time.sleep(min(int(wait), 30) if re.fullmatch("[0-9]{1,9}", wait) else attempt)
        try:
            page = json.loads(body)
        except (ValueError, RecursionError):
            page = None
        if answer.status != 200:
            raise UserError(self._refusal(path, url, answer, page if isinstance(page, dict) else {}))
        if not _is_page(page):
            raise UserError(f"{url} does not answer as NetBox's API does. {_WHICH_URL}")
        return dict(page)

    def _get(self, url: str) -> tuple[http.client.HTTPResponse, bytearray]:
        headers = {"Accept": "application/json", "User-Agent": "temper"}
        headers |= {"Authorization": self._authorization} if self._authorization else {}
        body, deadline = bytearray(), time.monotonic() + PAGE_SECONDS
        try:
            with self._opener.open(urllib.request.Request(url, headers=headers), timeout=CONNECT_SECONDS) as answer:
                while piece := answer.read1(2**20):
                    body += piece
                    self._received += len(piece)
                    if len(body) > MAX_PAGE_BYTES:
                        raise UserError(
                            f"{self.url} sends a page of more than {MAX_PAGE_BYTES >> 20} MiB. {_WHICH_URL}"
                        )
                    if self._received > MAX_BYTES:
                        raise UserError(f"NetBox's answers come to more than {MAX_BYTES >> 20} MiB. {_NARROW}")
                    if time.monotonic() > deadline:
                        raise TimeoutError
                if answer.length:
                    raise http.client.IncompleteRead(b"")
                return answer, body
        except (OSError, http.client.HTTPException) as error:
            raise UserError(self._unreachable(error)) from None

    def _unreachable(self, error: Exception) -> str:
        cause = error.reason if isinstance(error, URLError) else error  # urllib wraps only what comes before an answer
        if isinstance(cause, ssl.SSLCertVerificationError):
            cure = (
                "Use the name that it is made out to"
                if "mismatch" in cause.verify_message
                else "Give its CA with --ca-file"
            )
            return f"The certificate of {self.url} is not trusted: {cause.verify_message.rstrip('.')}. {cure}."
        if isinstance(cause, ssl.SSLError):
            return f"TLS with {self.url} fails ({cause.reason}). Check the port, and whether NetBox has HTTPS there."
        if isinstance(cause, TimeoutError) and cause is not error:
            scheme = urlsplit(self.url).scheme.upper()
            cure = f"Check that this computer reaches that port, and that NetBox has {scheme} there."
            return f"{self.url} takes no connection in {CONNECT_SECONDS} s. {cure}"
        if isinstance(cause, TimeoutError):
            return f"{self.url} has sent no page in {PAGE_SECONDS} s. Check the URL, and NetBox's load."
        if isinstance(cause, http.client.HTTPException):
            return f"{self.url} breaks off, or does not speak HTTP. Check the URL's scheme and port, and try again."
        why = self._quoted(getattr(cause, "strerror", None) or cause)
        return f"{self.url} is unreachable: {why}. Check the URL, and that this computer reaches it."

    def _refusal(self, path: str, url: str, answer: http.client.HTTPResponse, said: Json) -> str:
        status, detail = answer.status, self._quoted(said.get("detail", f"HTTP {answer.status}"))
        if 300 <= status < 400:
            target = self._quoted(_without_query(url, answer.headers.get("Location", "")))
            cure = "If that is NetBox, give its URL. If it is a login page, have the proxy let /api/ through."
            return f"{url} redirects to {target}, and the token follows no redirect. {cure}"
        if status in (401, 403) and not self._authorization:
            return f"NetBox wants a token. Put one in {TOKEN_VARIABLE}, or give --token-file."
        if status == 403 and "permission" in detail:
            return f"The token's user may not view {path}. In NetBox, give that user the permission to view them."
        if status in (401, 403):
            return (
                f"NetBox refuses the token: {detail}. Check it under API Tokens in NetBox."
                " One of version 2 must be whole, as in nbt_KEY.SECRET."
            )
        for flag in ("site", "role", "tag", "status"):
            if status == 400 and isinstance(faults := said.get(flag), list) and faults:
                cure = "a value in lower case, such as active" if flag == "status" else f"a {flag}'s slug, not its name"
                return f"NetBox refuses --{flag}: {self._quoted(faults[0])}. Give {cure}."
        if status >= 500 or status in _BUSY:
            return f"{url} answers with HTTP {status}. Try again later, or see NetBox's log."
        if status == 400:
            return (
                f"{url} answers with HTTP 400. Check the URL's scheme, and that its host is in NetBox's ALLOWED_HOSTS."
            )
        return f"{url} answers with HTTP {status}. {_WHICH_URL}"

    def _quoted(self, said: object) -> str:
        """A proxy's error may repeat the request's headers."""
        text = str(said)
        if self._authorization:
            text = text.replace(re.sub(r"^\w+ (nbt_\w+\.(?=.))?", "", self._authorization), "***")
        return text[:200].rstrip(".")


def _trusting(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return lenient(ssl.create_default_context(cafile=ca_file))
    except ssl.SSLError:
        raise UserError(f"{ca_file} holds no certificate. Give --ca-file the CA's certificate, as PEM.") from None
    except OSError as error:
        raise UserError(f"{ca_file}: {error.strerror}. Give --ca-file the CA's certificate, as PEM.") from None


def _without_query(url: str, location: str) -> str:
    try:
        return urlsplit(urljoin(url, location))._replace(query="", fragment="").geturl()
    except ValueError:
        return "another address"


def _is_page(page: Any) -> bool:
    return (
        isinstance(page, dict)
        and isinstance(page.get("count"), int)
        and isinstance(page.get("results"), list)
        and all(isinstance(one, dict) and isinstance(one.get("id"), int) for one in page["results"])
        and not nests_deeper(page, 100)
    )


def _raw(value: object, object_id: int) -> Raw:
    """False becomes empty, so that a Field is as true as its JSON."""
    if isinstance(value, dict):
        return Raw({key: _raw(inner, object_id) for key, inner in value.items()}, object_id)
    if isinstance(value, list):
        return Raw([_raw(inner, object_id) for inner in value], object_id)
    return Raw(None if value is None or value is False else str(value), object_id)
