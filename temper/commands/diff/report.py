"""Compares what Temper would do with the cluster as it is, and as it would be."""

import asyncio
from typing import Literal

from temper.api.base import Json, Metadata, Model, now
from temper.api.host import Host
from temper.api.host_profile import HostProfile
from temper.api.machine_class import MachineClass
from temper.api.node_rollout import NodeRollout
from temper.api.node_service import NodeService
from temper.api.node_set import NodeSet
from temper.api.problems import UserError, Waiting
from temper.clients.kubernetes import Kube, KubeError
from temper.clients.pins import read_pins
from temper.clients.profiles import profiles_if_allowed
from temper.clients.records import Records
from temper.clients.sets import read_members, read_revision, read_set, read_views
from temper.commands.diff.objects import Edit, ObjectChange, by_key, declared_namespaces, edits_by, pruned
from temper.commands.diff.overlay import Key, Overlay
from temper.rules.fleet import checkouts, rollout_plan
from temper.rules.fleet.forecast import Effect, Fleet, SetState, news
from temper.rules.fleet.installed import body_of
from temper.rules.hosts.choice import Candidate, reported_platforms
from temper.rules.hosts.identity import own_facts
from temper.rules.hosts.profile_status import newly_differing
from temper.rules.nodes.drain import listing
from temper.state.class_record import ClassRecord
from temper.state.fleet_record import RolloutRecord, SetFacts
from temper.state.record import HostRecord
from temper.state.service_record import Checkout, ServiceFacts, ServiceRecord

_GO_AT_ONCE = (HostProfile.KIND, MachineClass.KIND, NodeService.KIND, NodeRollout.KIND)
"""The others stay, as being deleted, until Temper is done with them."""


class Report(Model):
    result: Literal["Nothing", "Changes", "DestroysData"]
    objects: list[ObjectChange]
    machines: list[Effect]
    notes: list[str]


async def compare(kube: Kube, found: list[tuple[str, Json]], namespace: str | None, prune: str | None) -> Report:
    """`prune`: the selector of what may be pruned, which is empty for all."""
    wanted, others = by_key(found, namespace, kube.default_namespace)
    namespaces = {key[1] for key in wanted} | declared_namespaces(found)
    if not namespaces:
        raise UserError("These files hold no object that Temper reads. For the folders in a folder, give -R.")
    # A namespace may have left the files with its last object. Only a selector tells its objects from others'.
    searched = {namespace} if namespace else {""} if prune else namespaces
    edits = await edits_by(kube, wanted)
    try:
        edits += await pruned(kube, set(wanted), searched, prune) if prune is not None else []
    except KubeError as error:
        raise UserError(f"The selector is not valid: {error}.") if error.status == 400 else error from None
    edits = [edit for edit in edits if edit.change]
    notes = [f"Not looked at: {listing(sorted(others - {'Namespace'}))}."] if others - {"Namespace"} else []
    if prune == "" and namespace is None:
        notes.append(f"--prune has looked only in {listing(sorted(namespaces))}. With -l it looks in all namespaces.")
    if unchecked := [f"{edit.key[0].name} {edit.key[2]}" for edit in edits if not edit.is_checked]:
        notes.append(
            f"Kubernetes has not checked {listing(unchecked)}, for lack of a namespace or of the right to write."
        )
    effects, as_applied = [], Overlay(kube, _overlay_of(edits))
    for place in sorted({edit.key[1] for edit in edits}):
        (before, known), (after, faults) = await asyncio.gather(
            _read_fleet(kube, place), _read_fleet(as_applied, place)
        )
        effects += news(before, after)
        notes += [fault for fault in faults if fault not in known] + newly_differing(before.pool, after.pool)
    return Report(
        result="DestroysData" if any(effect.destroys_data for effect in effects) else "Changes" if edits else "Nothing",
        objects=[change for edit in edits if (change := edit.change)],
        machines=effects,
        notes=notes,
    )


