"""Keeps a console's last lines in a Secret: no redaction is perfect, and whoever may read that may read user data."""

import base64

from pydantic import ValidationError

from temper.api.base import GROUP, Json, digest
from temper.api.core import Secret
from temper.api.host import Host
from temper.clients.kubernetes import Kube, path_of
from temper.state.console import ConsoleLines, WatchedBoot

SECRET_TYPE = f"{GROUP}/console"
BOOT = f"{GROUP}/console-of"
"""An annotation, so that a worker can tell from a Secret's metadata when it is to go."""
KEY = "lines"


def secret_name(host: str) -> str:
    return f"temper-console-{host if len(host) < 200 else digest(host)}"


def boot_in(raw: Json) -> WatchedBoot | None:
    """None for any other Secret."""
    metadata = raw["metadata"]
    if not (text := (metadata.get("annotations") or {}).get(BOOT)):
        return None
    try:
        boot = WatchedBoot.model_validate_json(text)
    except ValidationError:
        return None
    return boot if metadata["name"] == secret_name(boot.host) else None


async def load(kube: Kube, namespace: str, host: str) -> ConsoleLines | None:
    secret = await kube.get(Secret, namespace, secret_name(host))
    try:
        return ConsoleLines.model_validate_json(secret.value(KEY)) if secret else None
    except ValidationError:
        return None


async def store(kube: Kube, host: Host, lines: ConsoleLines) -> None:
    name, annotations = secret_name(host.name), {BOOT: lines.boot.model_dump_json()}
    data = {KEY: base64.b64encode(lines.model_dump_json().encode()).decode()}
    if found := await kube.get(Secret, host.namespace, name):
        if BOOT in found.metadata.annotations:  # else it is somebody's own
            await kube.patch(found, {"metadata": {"annotations": annotations}, "data": data})
        return
    owner = {"apiVersion": Host.KIND.api_version, "kind": Host.KIND.name, "name": host.name, "uid": host.metadata.uid}
    metadata = {"name": name, "annotations": annotations, "ownerReferences": [owner]}
    await kube.request(
        "POST", path_of(Secret.KIND, host.namespace), {"metadata": metadata, "type": SECRET_TYPE, "data": data}
    )
