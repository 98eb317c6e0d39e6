"""Knows user data that is meant for Ignition, and finds what Ignition could not even read.

A ValueError from `check` completes "The user data ...", and never quotes it.
"""

import contextlib
import json
import re
from typing import NoReturn

from temper.rules.machines.data_urls import decoded

_JSON = re.compile(r"\s*\{(?![{%#])")  # the others begin a Jinja template
# Finds a config behind a comment or a code fence, whose cure is not the header that cloud-init would ask for.
_SECTION = re.compile(r'"ignition"\s*:')
# The two YAML forms that compile to it: Butane, and the Container Linux config before that.
_BUTANE = re.compile(r"^variant:", re.M)
_OTHER_YAML = re.compile(r"^(ignition|passwd|storage|systemd|networkd):", re.M)
_VERSION = re.compile(r"[23]\.[0-9]+\.[0-9]+(-experimental)?")
_CONVERT = "convert it with `butane --strict config.bu >config.ign`, and store config.ign"


def is_meant(text: str) -> bool:
    return bool(_JSON.match(text) or _SECTION.search(text) or _BUTANE.search(text) or _OTHER_YAML.search(text))


def check(text: str) -> None:
    if not _JSON.match(text):
        if _BUTANE.search(text):
            raise ValueError(f"is Butane, which no system reads; {_CONVERT}")
        if _OTHER_YAML.search(text):
            raise ValueError(f"is YAML, and Ignition reads only JSON; give it a `variant` and a `version`, {_CONVERT}")
    try:
        config = json.loads(text, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else ""
        raise ValueError(f"is not valid JSON{where}; mend it, and check it with `ignition-validate`") from None
    if "variant" in config:
        raise ValueError(f"is Butane, which no system reads; {_CONVERT}")
    version = section.get("version") if isinstance(section := config.get("ignition"), dict) else None
    if not (isinstance(version, str) and _VERSION.fullmatch(version)):
        raise ValueError(
            'is JSON with no Ignition version of 2 or 3, such as {"ignition": {"version": "3.3.0"}}; '
            "for cloud-init, its first line must be #cloud-config"
        )


def _refuse(_: str) -> NoReturn:
    raise ValueError("NaN and Infinity are no JSON")


def files_in(user_data: bytes) -> list[bytes]:
    """The contents of the files that a config carries within itself. Any other user data has none."""
    found = []
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        for file in json.loads(user_data)["storage"]["files"]:
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                found.append(decoded(file["contents"]["source"], file["contents"].get("compression")))
    return found
