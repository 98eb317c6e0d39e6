"""Finds an image's digest in a SHA256SUMS or SHA512SUMS file."""

import re
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from temper.rules.machines.classes import as_text

_HEX = r"(?P<hex>[0-9a-fA-F]{128}|[0-9a-fA-F]{64})"
_GNU = re.compile(rf"{_HEX}(?:\s+\*?(?P<name>.+))?")
_BSD = re.compile(rf"SHA2?-?(?:256|512) ?\((?P<name>.+)\) ?= ?{_HEX}")


def digest_for(image_url: str, sums: bytes, sums_url: str = "") -> str:
    """Lines of any other form, such as comments and a PGP signature, are passed over."""
    path = PurePosixPath(unquote(urlsplit(image_url).path))
    lines = (line.strip() for line in as_text(sums).splitlines())
    entries = [entry for line in lines if (entry := _GNU.fullmatch(line) or _BSD.fullmatch(line))]
    if not entries:
        raise ValueError("holds no SHA-256 or SHA-512 checksum")
    # openSUSE's IMAGE.sha256 lists the one build that IMAGE is a link to, under that build's own name.
    is_its_own = PurePosixPath(unquote(urlsplit(sums_url).path)).name.startswith(f"{path.name}.sha")
    if len(entries) == 1 and (is_its_own or entries[0]["name"] in (None, "-")):
        return _digest(entries[0]["hex"])

    # Names may carry the folder that they were summed in. Those that share most of the URL's path win.
    scored = [(_shared_tail(path, entry["name"] or ""), entry["hex"].lower()) for entry in entries]
    best = max(score for score, _ in scored)
    if best == 0:
        raise ValueError(f"does not list {path.name}")
    found = {hex_ for score, hex_ in scored if score == best}
    if len(found) > len(set(map(len, found))):
        raise ValueError(f"lists {path.name} with different checksums")
    return _digest(max(found, key=len))


def _shared_tail(path: PurePosixPath, name: str) -> int:
    pairs = zip(reversed(path.parts), reversed(name.replace("\\", "/").split("/")), strict=False)
    same = [ours == theirs for ours, theirs in pairs]
    return [*same, False].index(False)


def _digest(hex_: str) -> str:
    return f"sha{len(hex_) * 4}:{hex_.lower()}"
