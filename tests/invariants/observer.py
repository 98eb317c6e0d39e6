"""Gathers the checker's observations from a lab. It decides nothing."""

import asyncio
import contextlib
import itertools
import json
import ssl
import threading
import time
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import urlsplit

import aiohttp
import psutil

from tests.invariants.observations import Change, Deed, End, Rack, Restored, Started, Text

TEMPER = "apis/temper.metal/v1alpha1"
# Machines come first: what is listed after one has gone is then known to have outlived it.
KINDS = {
    "MetalMachine": (TEMPER, "metalmachines"),
    "TemperMachine": ("apis/infrastructure.cluster.x-k8s.io/v1alpha1", "tempermachines"),
    "Host": (TEMPER, "hosts"),
    "MachineClass": (TEMPER, "machineclasses"),
    "NodeSet": (TEMPER, "nodesets"),
    "NodeRollout": (TEMPER, "noderollouts"),
    "AddressLease": (TEMPER, "addressleases"),
    "Secret": ("api/v1", "secrets"),
    "Pod": ("api/v1", "pods"),
    "Node": ("api/v1", "nodes"),
    "VolumeAttachment": ("apis/storage.k8s.io/v1", "volumeattachments"),
    "Machine": ("apis/cluster.x-k8s.io/v1beta2", "machines"),
    "CustomResourceDefinition": ("apis/apiextensions.k8s.io/v1", "customresourcedefinitions"),
    "Namespace": ("api/v1", "namespaces"),
}
CLUSTER_WIDE = ("nodes", "volumeattachments", "customresourcedefinitions", "namespaces")
OF_CLUSTER_API = ("TemperMachine", "Machine")
COMMANDS = ("Reprovision", "Reboot", "Retry")
PROCESSES = ("worker*", "watcher*", "gateway*")


def _accepting(kind):
    """Lists CRDs without their schemas, which are large."""
    metadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
    return {"Accept": metadata} if kind == "CustomResourceDefinition" else {}


