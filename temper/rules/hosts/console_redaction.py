"""Takes secrets out of a console's lines: those that Temper knows, the words of user data, and what looks like one."""

import base64
import binascii
import contextlib
import re
import zlib
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from temper.rules.hosts.console_text import LONGEST_LINE

MASK = "***"
LINE_LENGTH = 300
SHORTEST_WORD = 6
"""Shorter ones, such as `root` or `mount`, would be found in all that a kernel says."""
SHORTEST_PART = 4
MOST_BYTES = 2**20

_LOOKS_SECRET = (
    re.compile(r"(?:passw(?:or)?d|passphrase|secret|token|api[-_]?key)\w{0,20}[\"']?\s*[=:]\s*(\S.*)", re.I),
    re.compile(r"(?:--(?:password|token|certificate-key)\s+|Bearer |Authorization: \w+ )(\S+)"),
    re.compile(r"://([^\s/@]+)@"),  # the login in a URL
    re.compile(r"https?://[^\s?]{1,300}\?(\S+)"),  # a query may be a signature
    re.compile(r"\b([a-z0-9]{6}\.[a-z0-9]{16})\b"),  # a bootstrap token
    re.compile(r"(\$(?:[156y]|2[aby])\$\S+)"),  # a password's hash
)
_LONG_RUN = re.compile(r"[A-Za-z0-9+/_-]{32,}={0,2}")
_KEY_BEGINS, _KEY_ENDS = re.compile(r"BEGIN [A-Z ]*PRIVATE KEY"), re.compile(r"END [A-Z ]*PRIVATE KEY")
_KEY_LINE = re.compile(r"(?:^|\s)([A-Za-z0-9+/=]+)$")
_LAST_WORD = re.compile(r"(?<!\S)(\S+)$")
_PASSWORDS_FOLLOW = "'random' passwords"
_MADE_PASSWORD = re.compile(r"(?:^|\s)[-\w.]+:(\S+)$")
"""As cloud-init prints those that it has made up."""
_NO_VALUE = re.compile(r"^\s*(?:#(?:\s.*|cloud-config|!.*)$|(?:- )?[a-z_]+:(?=\s|$))", re.M)
"""Comments, and YAML's keys."""
_PART = re.compile(r"[^\s\"'=:,;()\[\]{}<>|&\\]+")


def words_of(user_data: bytes, depth: int = 2) -> set[str]:
    """Any of them may be a password, so all count. So do those of what it holds compressed or in base64."""
    with contextlib.suppress(zlib.error):
        user_data = zlib.decompressobj(wbits=31).decompress(user_data, MOST_BYTES)
    text = _NO_VALUE.sub("", user_data[:MOST_BYTES].decode(errors="replace"))
    text += f"\n{unquote(text)}" * ("data:" in text)  # as Ignition has its files
    words = {word.strip("\"',") for word in text.split()} | set(_PART.findall(text))
    for encoded in re.findall(r"(?:[A-Za-z0-9+/]{60,}\s+)*[A-Za-z0-9+/]{8,}={0,2}", text) if depth else ():
        with contextlib.suppress(binascii.Error):
            words |= words_of(base64.b64decode(encoded), depth - 1)
    return {word for word in words if len(word) >= SHORTEST_WORD and "\ufffd" not in word}


def redacted_lines(lines: list[str], secrets: Iterable[str]) -> list[str]:
    """All is sought in the lines as they came, since a secret that was partly masked or cut would not be known."""
    whole = "".join(lines)  # a terminal breaks a long line anywhere
    known = [span for secret in set(secrets) if secret for span in _places_of(secret, whole)]
    # The line with which a key begins may be among those that are gone.
    in_key = bool(_KEY_ENDS.search(_KEY_BEGINS.split(whole)[0]))
    kept, begin, has_passwords = [], 0, False
    for line in lines:
        in_key, end = in_key and not _KEY_ENDS.search(line), begin + len(line)
        patterns = [*_LOOKS_SECRET, *[_KEY_LINE] * in_key, *[_MADE_PASSWORD] * has_passwords]
        patterns += [_LAST_WORD] * (len(line) >= LONGEST_LINE)
        spans = [found.span(1) for pattern in patterns for found in pattern.finditer(line)]
        spans += [run.span() for run in _LONG_RUN.finditer(line) if _is_random(run[0])]
        spans += [(max(first - begin, 0), last - begin) for first, last in known if first < end and last > begin]
        kept.append(_masked(line, spans)[:LINE_LENGTH])
        begin = end
        in_key |= bool(_KEY_BEGINS.search(line))
        has_passwords |= _PASSWORDS_FOLLOW in line
    return kept


def _places_of(secret: str, text: str) -> Iterator[tuple[int, int]]:
    """Also of a part at either end of the text, whose rest is gone or is yet to come."""
    at = -1
    while (at := text.find(secret, at + 1)) >= 0:
        yield at, at + len(secret)
    lengths = range(SHORTEST_PART, min(len(secret), len(text) + 1))
    if secret[-SHORTEST_PART:] in text[: len(secret)]:
        yield from ((0, length) for length in lengths if text.startswith(secret[-length:]))
    if secret[:SHORTEST_PART] in text[-len(secret) :]:
        yield from ((len(text) - length, len(text)) for length in lengths if text.endswith(secret[:length]))


def _masked(line: str, spans: list[tuple[int, int]]) -> str:
    text, done = "", 0
    for start, end in sorted(spans):
        if start > done or not text:
            text += line[done:start] + MASK
        done = max(done, end)
    return text + line[done:]


def _is_random(run: str) -> bool:
    """Like a key in base64 or in hexadecimal, and unlike a path or a UUID."""
    is_mixed = all(re.search(kind, run) for kind in ("[a-z]", "[A-Z]", "[0-9]")) and not run.startswith("/dev/")
    return is_mixed or re.search("[0-9a-f]{32}", run) is not None
