"""`temper support-bundle`: all that someone else needs to see what is wrong, and no secret."""

import io
import json
import os
import tarfile
import time
from collections.abc import Awaitable
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from temper.api.base import Json, Kind, now
from temper.api.fields import checked_name
from temper.api.problems import UserError
from temper.clients.kubernetes import Kube, KubeError, Unreadable, path_of
from temper.clients.temporal import TEMPORAL_ERRORS
from temper.commands.diagnose import doctor, history
from temper.commands.diagnose.causes import needs_a_person
from temper.commands.diagnose.overview import overview
from temper.commands.diagnose.redaction import Redactor
from temper.commands.diagnose.services import reach_temporal
from temper.commands.diagnose.situation import read_situation
from temper.manifests import crds, provider

POD, EVENT = Kind("Pod", "pods", "v1"), Kind("Event", "events", "v1")
OWN_PODS = "app.kubernetes.io/part-of=temper"
LOG_TAIL = {"tailLines": "5000", "limitBytes": str(8 * 2**20)}
HISTORIES, RUNS_EACH = 50, 5


@dataclass
class Bundle:
    data: dict[str, Any] = field(default_factory=dict)
    logs: dict[str, str] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)

    async def add(self, name: str, reading: Awaitable[Any]) -> None:
        """A bundle is wanted when things are broken, so what cannot be read is only noted."""
        try:
            if found := await reading:
                (self.logs if isinstance(found, str) else self.data)[name] = found
        except (KubeError, Unreadable, UserError, *TEMPORAL_ERRORS) as error:
            self.gaps.append(f"{name}: {error}")

    def files(self) -> dict[str, str]:
        redactor = Redactor()
        about = {"temper": version("temper-metal"), "made": now().isoformat(), "leftOut": self.gaps}
        data = {name: redactor.without_values(content) for name, content in (self.data | {"about": about}).items()}
        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        return {
            f"{name}.yaml": yaml.dump(redactor.without_quotes(content), Dumper=dumper, sort_keys=False, width=2**20)
            for name, content in data.items()
        } | {f"{name}.log": _without_secrets(redactor, text) for name, text in self.logs.items()}


def _without_secrets(redactor: Redactor, log: str) -> str:
    def cleaned(line: str) -> str:
        try:  # in JSON a secret may be escaped
            fields = json.loads(line).items()
            return json.dumps(
                {key: redactor.prose(value if isinstance(value, str) else repr(value)) for key, value in fields}
            )
        except (ValueError, AttributeError, RecursionError):
            return redactor.prose(line)

    return "".join(f"{cleaned(line)}\n" for line in log.splitlines())


async def gather(kube: Kube, namespace: str | None, home: str) -> Bundle:
    bundle, scope, home = Bundle(), namespace and checked_name(namespace), checked_name(home)
    await kube.request("GET", "/version")  # without the API server there would be nothing in it
    await bundle.add("doctor", _doctor(kube, scope, home))
    await bundle.add("status", _status(kube, scope))
    for kind in (definition.model.KIND for definition in (*crds.DEFINITIONS, *provider.DEFINITIONS)):
        await bundle.add(f"objects/{kind.plural}", _objects(kube, kind, scope))
    await bundle.add("events", _events(kube, scope))
    await bundle.add("histories", _histories(kube, scope))
    await bundle.add("pods", _pods(kube, home))
    for pod in bundle.data.get("pods", ()):
        for container in pod["containers"]:
            path, query = path_of(POD, home, pod["name"]) + "/log", LOG_TAIL | {"container": container["name"]}
            name = f"logs/{pod['name']}.{container['name']}"
            await bundle.add(name, kube.read_text(path, query))
            if container.get("restartCount"):
                await bundle.add(f"{name}.previous", kube.read_text(path, query | {"previous": "true"}))
    return bundle


async def _doctor(kube: Kube, namespace: str | None, home: str) -> list[Json]:
    return [check.to_json() for check in await doctor.examine(kube, namespace, home)]


async def _status(kube: Kube, namespace: str | None) -> Json:
    return overview(await read_situation(kube, namespace)).to_json()


async def _objects(kube: Kube, kind: Kind, namespace: str | None) -> list[Json]:
    try:
        return (await kube.list_raw(kind, namespace))[0]
    except KubeError as error:
        if error.status == 404 and kind.name.startswith("Temper"):  # Cluster API is not in use
            return []
        raise


async def _events(kube: Kube, namespace: str | None) -> list[Json]:
    events, _ = await kube.list_raw(EVENT, namespace, fields="source=temper")
    kept = ("lastTimestamp", "involvedObject", "type", "reason", "message")
    return [
        {key: event.get(key) for key in kept}
        for event in sorted(events, key=lambda event: event["lastTimestamp"] or "")
    ]


async def _histories(kube: Kube, namespace: str | None) -> list[Json]:
    """Timelines, since the histories themselves hold the steps' inputs, and so images' URLs."""
    stuck = [resource for resource in (await read_situation(kube, namespace)).resources if needs_a_person(resource)][
        :HISTORIES
    ]
    client, runs = await reach_temporal(), dict[str, Json]()
    for resource in stuck:
        query = history.query_for(resource.KIND.name, resource.namespace, resource.name)
        runs |= {run.run: run.to_json() for run in await history.runs_of(client, query, RUNS_EACH)}
    return list(runs.values())


async def _pods(kube: Kube, home: str) -> list[Json]:
    """Leaves out the pods' specs, whose variables and arguments may hold anything."""
    return [
        {
            "name": pod["metadata"]["name"],
            "phase": pod["status"].get("phase"),
            "conditions": pod["status"].get("conditions"),
            "containers": pod["status"].get("containerStatuses", []),
        }
        for pod in (await kube.list_raw(POD, home, labels=OWN_PODS))[0]
    ]


def check_destination(file: Path) -> None:
    if file.exists():
        raise UserError(f"{file} exists. Name another file.")
    if not file.parent.is_dir():
        raise UserError(f"There is no folder {file.parent}. Create it first.")


def write(file: Path, files: dict[str, str]) -> None:
    with (
        open(file, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream,
        tarfile.open(fileobj=stream, mode="w:gz") as archive,
    ):
        for name, text in sorted(files.items()):
            entry, content = tarfile.TarInfo(f"temper-support/{name}"), text.encode(errors="replace")
            entry.size, entry.mtime = len(content), int(time.time())
            archive.addfile(entry, io.BytesIO(content))