def _overlay_of(edits: list[Edit]) -> dict[Key, Json | None]:
    objects: dict[Key, Json | None] = {}
    for edit in edits:
        (kind, namespace, name), before, after = edit.key, edit.before, edit.after
        # It keeps its generation, so that it counts as one that Temper has taken up.
        metadata = {"creationTimestamp": now().isoformat()} | after["metadata"]
        metadata["generation"] = before["metadata"].get("generation") if before else None
        is_gone = metadata.get("deletionTimestamp") and kind in _GO_AT_ONCE
        objects[edit.key] = None if is_gone else after | {"metadata": metadata}
        if kind == MachineClass.KIND and before and before["spec"]["image"] != after["spec"]["image"]:
            objects[ClassRecord.KIND, namespace, ClassRecord.name_for(name)] = None  # it pins the old image
    return objects


async def _as_if_fetched(kube: Kube, namespace: str) -> dict[Key, Json | None]:
    """A repository that is new, or cannot be read now, only delays a rollout. What that will erase must still show."""
    objects: dict[Key, Json | None] = {}
    for service in await kube.list_readable(NodeService, namespace):
        if service.spec.git:
            record, body = await Records(kube).get(ServiceRecord, namespace, service.name), body_of(service.spec)
            checkout = checkouts.current(service.spec, record.spec if record else None)
            checkout = checkout or Checkout(body=body, commit="not fetched yet", name="", pieces=0)
            facts = ServiceFacts(name=service.name, id="", handled=body, checkout=checkout)
            metadata = Metadata(name=ServiceRecord.name_for(service.name), namespace=namespace)
            objects[ServiceRecord.KIND, namespace, metadata.name] = ServiceRecord(
                metadata=metadata, spec=facts
            ).manifest()
    return objects


async def _read_fleet(kube: Kube, namespace: str) -> tuple[Fleet, list[str]]:
    """Also returns why a set or a rollout could not be planned."""
    kube = Overlay(kube, await _as_if_fetched(kube, namespace))
    records, faults = Records(kube), []
    members, hosts, servers, classes = await asyncio.gather(
        read_members(kube, namespace),
        kube.list_all(Host, namespace),
        records.list_all(HostRecord, namespace),
        kube.list_all(MachineClass, namespace),
    )
    known = {record.spec.name: record.spec for record in servers}
    specs = {machine_class.name: machine_class.spec for machine_class in classes}
    profiles = await profiles_if_allowed(kube, namespace)
    pool = [Candidate(host, own_facts(host, known.get(host.name)), profiles) for host in hosts]
    fleet = Fleet(members, pool, [], specs, await read_pins(kube, namespace, specs))
    fleet.boots_on.update({machine_class.name: reported_platforms(machine_class) for machine_class in classes})
    for node_set in await kube.list_all(NodeSet, namespace):
        facts = None if node_set.fault else (await read_set(kube, namespace, node_set.name))[1]
        try:
            revision = await read_revision(kube, node_set, node_set.spec.services)
        except Waiting as waiting:
            revision = None
            faults.append(waiting.problem.message)
        if facts or node_set.id is None:
            fleet.sets.append(SetState(node_set, facts or SetFacts(name=node_set.name, id=""), revision))
    for rollout in await kube.list_readable(NodeRollout, namespace):
        record = await records.get(RolloutRecord, namespace, rollout.name)
        if record and record.spec.under_way and record.spec.plan:
            fleet.rollouts.append((rollout.model_copy(update={"spec": record.spec.spec}), record.spec.plan))
        elif not (record.spec.outcome if record else rollout.id):
            try:
                plan = rollout_plan.plan(rollout.spec, await read_views(kube, namespace, rollout.spec))
                fleet.rollouts.append((rollout, plan))
            except Waiting as waiting:
                faults.append(f"The rollout {rollout.name} cannot be planned yet. {waiting.problem.message}")
    return fleet, faults
