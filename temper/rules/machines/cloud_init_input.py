"""Finds user data that cloud-init would pass over, with no more than a line in the server's log.

It follows cloud-init's user_data.py and its handlers. A ValueError completes "The user data ...", and never quotes it.
"""

import base64
import binascii
import email
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from email.message import Message
from typing import Any

import jinja2
import yaml

MAX_UNPACKED = 2**20 * 8
MAX_DEPTH = 100
MAX_VALUES = 200_000

CONFIG, ARCHIVE, PATCH = "text/cloud-config", "text/cloud-config-archive", "text/cloud-config-jsonp"
SCRIPT, TEMPLATE, HANDLER = "text/x-shellscript", "text/jinja2", "text/part-handler"
BOOT_HOOK, INCLUDE = "text/cloud-boothook", "text/x-include-url"
_HEADERS = {  # of two that begin alike, the longer comes first
    "#cloud-config-archive": ARCHIVE,
    "#cloud-config-jsonp": PATCH,
    "#cloud-config": CONFIG,
    "#cloud-boothook": BOOT_HOOK,
    "#include": INCLUDE,
    "#part-handler": HANDLER,
    "## template: jinja": TEMPLATE,
    "#!": SCRIPT,
}
_SCRIPTS = (SCRIPT, f"{SCRIPT}-per-boot", f"{SCRIPT}-per-instance", f"{SCRIPT}-per-once")
_INCLUDES = (INCLUDE, "text/x-include-once-url")
_RENDERED = (CONFIG, SCRIPT, BOOT_HOOK)
_PLAIN = "text/plain"
_TOLD_BY_HEADER = (_PLAIN, "text/x-not-multipart", SCRIPT)
_ZIPPED = re.compile(r"application/(gzip|gzipped|(x-)?gzip-compressed|x-(compress|compressed|gunzip|gzip))")
_JINJA = jinja2.Environment(extensions=["jinja2.ext.do"])


def is_zipped(saved: bytes) -> bool:
    return saved.startswith(b"\x1f\x8b")


def foreign_text(saved: bytes) -> str:
    """Its text if it has no header that cloud-init knows, and so may be for something else. Otherwise none."""
    text = _text(_unzipped(saved) if is_zipped(saved) else saved)
    return "" if _type_of(text) or re.search(r"^mime-version:", text[:4096], re.I | re.M) else text


def check(saved: bytes) -> None:
    data = _unzipped(saved) if is_zipped(saved) else saved
    if b"mime-version:" in data[:4096].lower():
        _check_message(data)
    else:
        _check_part(_type_of(_text(data)) or _PLAIN, _text(data))


def _check_message(data: bytes) -> None:
    try:
        parts = [part for part in email.message_from_string(data.decode()).walk() if not part.is_multipart()]
    except UnicodeDecodeError:
        raise ValueError("is a MIME message that is not UTF-8") from None
    except RecursionError:
        raise ValueError("is a MIME message that nests too deep") from None
    if not parts or any(part.get_content_maintype() == "multipart" for part in parts):
        raise ValueError("is a MIME message whose parts are not marked by its boundary")
    if not any(part.get_payload() for part in parts):
        raise ValueError("is a MIME message with no content; an empty line must follow its headers")
    _check_parts(_contents(parts))


def _contents(parts: list[Message]) -> Iterator[tuple[str, str]]:
    room = MAX_UNPACKED
    for part in parts:
        kind, content = part.get_content_type(), part.get_payload(decode=True)
        assert isinstance(content, bytes)
        if _ZIPPED.fullmatch(kind):
            kind, content = _PLAIN, _unzipped(content, room)
            room -= len(content)
        text = _text(content)
        yield (_type_of(text) or kind if kind in _TOLD_BY_HEADER else kind), text


def _check_parts(parts: Iterator[tuple[str, str]]) -> None:
    for number, (kind, text) in enumerate(parts, 1):
        if kind == HANDLER:  # it may take the parts that follow, whatever they are
            return
        try:
            if text.strip():
                _check_part(kind, text)
        except ValueError as error:
            raise ValueError(f"has a part, number {number}, that {error}") from None


def _check_part(kind: str, text: str) -> None:
    if kind == CONFIG:
        _check_config(text)
    elif kind in _SCRIPTS:
        if not text.startswith("#!"):
            raise ValueError("is a script whose very first characters are not #!")
    elif kind in _INCLUDES:
        if not re.search(r"^[ \t]*(#include(-once)?[ \t]+)?[^#\s]", text, re.M | re.I):
            raise ValueError("is an #include that names no URL")
    elif kind == TEMPLATE:
        _check_template(text)
    elif kind == ARCHIVE:
        _check_parts(_entries(text))
    elif kind == PATCH:
        _check_patch(text)
    elif kind == _PLAIN:
        raise ValueError(_without_header(text))
    elif kind not in (BOOT_HOOK, HANDLER):
        raise ValueError(f"has a type that cloud-init ignores; give it one such as {CONFIG} or {SCRIPT}")