class Observer:
    """Watches one world, from now until `finish`."""

    def __init__(self, world):
        self._world, self._began = world, time.time()
        self._logs = {log: log.stat().st_size for log in self._files("logs")}
        self._changes, self._known = [], {kind: {} for kind in KINDS}
        self._restores, self._listed_after = 0, dict.fromkeys(KINDS, 0)
        self._loop, self._ending, self._failure = asyncio.new_event_loop(), asyncio.Event(), None
        self._crds_changed = asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def finish(self, *, calm=False):
        """The observations, in order. The lab's parts must be up."""
        ended = time.time()
        self._loop.call_soon_threadsafe(self._ending.set)
        self._thread.join()
        self._loop.close()
        if self._failure:
            raise self._failure
        world = self._world
        for kind in KINDS:
            answer = world.api.get(self._url(kind), headers=_accepting(kind))
            assert answer.status_code in (200, 404), answer.text
            if answer.ok:
                self._take_list(kind, answer.json())
        records, servers = world.all("Record"), world.lab.servers()
        end = End(
            ended,
            calm,
            media=frozenset(server["name"] for server in servers if server["media"]),
            records=frozenset(record["spec"]["id"] for record in records),
        )
        texts = {"the Records": json.dumps(records), "the Events": json.dumps(world.all("Event"))} | self._processes()
        observations = [
            Rack(self._began, {urlsplit(server["bmc"]).port: server["name"] for server in servers}),
            *self._in_order(),
            *(Deed(**line) for line in world.lab.rack_log() if line["at"] >= self._began),
            *(Text(ended, place, text) for place, text in texts.items()),
            *world.temporal(self._from_temporal),
            *world.told,
            end,
        ]
        return sorted(observations, key=lambda seen: seen.at)

    def note_restore(self, taken):
        """Call it while Kubernetes is stopped, once etcd has been put back to a snapshot."""
        self._restores += 1
        self._world.told.append(Restored(time.time(), taken))

    def has_seen_go(self, kind, name):
        return any(change.gone and (change.kind, change.name) == (kind, name) for _, change in list(self._changes))

    def _in_order(self):
        """Orders the watches' changes by etcd's revision, and dates none of them later than one that follows it."""
        changes = [change for _, change in sorted(self._changes, key=lambda entry: entry[0])]
        times = list(itertools.accumulate((change.at for change in reversed(changes)), min))
        return [replace(change, at=at) for change, at in zip(changes, reversed(times), strict=True)]

    # Kubernetes

    def _url(self, kind):
        root, plural = KINDS[kind]
        scope = "" if plural in CLUSTER_WIDE else f"/namespaces/{self._world.namespace}"
        return f"https://{self._world.lab.folder.address('kubernetes')}/{root}{scope}/{plural}"

    def _run(self):
        try:
            self._loop.run_until_complete(self._watch_all())
        except Exception as failure:
            self._failure = failure

    async def _watch_all(self):
        api = self._world.api
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=api.verify))
        options = {"headers": {"Authorization": api.headers["Authorization"]}, "timeout": aiohttp.ClientTimeout()}
        session = aiohttp.ClientSession(connector=connector, read_bufsize=2**22, **options)
        async with session, asyncio.TaskGroup() as group:
            watches = [group.create_task(self._watch(session, kind)) for kind in KINDS]
            await self._ending.wait()
            for watch in watches:
                watch.cancel()

    async def _watch(self, session, kind):
        """Watches one kind across restarts of the API server, and waits for a kind that is not installed."""
        while True:
            with contextlib.suppress(aiohttp.ClientError, OSError, json.JSONDecodeError):
                async with session.get(self._url(kind), headers=_accepting(kind), raise_for_status=True) as answer:
                    version = self._take_list(kind, await answer.json())
                query = {"watch": "true", "resourceVersion": version}
                async with session.get(self._url(kind), params=query, raise_for_status=True) as stream:
                    async for line in stream.content:
                        event = json.loads(line)
                        if event["type"] == "ERROR":
                            break
                        self._take(kind, event["object"], gone=event["type"] == "DELETED")
            await asyncio.sleep(0.2)
            while kind in OF_CLUSTER_API and not self._is_installed(kind):
                self._crds_changed.clear()
                await self._crds_changed.wait()

    def _is_installed(self, kind):
        root, plural = KINDS[kind]
        name = f"{plural}.{root.split('/')[1]}"
        return any(crd["metadata"]["name"] == name for crd in self._known["CustomResourceDefinition"].values())

    def _take_list(self, kind, listing):
        version, items = listing["metadata"]["resourceVersion"], listing["items"] or []
        lost, self._listed_after[kind] = self._listed_after[kind] < self._restores, self._restores
        for uid in self._known[kind].keys() - {obj["metadata"]["uid"] for obj in items}:
            self._take(kind, self._known[kind][uid], gone=True, lost=lost, version="0" if lost else version)
        for obj in items:
            if self._known[kind].get(obj["metadata"]["uid"], {}).get("metadata") != obj["metadata"]:
                self._take(kind, obj, listed=True)
        return version

    def _take(self, kind, obj, *, gone=False, listed=False, lost=False, version=None):
        obj = {"metadata": obj["metadata"]} if kind == "CustomResourceDefinition" else obj  # its schema is large
        self._known[kind][obj["metadata"]["uid"]] = obj
        if gone:
            del self._known[kind][obj["metadata"]["uid"]]
        if kind == "CustomResourceDefinition":
            self._crds_changed.set()
        self._world.note_change(kind, obj["metadata"]["name"])
        change = Change(time.time(), kind, obj, gone, listed, lost)
        self._changes.append(((self._restores, int(version or obj["metadata"]["resourceVersion"])), change))

    # Temporal, and Temper's processes

    async def _from_temporal(self, client):
        since, namespace = datetime.fromtimestamp(self._began, UTC).isoformat(), self._world.namespace
        found, asked = [], set()
        for run in sorted(
            [run async for run in client.list_workflows(f"StartTime >= '{since}'")], key=lambda run: run.start_time
        ):
            is_command = run.workflow_type in COMMANDS and run.parent_id is None
            if not is_command and f"/{namespace}/" not in run.id:
                continue
            events = (await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()).events
            # Payloads are plain JSON, so the wire form holds them decoded.
            text = b"".join(event.SerializeToString() for event in events).decode(errors="replace")
            found.append(Text(run.start_time.timestamp(), f"the history of {run.id} ({run.run_id})", text))
            start = events[0].workflow_execution_started_event_attributes
            # A run that was reset or continued is the same request.
            if is_command and start.input.payloads and start.first_execution_run_id not in asked:
                asked.add(start.first_execution_run_id)
                target = json.loads(start.input.payloads[0].data or "null")
                if isinstance(target, dict) and target.get("namespace") == namespace:
                    found.append(Started(run.start_time.timestamp(), run.workflow_type, namespace, target.get("name")))
        return found

    def _files(self, folder):
        return [file for pattern in PROCESSES for file in (self._world.lab.folder / folder).glob(pattern)]

    def _processes(self):
        texts = {}
        for log in self._files("logs"):
            with log.open("rb") as file:
                file.seek(self._logs.get(log, 0))
                texts[log.name] = file.read().decode(errors="replace")
        for file in self._files("pids"):
            with contextlib.suppress(psutil.Error):
                texts[f"the command line of {file.name}"] = " ".join(
                    psutil.Process(int(file.read_text().split()[0])).cmdline()
                )
        return texts
