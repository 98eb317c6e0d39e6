"""Reads sets, their members and their inputs. The workers and the CLI share it, so that both make the same plan."""

import asyncio

from temper.api.core import ConfigMap, Secret
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.machine_class import MachineClass, MachineClassSpec
from temper.api.node_rollout import NodeRolloutSpec
from temper.api.node_service import NodeService
from temper.api.node_set import NodeSet, ServiceRef
from temper.api.problems import Problem, Reason, Waiting, unreadable_spec
from temper.api.subnet import AddressLease, Subnet
from temper.clients.kubernetes import Kube, KubeError
from temper.clients.pins import read_pins
from temper.clients.profiles import read_profiles
from temper.clients.records import Records
from temper.rules.fleet import checkouts, revisions
from temper.rules.fleet.budget import Budget, budget_name
from temper.rules.fleet.installed import may_use_installed
from temper.rules.fleet.members import Member, members_of
from temper.rules.fleet.registry_mirrors import MACHINE_CONFIG_NAME, MachineConfig
from temper.rules.fleet.rollout_targets import SetView, services_for
from temper.rules.hosts.identity import own_facts
from temper.state.fleet_record import SetFacts, SetRecord
from temper.state.record import HostRecord, MachineRecord
from temper.state.revision import Revision
from temper.state.service_record import ServiceRecord


async def read_members(kube: Kube, namespace: str) -> list[Member]:
    """All machines of the namespace, whether or not a set has them."""
    records = Records(kube)
    machines, own, servers, hosts, leases, subnets = await asyncio.gather(
        kube.list_all(MetalMachine, namespace),
        records.list_all(MachineRecord, namespace),
        records.list_all(HostRecord, namespace),
        kube.list_all(Host, namespace),
        kube.list_all(AddressLease, namespace),
        kube.list_all(Subnet, namespace),
    )
    return members_of(
        machines, (record.spec for record in own), (record.spec for record in servers), hosts, leases, subnets
    )


async def read_member(kube: Kube, namespace: str, name: str) -> Member | None:
    """One machine, without its addresses."""
    records = Records(kube)
    machine, record = await asyncio.gather(
        kube.get(MetalMachine, namespace, name), records.get(MachineRecord, namespace, name)
    )
    if machine is None or record is None or record.spec.host is None:
        return members_of([machine], [record.spec] if record else [], [])[0] if machine else None
    server, host = await asyncio.gather(
        records.get(HostRecord, namespace, record.spec.host), kube.get(Host, namespace, record.spec.host)
    )
    return members_of([machine], [record.spec], [server.spec] if server else [], [host] if host else [])[0]


async def read_set(kube: Kube, namespace: str, name: str | None) -> tuple[NodeSet | None, SetFacts | None]:
    if name is None:
        return None, None
    node_set, record = await asyncio.gather(
        kube.get(NodeSet, namespace, name), Records(kube).get(SetRecord, namespace, name)
    )
    return node_set, own_facts(node_set, record.spec) if node_set and record else None


async def read_inputs(kube: Kube, node_set: NodeSet, refs: list[ServiceRef]) -> revisions.Inputs:
    namespace = node_set.namespace
    found = await asyncio.gather(*(kube.get(NodeService, namespace, name) for name in {ref.name for ref in refs}))
    services = {service.name: service.spec for service in found if service}

    async def read(source: revisions.Source) -> ConfigMap | Secret | None:
        model: type[ConfigMap | Secret] = source.model
        return await kube.get(model, namespace, source.name)

    wanted = revisions.sources_of(node_set, services.values())
    contents = await asyncio.gather(*map(read, wanted))
    sources = {source: content for source, content in zip(wanted, contents, strict=True) if content}
    mirrored = node_set.spec.registries and node_set.spec.registries.open_shift
    installed = [name for name, spec in services.items() if may_use_installed(spec)]
    records = await asyncio.gather(*(Records(kube).get(ServiceRecord, namespace, name) for name in installed))
    readings = {record.spec.name: record.spec for record in records if record}
    return revisions.Inputs(services, sources, await _machine_config(kube) if mirrored else None, readings)