def _check_config(text: str) -> None:
    if not isinstance(_load(text), dict | None):
        raise ValueError("is a #cloud-config that is no mapping of keys to values")
    root, seen = yaml.compose(text, yaml.CSafeLoader), set()
    for key, _ in root.value if isinstance(root, yaml.MappingNode) else ():
        if key.value in seen:
            raise ValueError(f"repeats a key at line {key.start_mark.line + 1}, so cloud-init would ignore the first")
        seen.add(key.value)


def _without_header(text: str) -> str:
    try:
        decoded = base64.b64decode("".join(text.split()), validate=True)
    except (binascii.Error, ValueError):
        decoded = b""
    if _type_of(_text(decoded)) or is_zipped(decoded) or re.search(rb'(?i)mime-version:|"ignition"', decoded):
        return "is base64, which cloud-init would ignore; it was encoded once too often"
    return "has no header, so cloud-init would ignore it; its first line must be one such as #cloud-config or #!/bin/sh"


def _check_template(text: str) -> None:
    """It is parsed and never rendered, since a template can loop for ever."""
    first, _, body = text.partition("\n")
    if not re.fullmatch(r"##\s*template:\s*jinja\s*", first, re.I):
        raise ValueError("is a template whose very first line is not just `## template: jinja`")
    try:
        tree = _JINJA.parse(body)
        unknown = [use for use in tree.find_all(jinja2.nodes.Filter) if use.name not in _JINJA.filters]
        outputs = [node for output in tree.find_all(jinja2.nodes.Output) for node in output.nodes]
    except jinja2.TemplateSyntaxError as error:
        raise ValueError(f"is not a valid Jinja template at line {error.lineno + 1}") from None
    except RecursionError:
        raise ValueError("is a template that nests too deep") from None
    if unknown:
        raise ValueError(f"uses a filter that cloud-init's Jinja lacks, at line {unknown[0].lineno + 1}")
    pieces = [node.data if isinstance(node, jinja2.nodes.TemplateData) else None for node in outputs]
    pieces = [piece for piece in pieces if piece is None or piece.strip()]
    if pieces[:1] == [None]:  # a variable gives the header
        return
    # Under an `if` or a macro, any piece may turn out to be the first.
    starts = pieces if body.lstrip().startswith("{%") else pieces[:1]
    if not any(piece and _type_of(piece) in _RENDERED for piece in starts):
        raise ValueError("is a template that cloud-init would ignore; its second line must be #cloud-config or #!")
    if pieces == [body.removesuffix("\n")] and _type_of(body) == CONFIG:
        _check_config(f"\n{body}")


def _entries(archive: str) -> Iterator[tuple[str, str]]:
    if not isinstance(entries := _load(archive), list):
        raise ValueError("is a #cloud-config-archive that is no list")
    room = MAX_UNPACKED
    for entry in entries:
        fields = entry if isinstance(entry, dict) else {"content": entry}
        if not isinstance(content := fields.get("content"), str | bytes):
            raise ValueError("is a #cloud-config-archive with an entry that has no text as its content")
        if (room := room - len(content)) < 0:  # aliases repeat a text at no cost
            raise ValueError(f"unpacks to more than {MAX_UNPACKED >> 20} MiB")
        text = content if isinstance(content, str) else _text(content)
        kind = fields.get("type") or _type_of(text) or CONFIG
        if not isinstance(kind, str) or kind in (ARCHIVE, _PLAIN, *_INCLUDES):  # an entry is not looked into again
            raise ValueError("is a #cloud-config-archive with an entry of a type that cloud-init ignores there")
        yield kind, text


def _check_patch(text: str) -> None:
    try:
        patch = json.loads(text.lstrip().removeprefix("#cloud-config-jsonp"))
    except (ValueError, RecursionError):
        patch = None
    if not isinstance(patch, list):
        raise ValueError("is a #cloud-config-jsonp that is no JSON patch")


def _load(text: str) -> Any:
    try:
        if not is_too_large(text):
            return yaml.load(text, yaml.CSafeLoader)
    except Exception as error:  # a tag such as !!int or a date fails with whatever its conversion raises
        mark = getattr(error, "problem_mark", None)
        hint = "; if it is a template, its first line must be `## template: jinja`" if "{{" in text else ""
        raise ValueError(f"is not valid YAML{f' at line {mark.line + 1}' if mark else ''}{hint}") from None
    raise ValueError(f"nests more than {MAX_DEPTH} deep, or stands for more than {MAX_VALUES} values")


def is_too_large(text: str) -> bool:
    """Parsing alone expands no alias, and nests without recursion."""
    values, sizes = 0, dict[str | None, int]()
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, yaml.CSafeLoader):
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        if len(opened) > MAX_DEPTH or values > MAX_VALUES:
            return True
    return False


def _type_of(text: str) -> str | None:
    start = text.lstrip()[:32].lower()
    return next((kind for header, kind in _HEADERS.items() if start.startswith(header)), None)


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _unzipped(packed: bytes, room: int = MAX_UNPACKED) -> bytes:
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(room + 1)
    except (OSError, EOFError, zlib.error):
        raise ValueError("holds gzip that is damaged or cut short") from None
    if len(data) > room:
        raise ValueError(f"unpacks to more than {MAX_UNPACKED >> 20} MiB")
    return data
