"""Takes out of a support bundle all that may be secret. Secrets themselves are never read."""

import hmac
import re
import secrets
from typing import Any

from temper.api.base import GROUP, PAUSED, PROTECT, REQUEST

MASK = "***"
MIN_ECHO = 6
"""Shorter values, such as `true` or `root`, are not sought in messages, where they would match unrelated text."""

# What users write freely. Names and shapes stay, and values go. The last three are the copies that Records keep.
_FREE = {"vars", "extraVars", "playbookContents", "values", "old", "new"}
_PLAIN_ANNOTATIONS = {f"{GROUP}/id", PAUSED, PROTECT, REQUEST}
_PROSE = {"message", "remedy", "description", "failureMessage", "outcome", "log", "agentLog", "what", "by", "askedBy"}
_URL = re.compile(r"(?<![a-z0-9+.-])([a-z][a-z0-9+.-]{0,30}://)([^\s\"<>]*)", re.I)
_FILE = re.compile(r"[-\w.+]+\.(raw|img|qcow2|iso|gz|xz|zst|sha256|sha512)|SHA(256|512)SUMS")
# A failed task's message is the output of the user's own play.
_PLAY_OUTPUT = re.compile(r"(, service [-a-z0-9.]+(?:, task \".{0,500}?\")?: ).*")
_CREDENTIAL = re.compile(r"((?:passw(?:or)?d|token|api[-_]?key)[\"']?\s*[=:]\s*[\"']?|Bearer |Basic )[^\s\"']+", re.I)
_DIGEST = re.compile(r"\b[0-9a-f]{20}\b")


class Redactor:
    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)
        self._echoes: set[str] = set()

    def without_values(self, data: Any, key: str = "") -> Any:
        """The first pass, over every object. It notes what it removes, since a message elsewhere may quote that."""
        if key in _FREE:
            return self._masked(data)
        if isinstance(data, list):
            return [self.without_values(item, key) for item in data]
        if not isinstance(data, dict):
            return data
        if key == "annotations":
            return {name: value if name in _PLAIN_ANNOTATIONS else self._masked(value) for name, value in data.items()}
        hidden = {"metaData": ("value", "prefix", "suffix"), "failedMachines": ("message",), "failures": ("message",)}
        return {
            name: self._masked(value) if name in hidden.get(key, ()) else self.without_values(value, name)
            for name, value in data.items()
            if name != "managedFields"
        }

    def without_quotes(self, data: Any, key: str = "") -> Any:
        """The second pass, over everything."""
        if isinstance(data, dict):
            return {name: self.without_quotes(value, name) for name, value in data.items()}
        if isinstance(data, list):
            return [self.without_quotes(item, key) for item in data]
        if isinstance(data, str):
            return self.prose(data) if key in _PROSE else self._text(data)
        return data

    def prose(self, text: str) -> str:
        for echo in sorted((known for known in self._echoes if known in text), key=len, reverse=True):
            text = text.replace(echo, MASK)
        return _CREDENTIAL.sub(rf"\1{MASK}", _PLAY_OUTPUT.sub(rf"\1{MASK}", self._text(text)))

    def _text(self, text: str) -> str:
        return _DIGEST.sub(self._pseudonym, _URL.sub(_bare_url, text))

    def _pseudonym(self, digest: re.Match[str]) -> str:
        """A weak value could be guessed from its digest. This still shows which digests are equal."""
        return hmac.new(self._key, digest[0].encode(), "sha256").hexdigest()[:20]

    def _masked(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._masked(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._masked(item) for item in value]
        if len(str(value)) >= MIN_ECHO:
            self._echoes.add(str(value))
        return MASK


def _bare_url(url: re.Match[str]) -> str:
    """Removes the login, the query and any token in the path, which the gateway's URLs and signed ones have."""
    rest = url[2].rstrip(".,:;)\\'")
    location, query = re.match(r"([^?#]*)(.*)", rest).groups()  # type: ignore[union-attr]  # it matches any text
    host, slash, path = location.rpartition("@")[2].partition("/")
    if "@" in query and ":" in host and not host.rpartition(":")[2].isdecimal():  # a password with ? or # in it
        host, slash, path = MASK, "", ""
    if path and not path.startswith("redfish") and url[1] != "temper://":
        file = path.rpartition("/")[2]
        path = (file if file == path else f"{MASK}/{file}") if _FILE.fullmatch(file) else MASK
    return f"{url[1]}{host}{slash}{path}{f'?{MASK}' if query else ''}{url[2][len(rest) :]}"
