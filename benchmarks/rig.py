"""A lab as the benchmarks drive it and read it."""

import asyncio
import contextlib
import http.client
from collections import Counter
from collections.abc import AsyncIterator, Callable, Container, Iterable
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample
from rich.console import Console
from temporalio.client import Client

from benchmarks.meter import Meter
from temper.api.base import Json, Kind
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass
from temper.clients.informer import Informer, Key
from temper.clients.kubernetes import Kube, path_of
from temper.lab.folder import BmcProtocol, Delays, Folder, worker_names
from temper.lab.lab import Lab
from temper.lab.parts import parts_of

NAMESPACE = "default"
TEMPER = ("worker", "watcher", "gateway")
CLIENTS = 8
OF_OBJECTS = "WorkflowType != 'PollPower'"  # in a large fleet one of those always runs
UNCONVERGED = f"ExecutionStatus = 'Running' AND {OF_OBJECTS}"
PATIENCE = 7200


class Rig:
    def __init__(self, lab: Lab, kube: Kube, temporal: Client) -> None:
        self.lab = lab
        self.kube = kube
        self.temporal = temporal
        self.processes = [*worker_names(lab.folder.plan.workers), "watcher", "gateway"]
        """Temper's own."""

    def pids(self) -> dict[str, list[int]]:
        processes = (process for part in parts_of(self.lab.folder).values() for process in part.processes)
        return {process.name: [found.pid] for process in processes if (found := process.find())}

    def meter(self) -> Meter:
        pids = self.pids()
        controllers = pids.pop("kube-controller-manager") + pids.pop("kube-scheduler")
        return Meter(pids | {"controllers": controllers, "control": [pids[name][0] for name in self.processes]})

    def manifests(self, file: str) -> list[Json]:
        return list(yaml.load_all((self.lab.folder / file).read_text(), yaml.CSafeLoader))

    async def create(self, objects: Iterable[Json]) -> None:
        """In their order, a few at a time."""
        due = iter(objects)

        async def client() -> None:
            for manifest in due:
                plural = manifest["kind"].lower() + ("es" if manifest["kind"].endswith("s") else "s")
                await self.kube.request(
                    "POST", path_of(Kind(manifest["kind"], plural, manifest["apiVersion"]), NAMESPACE), manifest
                )

        await asyncio.gather(*(client() for _ in range(CLIENTS)))

    async def add_class(self, name: str = "lab", **changes: object) -> None:
        """Add the class `lab` first: it creates the Secrets that the others share."""
        *needs, machine_class = self.manifests("class.yaml")
        machine_class["metadata"]["name"] = name
        machine_class["spec"] = {key: value for key, value in (machine_class["spec"] | changes).items() if value}
        await self.create([*needs, machine_class] if name == "lab" else [machine_class])
        await self.until(MachineClass.KIND, 1, lambda status: bool(status.get("specValid")), [name])

    async def add_hosts(self) -> None:
        await self.create(self.manifests("hosts.yaml"))
        await self.until(Host.KIND, self.lab.folder.plan.servers, lambda status: status.get("state") == "Available")

    async def add_machines(self, names: Iterable[str], of: str = "lab") -> None:
        head = {"apiVersion": MetalMachine.KIND.api_version, "kind": MetalMachine.KIND.name}
        await self.create(head | {"metadata": {"name": name}, "spec": {"machineClass": of}} for name in names)

    async def until_running(self, count: int, among: Container[str] = ()) -> None:
        await self.until(MetalMachine.KIND, count, lambda status: status.get("phase") == "Running", among)

    async def until(self, kind: Kind, count: int, holds: Callable[[Json], bool], among: Container[str] = ()) -> None:
        """Waits until `holds` is true of the status of `count` objects."""
        found, enough = set(), asyncio.Event()

        def notice(key: Key, raw: Json | None) -> None:
            if raw and holds(raw.get("status", {})) and (not among or key[1] in among):
                found.add(key)
            if len(found) >= count:
                enough.set()

        async with asyncio.timeout(PATIENCE), asyncio.TaskGroup() as tasks:
            following = tasks.create_task(Informer(self.kube, kind, notice).run())
            await enough.wait()
            following.cancel()

    async def until_converged(self) -> None:
        async with asyncio.timeout(PATIENCE):
            while await self.workflows(UNCONVERGED):  # noqa: ASYNC110  (Temporal has no watch)
                await asyncio.sleep(0.2)

    async def workflows(self, query: str = "") -> int:
        return (await self.temporal.count_workflows(query)).count

    def api_requests(self) -> Counter[str]:
        return api_requests(self.lab.folder, self.processes)

    def rack_count(self, what: str) -> int:
        return sum(server[what] for server in self.lab.servers())


def api_requests(folder: Folder, processes: Iterable[str] = TEMPER) -> Counter[str]:
    """By method, as Temper's processes have counted them."""
    counts: Counter[str] = Counter()
    for name in processes:
        for sample in metrics_of(folder, name):
            if sample.name == "temper_kubernetes_requests_total":
                counts[sample.labels["method"]] += int(sample.value)
    return counts


def metrics_of(folder: Folder, process: str) -> list[Sample]:
    with contextlib.closing(http.client.HTTPConnection(folder.address(f"{process}-status"))) as port:
        port.request("GET", "/metrics")
        families = text_string_to_metric_families(port.getresponse().read().decode())
    return [sample for family in families for sample in family.samples]


@contextlib.asynccontextmanager
async def rig(
    folder: Path, servers: int, bmc: BmcProtocol = "redfish", delays: Delays | None = None, workers: int = 1
) -> AsyncIterator[Rig]:
    lab = Lab(Folder(folder))
    lab.up(Console(), servers, workers, instant=True, delays=delays, bmc=bmc)
    try:
        async with await Kube.connect(lab.folder / "kubeconfig") as kube:
            yield Rig(lab, kube, await Client.connect(lab.folder.address("temporal")))
    finally:
        lab.down()
