"""All that Temper reports of a namespace, or of the whole cluster."""

import asyncio
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar, cast

from temper.api.base import ZONE, Resource
from temper.api.fields import checked_name
from temper.api.host import Host
from temper.api.host_profile import HostProfile
from temper.api.infrastructure import TemperMachine
from temper.api.machine import MetalMachine
from temper.api.node_rollout import NodeRollout
from temper.api.node_set import NodeSet
from temper.api.problems import ROUTINE, UserError
from temper.clients.kubernetes import Kube, KubeError
from temper.clients.machines import list_machines
from temper.clients.names import did_you_mean
from temper.clients.profiles import profiles_if_allowed
from temper.clients.records import Records
from temper.manifests import provider
from temper.manifests.crds import DEFINITIONS
from temper.rules.hosts.choice import Candidate
from temper.state.fleet_record import BatchState, BudgetRecord, RolloutRecord
from temper.state.record import HostFacts

R = TypeVar("R", bound=Resource)

_KINDS = [
    (definition.model, definition.short_name) for definition in DEFINITIONS if issubclass(definition.model, Resource)
]
_KINDS += [
    (definition.model, definition.short_name)
    for definition in provider.DEFINITIONS
    if definition.model is TemperMachine
]
KINDS = {model.KIND.name: model for model, _ in _KINDS}
_ALIASES = {
    "machine": "MetalMachine",
    "class": "MachineClass",
    "profile": "HostProfile",
    "set": "NodeSet",
    "service": "NodeService",
    "rollout": "NodeRollout",
}


class NoSuchObject(UserError):
    pass


@dataclass(frozen=True)
class Situation:
    resources: list[Resource]
    budgets: list[BudgetRecord]
    rollouts: list[RolloutRecord]
    fitting: dict[tuple[str | None, ...], Host | None] = field(default_factory=dict)
    """The spare Host that was found for each kind of demand, since a thousand machines may make the same."""
    in_the_way: dict[tuple[str, str], list[MetalMachine]] = field(default_factory=dict)
    """Likewise, the machines that use up each budget."""

    @cached_property
    def _by_key(self) -> dict[tuple[str, str, str], Resource]:
        return {(resource.KIND.name, resource.namespace, resource.name): resource for resource in self.resources}

    @cached_property
    def _by_kind(self) -> dict[tuple[type[Resource], str], list[Resource]]:
        found: dict[tuple[type[Resource], str], list[Resource]] = {}
        for resource in self.resources:
            found.setdefault((type(resource), resource.namespace), []).append(resource)
        return found

    @cached_property
    def _by_set(self) -> dict[tuple[str, str], list[MetalMachine]]:
        found: dict[tuple[str, str], list[MetalMachine]] = {}
        for resource in self.resources:
            if isinstance(resource, MetalMachine) and resource.node_set:
                found.setdefault((resource.namespace, resource.node_set), []).append(resource)
        return found

    @cached_property
    def in_batches(self) -> dict[tuple[str, str], set[str]]:
        """By a rollout's namespace and name: the machines of its batches that are under way."""
        return {
            (record.namespace, record.spec.name): {
                name
                for batch in record.spec.plan.batches
                if BatchState.PLANNED < batch.state < BatchState.DONE
                for name in batch.machines
            }
            for record in self.rollouts
            if record.spec.plan
        }

    @cached_property
    def spare_hosts(self) -> dict[str, list[Candidate]]:
        """By namespace: the Hosts that no machine has or names, and that wait for a person."""
        named = {
            (resource.namespace, resource.spec.host)
            for resource in self.resources
            if isinstance(resource, MetalMachine)
        }
        profiles = [resource for resource in self.resources if isinstance(resource, HostProfile)]
        found: dict[str, list[Candidate]] = {}
        for host in (resource for resource in self.resources if isinstance(resource, Host)):
            status, free = host.status, (host.namespace, host.name) not in named
            if free and status and not status.machine and status.waiting and status.waiting.reason not in ROUTINE:
                seen = HostFacts(name=host.name, id="", hardware=status.hardware)
                near = [profile for profile in profiles if profile.namespace == host.namespace]
                found.setdefault(host.namespace, []).append(Candidate(host, seen, near))
        return found

    def get(self, kind: str, namespace: str, name: str | None) -> Resource | None:
        return self._by_key.get((kind, namespace, name or ""))

    def all(self, model: type[R], namespace: str) -> list[R]:
        return cast(list[R], self._by_kind.get((model, namespace), []))

    def members(self, namespace: str, sets: set[str]) -> list[MetalMachine]:
        found = (machine for name in sets for machine in self._by_set.get((namespace, name), ()))
        return sorted(found, key=lambda machine: machine.name)

    def host_of(self, resource: Resource) -> Host | None:
        """The resource itself if it is a Host, or the Host that a machine has or asks for."""
        found: Resource | None = resource
        if isinstance(resource, MetalMachine):
            found = self.get(
                "Host", resource.namespace, (resource.status and resource.status.host) or resource.spec.host
            )
        return found if isinstance(found, Host) else None

    def machine_on(self, host: Host) -> MetalMachine | None:
        claimant = host.status.machine if host.status else None
        found = (self.get(kind, host.namespace, claimant) for kind in ("MetalMachine", "TemperMachine"))
        return next((machine for machine in found if isinstance(machine, MetalMachine)), None)

    def zone_of(self, resource: Resource) -> str:
        return (self.host_of(resource) or resource).metadata.labels.get(ZONE, "")

    def sets_of(self, resource: Resource) -> list[str]:
        match resource:
            case NodeSet():
                return [resource.name]
            case NodeRollout():
                return resource.spec.node_sets
            case MetalMachine(node_set=str(name)):
                return [name]
            case Host() if resource.status:
                machine = self.get("MetalMachine", resource.namespace, resource.status.machine)
                return self.sets_of(machine) if machine else []
        return []

    def find(self, target: str, namespace: str | None) -> Resource:
        """`KIND/NAME`, with a kind as kubectl takes it, or a name alone. Without a namespace, in any."""
        word, _, name = target.rpartition("/")
        kind = kind_meant(word) if word else None
        among = [resource for resource in self.resources if kind in (None, resource.KIND.name)]
        found = [resource for resource in among if resource.name == name]
        machines = [resource for resource in found if isinstance(resource, MetalMachine)]
        if len(found) == 2 and len(machines) == 1 and self.host_of(machines[0]) in found:
            return machines[0]  # a machine named after its Host: its chain of waits leads there anyway
        if len(found) > 1:
            choices = [label(resource) + ("" if namespace else f" -n {resource.namespace}") for resource in found]
            raise UserError(f"{name} could be {' or '.join(choices[:10])}. Say which.")
        if not found:
            where = f"the namespace {namespace}" if namespace else "any namespace"
            hint = did_you_mean(name, (resource.name for resource in among)) or (
                " -A looks in all." if namespace else ""
            )
            raise NoSuchObject(f"There is no {target} in {where}.{hint}")
        return found[0]


