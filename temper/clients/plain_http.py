"""Keeps logins off plain HTTP, where anyone on the way can read them."""

import urllib.request
from urllib.parse import urlsplit

from temper.api.base import ALLOW_PLAIN_HTTP
from temper.api.core import Secret
from temper.api.problems import Reason, UserError, Waiting

LOOPBACK = ("localhost", "127.0.0.1", "::1")


def is_exposed(url: str) -> bool:
    """Whether a request would leave this computer unencrypted. A proxy may take even one for loopback away."""
    if not url.lower().startswith("http://"):
        return False
    parts = urlsplit(url)
    proxies = urllib.request.getproxies()
    has_proxy = ("http" in proxies or "all" in proxies) and not urllib.request.proxy_bypass(parts.netloc)
    return has_proxy or parts.hostname not in LOOPBACK


def check_secret(secret: Secret, url: str) -> None:
    """The consent is on the Secret, so that it is given by whoever owns the login, and not by whoever names a URL."""
    if is_exposed(url) and secret.metadata.annotations.get(ALLOW_PLAIN_HTTP) != "true":
        command = f"kubectl annotate secret {secret.name} -n {secret.namespace} {ALLOW_PLAIN_HTTP}=true --overwrite"
        remedy = f"Use an https:// URL. If you trust that network, run `{command}`."
        raise Waiting(Reason.PLAIN_HTTP, _unencrypted(f"The login in Secret {secret.name}", url), remedy)


def check_command(login: str, url: str, *, is_allowed: bool) -> None:
    """For a login that a person gives to the CLI. `login` names it, and begins the error."""
    if is_exposed(url) and not is_allowed:
        remedy = "Use an https:// URL. If you trust that network, add --allow-plain-http."
        raise UserError(f"{_unencrypted(login, url)} {remedy}")


def _unencrypted(login: str, url: str) -> str:
    return f"{login} would go unencrypted to http://{urlsplit(url).netloc}, so it was not sent."
