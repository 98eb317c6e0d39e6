"""Turns a template into a whole page, or into those of its live parts that an open page does not have yet."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup, escape

from temper.api.base import Resource
from temper.commands.diagnose.spans import clock, duration

_QUOTED = re.compile(r"`([^`]+)`")


@dataclass
class Rendered:
    page: str = ""
    parts: dict[str, str] = field(default_factory=dict)
    """The HTML of each live part, by its digest."""

    def part(self, name: str, caller: Callable[[], str]) -> Markup:
        """For `{% call live(NAME) %}`. A page must have the same parts whatever it shows."""
        html = Markup('<div id="{}" hx-swap-oob="true">{}</div>').format(name, caller())
        self.parts[hashlib.sha256(html.encode()).hexdigest()[:12]] = html
        return html


class Renderer:
    def __init__(self, root: str) -> None:
        self._root = root
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("temper.ui"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=_as_text,
        )
        self._templates.globals |= {"url": self.url, "url_of": self.url_of}
        self._templates.filters |= {"age": _age, "clock": clock, "duration": duration, "prose": _prose, "size": _size}

    def url(self, *path: str, **query: object) -> str:
        given = urlencode({key: value for key, value in query.items() if value})
        return f"{self._root}/{'/'.join(quote(part, safe='') for part in path)}{'?' * bool(given)}{given}"

    def url_of(self, resource: Resource, *more: str, **query: object) -> str:
        return self.url(resource.KIND.name.lower(), resource.namespace, resource.name, *more, **query)

    def render(self, template: str, values: dict[str, Any]) -> Rendered:
        rendered = Rendered()
        rendered.page = self._templates.get_template(template).render(values, live=rendered.part, seen=rendered.parts)
        return rendered


def _as_text(value: object) -> object:
    """Markup is escaped by the templates. This replaces the rest: escape codes, and marks that reorder text."""
    if isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable():
        return "".join(char if char.isprintable() or char in "\n\t" else " " for char in value)
    return "" if value is None else value


def _prose(message: str | None) -> Markup:
    """Temper's messages quote commands in backticks."""
    return Markup(_QUOTED.sub(r"<code>\1</code>", str(escape(_as_text(message)))))


def _age(since: datetime) -> str:
    """Coarse, since a part that changes loses the text that is selected in it."""
    minutes = int((datetime.now(UTC) - since).total_seconds() / 60)
    size, unit = next(scale for scale in ((1440, "days"), (60, "h"), (1, "min")) if max(minutes, 2) >= 2 * scale[0])
    return f"{minutes // size} {unit}" if minutes > 0 else "under a minute"


def _size(size: int) -> str:
    return f"{size / 10**12:.3g} TB" if size >= 10**12 else f"{size / 10**9:.3g} GB"