def label(resource: Resource) -> str:
    return f"{resource.KIND.name.lower()}/{resource.name}"


def kind_meant(word: str) -> str:
    known = _ALIASES | {
        spelling: model.KIND.name
        for model, short in _KINDS
        for spelling in (model.KIND.name.lower(), model.KIND.plural, short)
    }
    if (kind := known.get(word.lower().partition(".")[0])) is None:
        raise UserError(f"Temper has no kind {word}.{did_you_mean(word.lower(), known)}")
    return kind


async def read_situation(kube: Kube, namespace: str | None) -> Situation:
    scope, records = checked_name(namespace) if namespace else "", Records(kube)
    plain = [model for model, _ in _KINDS if not issubclass(model, MetalMachine | HostProfile)]
    lists, machines, profiles, budgets, rollouts = await asyncio.gather(
        asyncio.gather(*(kube.list_all(model, scope) for model in plain)),
        list_machines(kube, scope),
        profiles_if_allowed(kube, scope),
        records.list_all(BudgetRecord, scope),
        records.list_all(RolloutRecord, scope),
    )
    others = [obj for found in lists for obj in found if isinstance(obj, Resource)]
    return Situation([*others, *profiles, *machines], budgets, rollouts)


async def selected(kube: Kube, situation: Situation, namespace: str | None, selector: str) -> list[Resource]:
    """The API server reads the selector, so it means what it does to kubectl."""
    kinds = {resource.KIND for resource in situation.resources} | {Host.KIND}
    try:
        lists = await asyncio.gather(
            *(kube.list_raw(kind, namespace, labels=selector, only_metadata=True) for kind in kinds)
        )
    except KubeError as error:
        if error.status != 400:
            raise
        raise UserError(f"The selector is not valid: {error}.") from None
    uids = {raw["metadata"]["uid"] for found, _ in lists for raw in found}
    return [resource for resource in situation.resources if resource.metadata.uid in uids]
