"""Reads a machine of either kind. A TemperMachine is a MetalMachine to its readers, and comes with its owners."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import TypeVar

from temper.api.base import Object
from temper.api.cluster_api import CLUSTER_NAME, CLUSTERS, MACHINES, owner_name
from temper.api.infrastructure import Owners, TemperCluster, TemperMachine
from temper.api.machine import MachineKind, MetalMachine
from temper.clients.kubernetes import Kube, KubeError
from temper.clients.records import Records
from temper.state.record import MachineRecord

T = TypeVar("T", bound=Object)
V = TypeVar("V")


async def get_machine(kube: Kube, kind: str, namespace: str, name: str) -> MetalMachine | None:
    if kind == MetalMachine.KIND.name:
        return await kube.get(MetalMachine, namespace, name)
    machine = await kube.get(TemperMachine, namespace, name)
    return await _with_owners(kube, machine) if machine else None


async def read_machine(
    kube: Kube, namespace: str, name: str, kind: str | None = None
) -> tuple[MetalMachine | None, MachineRecord | None]:
    """The machine, and the Record of that name, which may be another machine's. `kind` defaults to the Record's."""
    asked = kind or MetalMachine.KIND.name
    machine, record = await asyncio.gather(
        get_machine(kube, asked, namespace, name), Records(kube).get(MachineRecord, namespace, name)
    )
    if kind is None and record and record.spec.kind != asked:
        machine = await get_machine(kube, record.spec.kind, namespace, name)
    return machine, record


async def list_machines(kube: Kube, namespace: str) -> list[MetalMachine]:
    return await of_both_kinds(lambda model: kube.list_all(model, namespace))


async def of_both_kinds(listing: Callable[[type[MetalMachine]], Awaitable[list[MetalMachine]]]) -> list[MetalMachine]:
    """MetalMachines and TemperMachines, the latter without their Cluster API owners."""

    async def of_cluster_api() -> list[MetalMachine]:
        try:
            return await _if_permitted(listing(TemperMachine)) or []
        except KubeError as error:
            if error.status != 404:
                raise
            return []

    metal, others = await asyncio.gather(listing(MetalMachine), of_cluster_api())
    return [*metal, *others]


async def namesakes(kube: Kube, namespace: str, name: str) -> list[MetalMachine]:
    """The machines of this name: at most one of each kind."""
    metal, other = await asyncio.gather(
        kube.get(MetalMachine, namespace, name), _if_permitted(get_served(kube, (TemperMachine,), namespace, name))
    )
    return [machine for machine in (metal, other and await _with_owners(kube, other)) if machine]


async def _if_permitted(reading: Awaitable[V]) -> V | None:
    """None on HTTP 403: an account without rights to Cluster API's kinds is refused even where they are absent."""
    try:
        return await reading
    except KubeError as error:
        if error.status != 403:
            raise
        return None


def kind_of(machine: MetalMachine) -> MachineKind:
    return "TemperMachine" if isinstance(machine, TemperMachine) else "MetalMachine"


async def _with_owners(kube: Kube, machine: TemperMachine) -> TemperMachine:
    namespace = machine.namespace
    owner = await get_served(kube, MACHINES, namespace, owner_name(machine, "Machine"))
    cluster = await get_served(kube, CLUSTERS, namespace, machine.cluster_name(owner))
    infrastructure = await get_served(kube, (TemperCluster,), namespace, cluster.temper_cluster if cluster else None)
    return machine.owned_by(Owners(owner, cluster, infrastructure))


async def get_served(kube: Kube, versions: Sequence[type[T]], namespace: str, name: str | None) -> T | None:
    """Reads the object in the first of `versions` that is served. A kind whose CRD is absent has no objects."""
    for model in versions if name else ():
        try:
            return await kube.get(model, namespace, name or "")
        except KubeError as error:
            if error.status != 404:
                raise
    return None


async def deleted_owners(kube: Kube, namespace: str, cluster: str) -> dict[str, datetime]:
    """Since when each Machine of a cluster is being deleted."""
    for model in MACHINES:
        try:
            listing = kube.list_raw(model.KIND, namespace, labels=f"{CLUSTER_NAME}={cluster}", only_metadata=True)
            items, _ = await listing
        except KubeError as error:
            if error.status != 404:
                raise
        else:
            times = {item["metadata"]["name"]: item["metadata"].get("deletionTimestamp") for item in items}
            return {name: datetime.fromisoformat(time) for name, time in times.items() if time}
    return {}


async def list_served(kube: Kube, versions: Sequence[type[T]], namespace: str) -> list[T]:
    for model in versions:
        try:
            return await kube.list_all(model, namespace)
        except KubeError as error:
            if error.status != 404:
                raise
    return []
