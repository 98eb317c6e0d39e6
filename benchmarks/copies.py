"""A large fleet for whatever only reads it: copies of one real Host and its running machine."""

from benchmarks.rig import NAMESPACE, TEMPER, Rig
from temper.api.base import ZONE, Json, Kind
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.clients.kubernetes import path_of
from temper.clients.many import map_concurrently
from temper.commands.adoption import MERGE

RACK = 40


async def install_model(lab: Rig) -> tuple[Json, Json]:
    """The Host and the machine to copy. It leaves Temper stopped, so that nothing mends the copies."""
    await lab.add_class()
    await lab.add_hosts()
    await lab.add_machines(["model"])
    await lab.until_running(1)
    await lab.until_converged()
    for part in TEMPER:
        lab.lab.stop(part)
    (host,), (machine,) = [(await lab.kube.list_raw(kind, NAMESPACE))[0] for kind in (Host.KIND, MetalMachine.KIND)]
    return host, machine


async def add_copies(lab: Rig, model: tuple[Json, Json], numbers: range) -> None:
    host, machine = model

    async def copy(kind: Kind, original: Json, name: str, labels: Json, status: Json) -> None:
        manifest = original | {"metadata": {"name": name, "labels": labels}}
        await lab.kube.request("POST", path_of(kind, NAMESPACE), manifest)
        await set_status(lab, kind, name, original["status"] | status)

    async def add(number: int) -> None:
        await copy(Host.KIND, host, f"host-{number}", {ZONE: f"rack-{number // RACK}"}, {"machine": f"web-{number}"})
        await copy(MetalMachine.KIND, machine, f"web-{number}", {}, {"host": f"host-{number}"})

    await map_concurrently(list(numbers), add)


async def set_status(lab: Rig, kind: Kind, name: str, status: Json) -> None:
    await lab.kube.request("PATCH", f"{path_of(kind, NAMESPACE, name)}/status", {"status": status}, MERGE)
