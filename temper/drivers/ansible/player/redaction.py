"""Takes secrets out of what Ansible prints."""

from __future__ import annotations

import base64
import json
import re
import shlex
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

MASK = "***"
SHORTEST_LINE = 4
_NUMBERED = re.compile(r"^ *([0-9]{1,9}) (.+)$", re.MULTILINE)
_CUT_AFTER = 100


class Redactor:
    def __init__(self, secrets: Iterable[str], inventory: str) -> None:
        forms = {form for secret in secrets for form in _forms(secret) if form.strip()}
        self._forms = sorted(forms, key=len, reverse=True)
        self._inventory = {str(number): line for number, line in enumerate(inventory.split("\n"), 1)}

    def _unless_disguised(self, line: re.Match[str]) -> str:
        """An error quotes the lines around its cause. Cut short, or escaped for YAML, a secret would be missed."""
        number, text = line.groups()
        cut = len(text) > _CUT_AFTER and text.endswith("...")
        return f"{number} {MASK}" if cut or text == self._inventory.get(number) else line[0]

    def __call__(self, text: str) -> str:
        text = _NUMBERED.sub(self._unless_disguised, text.replace("\r\n", "\n"))
        for form in self._forms:
            text = text.replace(form, MASK)
        return text


def _forms(secret: str) -> Iterator[str]:
    """A diff, and stdout_lines, show a value line by line."""
    lines = [line.strip() for line in secret.splitlines() if len(line.strip()) >= SHORTEST_LINE]
    for text in {secret, secret.strip(), *lines}:
        # However a task has quoted it, Ansible prints that as JSON.
        for shown in {text, repr(text)[1:-1], shlex.quote(text).strip("'"), *_in_json(text)}:
            yield from (shown, *_in_json(shown))
    encoded = secret.encode(errors="replace")
    yield from (base64.b64encode(encoded).decode(), quote(encoded), quote(encoded, safe=""), quote_plus(encoded))


def _in_json(text: str) -> tuple[str, str]:
    return json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]
