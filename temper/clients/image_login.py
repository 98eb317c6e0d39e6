"""The login that a class names for its image's server."""

import base64

from temper.api.machine_class import Image
from temper.clients import plain_http
from temper.clients.kubernetes import Kube
from temper.clients.secrets import get_secret, value_of
from temper.rules.machines.classes import as_text


async def read_login(kube: Kube, namespace: str, image: Image) -> str | None:
    """Returns the value of an Authorization header."""
    if image.credentials_secret is None:
        return None
    secret = await get_secret(kube, namespace, image.credentials_secret)
    plain_http.check_secret(secret, image.url)
    pair = f"{value_of(secret, 'username', _user_name)}:{value_of(secret, 'password', _without_line_end)}"
    return f"Basic {base64.b64encode(pair.encode()).decode()}"


def _without_line_end(saved: bytes) -> str:
    return as_text(saved).rstrip("\r\n")


def _user_name(saved: bytes) -> str:
    if ":" in (name := _without_line_end(saved)):
        raise ValueError("has a colon, which HTTP's Basic login cannot carry")
    return name
