"""An input's values as a plan may show them: flat, short, and masked if they are secret."""

import json
import re
from collections.abc import Iterator, Mapping

from temper.api.base import digest
from temper.api.problems import one_line

MASK = "***"
MAX_VALUE = 200
MAX_NAMES = 500

_LOGIN = re.compile(r'(?<=://)[^\s/@"]*@')
_QUERY = re.compile(r'(://[^\s?"]{0,2048}\?)[^\s"]+')

Values = dict[str, str]


def flattened(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    """Each value in nested maps, under its keys with dots between."""
    if isinstance(value, Mapping) and (value or not path):
        for key, item in value.items():
            yield from flattened(item, f"{path}.{key}" if path else str(key))
    else:
        yield path, value


def text_of(value: object) -> str:
    """Masks a URL's login, and its query, which may be a signature. Values that differ never look the same."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    short = one_line(_QUERY.sub(rf"\1{MASK}", _LOGIN.sub(f"{MASK}@", text[: 50 * MAX_VALUE]))[:MAX_VALUE])
    return short if short == text else f"{short}… ({digest(text)[:6]})"


def shown(values: Mapping[str, object], *, secret: bool = False) -> Values:
    pairs = list(flattened(values))[:MAX_NAMES]
    return {one_line(name)[:MAX_VALUE]: MASK if secret else text_of(value) for name, value in pairs}


def as_files(files: Mapping[str, bytes], *, secret: bool = False) -> Values:
    """A file is too long to show, so its size and digest stand for it."""
    return {
        name: MASK if secret else f"{len(content)} bytes ({digest(content.hex())[:6]})"
        for name, content in list(files.items())[:MAX_NAMES]
    }