async def _machine_config(kube: Kube) -> MachineConfig | None:
    try:
        return await kube.get(MachineConfig, "", MACHINE_CONFIG_NAME)
    except KubeError as error:
        if error.status != 404:  # this is no OpenShift
            raise
        return None


async def read_revision(kube: Kube, node_set: NodeSet, refs: list[ServiceRef]) -> Revision:
    """The revision that the set's present inputs give."""
    if node_set.fault:
        raise Waiting.of(unreadable_spec(node_set.fault))
    frozen = revisions.freeze(node_set, refs, await read_inputs(kube, node_set, refs))
    if isinstance(frozen, Revision):
        return frozen
    faults = " ".join(fault.message for fault in frozen)
    raise Waiting(frozen[0].reason, f"The set {node_set.name} lacks an input. {faults}", frozen[0].remedy)


async def read_classes(kube: Kube, namespace: str, members: list[Member]) -> dict[str, MachineClassSpec]:
    names = {member.machine.spec.machine_class for member in members if member.machine.spec.machine_class}
    found = await asyncio.gather(*(kube.get(MachineClass, namespace, name) for name in names))
    return {machine_class.name: machine_class.spec for machine_class in found if machine_class}


def budget_of(node_set: NodeSet, all_sets: list[NodeSet], everyone: list[Member]) -> Budget:
    others = [
        other for other in all_sets if other.name != node_set.name and budget_name(other) == budget_name(node_set)
    ]
    sets = sorted([node_set, *others], key=lambda sharer: sharer.name)
    names = {sharer.name for sharer in sets}
    return Budget(sets, [member for member in everyone if member.machine.node_set in names], [])


async def read_views(kube: Kube, namespace: str, spec: NodeRolloutSpec) -> list[SetView]:
    """All that a rollout is planned from."""
    everyone, all_sets = await asyncio.gather(read_members(kube, namespace), kube.list_all(NodeSet, namespace))
    views, profiles = [], await read_profiles(kube, namespace) if spec.hardware else []
    for name in dict.fromkeys(spec.node_sets):
        node_set, facts = await read_set(kube, namespace, name)
        if problem := _why_not(name, namespace, node_set, facts):
            raise Waiting.of(problem)
        assert node_set
        assert facts
        members = [member for member in everyone if member.machine.node_set == name and member.name in facts.members]
        present = {member.name for member in members}
        absent = [member for member, known in facts.members.items() if member not in present and known.id is None]
        members = [member for member in members if member.grace is None]
        revision = await read_revision(kube, node_set, services_for(spec, node_set))
        if problem := checkouts.why_stale(revision.fingerprint, {member.site for member in members}):
            raise Waiting.of(problem)
        classes = await read_classes(kube, namespace, members)
        budget, pins = budget_of(node_set, all_sets, everyone), await read_pins(kube, namespace, classes)
        views.append(SetView(node_set, revision, members, absent, classes, budget, pins, facts.values, profiles))
    return views


def _why_not(name: str, namespace: str, node_set: NodeSet | None, facts: SetFacts | None) -> Problem | None:
    if node_set is None or node_set.deleting:
        message = f"There is no NodeSet {name} in the namespace {namespace}."
        return Problem(reason=Reason.INPUT_MISSING, message=message, remedy="See `kubectl get nodesets -A`.")
    if node_set.paused:
        remedy = "Remove its annotation temper.metal/paused."
        return Problem(reason=Reason.PAUSED, message=f"NodeSet {name} is paused.", remedy=remedy)
    if facts is None or facts.generation != node_set.metadata.generation:
        message = f"Temper has yet to take up NodeSet {name} as it is now."
        return Problem(reason=Reason.QUEUED, message=message, remedy="If this lasts, look at the set's status.")
    return None
