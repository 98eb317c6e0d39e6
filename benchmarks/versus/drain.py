"""Draining a Node whose pods have disruption budgets, against `kubectl drain`.

There are two Nodes. kubectl moves the pods from the first to the second, and Temper moves them back.
"""

import sysconfig
from pathlib import Path

from benchmarks.rig import NAMESPACE, Rig, rig
from benchmarks.versus.timing import Seconds, run, timed
from temper.api.base import Json
from temper.api.machine import MetalMachine
from temper.api.workloads import Budget, Pod
from temper.lab import tools

REPLICAS = 10
MAX_UNAVAILABLE = 3
FIRST, SECOND = "first", "second"


async def measure(folder: Path, pods: int = 100) -> Seconds:
    """Each time is from the start of the command. Temper's ends when the machine's status has the outcome."""
    apps, odd = divmod(pods, REPLICAS)
    if odd or not 1 <= apps <= 10:
        raise ValueError(f"The pods come in Deployments of {REPLICAS}, and a Node has room for ten of those.")
    async with rig(folder, 2) as lab:
        await lab.add_class()
        await lab.add_hosts()
        await lab.add_machines([FIRST, SECOND])
        await lab.until_running(2)
        await _kubectl(lab, "cordon", SECOND)
        await lab.create(manifest for number in range(apps) for manifest in _app(f"app-{number}"))

        await _prepare(lab, apps, full=FIRST, empty=SECOND)
        kubectl = await timed(_kubectl(lab, "drain", FIRST))
        await _prepare(lab, apps, full=SECOND, empty=FIRST)
        temper = await timed(_drain(lab, SECOND))
        await _require_pods(lab, SECOND, 0)
        return Seconds(temper, kubectl)


def _app(name: str) -> list[Json]:
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "none"}]}}
    specs: dict[tuple[str, str], Json] = {
        ("apps/v1", "Deployment"): {"replicas": REPLICAS, "template": template},
        ("policy/v1", "PodDisruptionBudget"): {"maxUnavailable": MAX_UNAVAILABLE},
    }
    selector = {"selector": {"matchLabels": labels}}
    return [
        {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec | selector}
        for (version, kind), spec in specs.items()
    ]


async def _prepare(lab: Rig, apps: int, *, full: str, empty: str) -> None:
    await lab.until(Budget.KIND, apps, lambda status: status.get("disruptionsAllowed") == MAX_UNAVAILABLE)
    await _require_pods(lab, full, apps * REPLICAS)
    await _kubectl(lab, "uncordon", empty)
    await lab.until_converged()


async def _require_pods(lab: Rig, node: str, count: int) -> None:
    found, _ = await lab.kube.list_raw(Pod.KIND, fields=f"spec.nodeName={node}")
    if len(found) != count:
        raise RuntimeError(f"The Node {node} has {len(found)} pods, not {count}.")


async def _kubectl(lab: Rig, *arguments: str) -> None:
    cache = f"--cache-dir={lab.lab.folder / 'data/kubectl'}"
    await run(tools.program("kubectl"), cache, *arguments, **lab.lab.environment())


async def _drain(lab: Rig, machine: str) -> None:
    def is_drained(status: Json) -> bool:
        latest: Json = status.get("lastOperation", {})
        return latest.get("type") == "Drain" and latest["state"] != "Processing"

    temper = Path(sysconfig.get_path("scripts"), "temper")
    await run(temper, "machine", "drain", machine, f"--namespace={NAMESPACE}", **lab.lab.environment())
    await lab.until(MetalMachine.KIND, 1, is_drained)
