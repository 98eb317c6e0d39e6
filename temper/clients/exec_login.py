"""Renews the token of a kubeconfig that gets it from a program, as those of EKS, GKE and OIDC do."""

import asyncio
import time
from datetime import UTC, datetime
from typing import Any

from kubernetes.aio.client.configuration import Configuration

PAUSE_SECONDS = 30
"""After a run that gave no new token. Each watch of a process would otherwise start the program every few seconds."""


class ExecLogin:
    """The library runs the program only once, as it loads the kubeconfig."""

    def __init__(self, loader: Any, configuration: Configuration) -> None:
        self._loader = loader
        self._configuration = configuration
        self._lock = asyncio.Lock()  # the program may open a browser, so many requests must not each start it
        self._not_before = 0.0

    async def renew(self, refused: str) -> bool:
        """`refused` is the Authorization header that got a 401. Returns whether there is another now."""
        async with self._lock:
            if self._loader.token == refused and time.monotonic() >= self._not_before:
                self._loader.exec_plugin_expiry = datetime.fromtimestamp(0, UTC)  # or the library would keep it
                await self._loader.load_from_exec_plugin()
                self._configuration.api_key["BearerToken"] = self._loader.token
                self._not_before = time.monotonic() + PAUSE_SECONDS * (self._loader.token == refused)
            return bool(self._loader.token != refused)


def exec_login(loader: Any, configuration: Configuration) -> ExecLogin | None:
    has_program = loader._user is not None and "exec" in loader._user
    return ExecLogin(loader, configuration) if has_program and hasattr(loader, "token") else None
