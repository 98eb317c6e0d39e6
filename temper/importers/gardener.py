"""Gardener's MachineDeployment, as a NodeSet. It is paused, since it would install on free Hosts."""

from temper.api.node_set import MAX_MEMBERS, Disruption, NodeSet, NodeSetSpec
from temper.importers import values
from temper.importers.job import Job
from temper.importers.manifests import Manifest
from temper.importers.output import flagged
from temper.importers.source import Field

_OF_THE_CLASS = {
    "nodeTemplate": "kubernetes.nodeTemplate",
    "creationTimeout": "health.joinTimeout",
    "healthTimeout": "health.unhealthyTimeout",
    "nodeConditions": "health.conditions",
    "drainTimeout": "drain.timeout",
}


def convert_all(job: Job) -> None:
    for deployment in job.manifests.use_all("MachineDeployment.machine.sapcloud.io"):
        _convert(job, deployment)


def _convert(job: Job, source: Manifest) -> None:
    spec, machine = source.spec, source.spec.at("template.spec")
    theirs = machine["class"]
    if job.options.machine_class is None:
        theirs["kind"].accept("machineclass")
        theirs["name"].note(
            "Gardener's class describes a cloud's VMs. Write a MachineClass of this name, or give --class."
        )
    for key, ours in _OF_THE_CLASS.items():
        machine[key].drop(f"Set {ours} in the MachineClass.")
    spec["paused"].accept("true")
    made = spec.build(
        NodeSetSpec,
        machine_class=job.options.machine_class or theirs["name"].need(values.name),
        replicas=spec["replicas"].take(values.whole(0, MAX_MEMBERS)),
        disruption=_disruption(spec["strategy"]),
    )
    job.output.add(source.root, NodeSet, flagged(source.metadata(), pause=True), made)


def _disruption(strategy: Field) -> Disruption | None:
    strategy["type"].accept("rollingupdate", "inplaceupdate")
    update = strategy["rollingUpdate"] or strategy["inPlaceUpdate"]
    if not update["maxSurge"].accept("0", "0%"):
        update["maxSurge"].drop("Temper updates servers in place, with no spare.")
    most = update["maxUnavailable"]
    if most.text in ("0", "0%"):
        most.drop("With no spare server, one machine at a time must be down.")
        return None
    return most.build(Disruption, max_unavailable=most.take(_amount))


def _amount(text: str) -> int | str:
    return f"{values.whole(1, 100)(text[:-1])}%" if text.endswith("%") else values.whole(1)(text)
