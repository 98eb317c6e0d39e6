"""A person's commands for a rollout."""

import asyncio
import contextlib
import io
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass

import yaml
from pydantic import ValidationError

from temper.api.base import ZONE, Json, Metadata, Model, now
from temper.api.commands import CommandAction
from temper.api.fields import checked_name
from temper.api.node_rollout import NodeRollout, NodeRolloutSpec, NodeRolloutStatus
from temper.api.node_set import NodeSet
from temper.api.problems import UserError
from temper.clients import reports
from temper.clients.commands import send
from temper.clients.kubernetes import Conflict, Kube, KubeError
from temper.clients.names import no_such
from temper.clients.records import Records
from temper.clients.sets import read_members, read_views
from temper.clients.signing import sign
from temper.clients.watched import Watched
from temper.rules.fleet import hardware, rollout_plan, rollout_progress, rollout_targets, undo
from temper.rules.hosts.identity import own_facts
from temper.rules.nodes.drain import listing
from temper.state.fleet_record import RolloutFacts, RolloutPlan, RolloutRecord, ValueChange

PATIENCE_SECONDS = 10
MAX_MANIFEST = 4 * 2**20
MAX_SPEC = 2**20
CHANGES_TOLD = 10


@dataclass(frozen=True)
class Preview:
    spec: NodeRolloutSpec
    plan: RolloutPlan
    disks: dict[str, str]
    """What a Reimage erases on each machine. The others' disks are not written."""
    only_configured: list[str]
    """Pre-provisioned members, which Temper cannot drain, reboot or reinstall."""
    need_reimage: dict[str, list[str]]
    """Members that differ from their class, which this rollout would not mend, and how they differ."""
    coming: str | None
    machines: dict[str, "Planned"]


class Planned(Model):
    host: str | None
    zone: str | None
    changes: list[ValueChange]


def spec_from(fields: Json) -> NodeRolloutSpec:
    try:
        return NodeRolloutSpec.model_validate(fields, extra="forbid")
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "extra_forbidden":
            raise UserError(f"{first['loc'][0]} is not a field of a NodeRollout.") from None
        raise UserError(f"{first['loc'][0]} is not valid: {first['msg'].removeprefix('Value error, ')}.") from None


def spec_in(manifest: bytes, file: str) -> tuple[NodeRolloutSpec, str | None]:
    """The spec of the one NodeRollout in a file, and the namespace that it names."""
    if len(manifest) > MAX_MANIFEST:
        raise UserError(f"{file} has more than {MAX_MANIFEST // 2**20} MiB. Put the NodeRollout in a file of its own.")
    try:
        found = [
            document
            for document in yaml.safe_load_all(manifest)
            if isinstance(document, dict) and document.get("kind") == "NodeRollout"
        ]
    except (yaml.YAMLError, RecursionError) as error:
        line = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise UserError(f"{file} is not valid YAML{line}.") from None
    if len(found) != 1 or not isinstance(found[0].get("spec"), dict):
        raise UserError(f"{file} must hold exactly one NodeRollout, with a spec.")
    metadata = found[0].get("metadata")
    return spec_from(_as_json(found[0]["spec"], file)), metadata.get("namespace") if isinstance(
        metadata, dict
    ) else None


def _as_json(spec: Json, file: str) -> Json:
    """The spec as kubectl would send it. YAML aliases can make it vast, so its size is checked during encoding."""
    text = io.StringIO()
    with contextlib.suppress(ValueError, RecursionError):  # an alias makes the spec contain itself
        for piece in json.JSONEncoder(default=str, skipkeys=True).iterencode(spec):
            text.write(piece)
            if text.tell() > MAX_SPEC:
                break
        else:
            return dict(json.loads(text.getvalue()))
    raise UserError(f"The NodeRollout in {file} is too large for Kubernetes to store.")


async def spec_meant(kube: Kube, namespace: str, spec: NodeRolloutSpec) -> NodeRolloutSpec:
    """A name given without options means the NodeRollout of that name, if no NodeSet has it."""
    name = spec.node_sets[0]
    if spec != NodeRolloutSpec(node_sets=[name]) or await kube.get(NodeSet, checked_name(namespace), name):
        return spec
    rollout = await kube.get(NodeRollout, namespace, name)
    return rollout.spec if rollout else spec


async def find(kube: Kube, namespace: str, name: str) -> tuple[NodeRollout, RolloutFacts | None]:
    rollout = await kube.get(NodeRollout, checked_name(namespace), checked_name(name))
    if rollout is None:
        raise await no_such(kube, NodeRollout.KIND, namespace, name)
    record = await Records(kube).get(RolloutRecord, namespace, name)
    return rollout, own_facts(rollout, record.spec if record else None)


async def preview(kube: Kube, namespace: str, spec: NodeRolloutSpec, patience: int = PATIENCE_SECONDS) -> Preview:
    views = await read_views(kube, checked_name(namespace), spec)
    for _ in range(patience):  # the BMCs are read just after a profile has been applied
        if rollout_targets.still_surveyed(spec, views):
            await asyncio.sleep(1)
            views = await read_views(kube, namespace, spec)
    plan = rollout_plan.plan(spec, views)
    coming = rollout_targets.still_coming(spec, views) or rollout_targets.still_surveyed(spec, views)
    everyone, disrupted = [(member, view) for view in views for member in view.members], plan.disrupted
    members = [(member, view) for member, view in everyone if member.name in disrupted]
    disks = {
        member.name: class_spec.erase.on_reimage
        for member, view in members
        if spec.disruption == "Reimage" and (class_spec := view.classes.get(member.machine.spec.machine_class))
    }
    untouched = [
        member.name
        for member, _ in everyone
        if member.name in plan.targets and member.machine.spec.pre_provisioned and spec.disruption != "None"
    ]
    need_reimage = {
        member.name: changes
        for member, view in everyone
        if spec.disruption != "Reimage"
        if (changes := view.class_changes(member) + ["RAID"] * bool(hardware.raid_for(member, view.profiles)))
    }
    values = rollout_plan.values_changed(spec, views, plan)
    machines = {
        member.name: Planned(
            host=member.host and member.host.name, zone=member.domain(ZONE) or None, changes=values[member.name]
        )
        for member, _ in everyone
        if member.name in values
    }
    return Preview(spec, plan, dict(disks), untouched, need_reimage, coming.message if coming else None, machines)


async def create(kube: Kube, namespace: str, name: str | None, spec: NodeRolloutSpec) -> NodeRollout:
    for set_name in spec.node_sets:
        if await kube.get(NodeSet, checked_name(namespace), set_name) is None:
            raise await no_such(kube, NodeSet.KIND, namespace, set_name)
    stem = name or f"{spec.node_sets[0][:40].rstrip('.-')}-{now():%Y%m%d-%H%M%S}"
    try:
        rollout = await kube.create(
            NodeRollout(metadata=Metadata(name=checked_name(stem), namespace=namespace), spec=spec)
        )
    except Conflict:
        raise UserError(f"There is a NodeRollout {stem} already. Give another --name.") from None
    except KubeError as error:
        if error.status != 422:
            raise
        raise UserError(f"{error}.") from None
    await sign(kube, rollout, f"Started it, and approved {spec.plan}." if spec.plan else "Started it.")
    return rollout


async def command(kube: Kube, namespace: str, name: str, action: CommandAction, approves: str = "") -> bool:
    rollout, facts = await find(kube, namespace, name)
    if facts and facts.outcome:
        raise UserError(f"The rollout {name} is over: {facts.outcome}.")
    return await send(kube, rollout, action, approves)


async def awaiting_approval(kube: Kube, namespace: str, name: str) -> Preview:
    rollout, facts = await find(kube, namespace, name)
    if (facts and (facts.started or facts.outcome)) or not rollout_plan.needs_approval(rollout.spec):
        raise UserError(f"The rollout {name} waits for no approval.")
    return await preview(kube, namespace, rollout.spec)


async def remainder(kube: Kube, namespace: str, name: str) -> NodeRolloutSpec:
    """What failed or was not reached, as a rollout of its own: a finished one never runs again."""
    _, facts = await find(kube, namespace, name)
    if facts is None or facts.outcome is None:
        raise UserError(f"The rollout {name} has not ended. To end it, run `temper rollout cancel`.")
    if (spec := rollout_progress.remainder(facts)) is None:
        raise UserError(f"The rollout {name} left nothing to retry.")
    return spec


async def way_back(kube: Kube, namespace: str, name: str) -> Preview:
    """The plan for those machines that the rollout reached, and that differ from the inputs as they are now."""
    _, facts = await find(kube, namespace, name)
    if facts is None or facts.outcome is None:
        raise UserError(f"The rollout {name} has not ended. To end it, run `temper rollout cancel`.")
    if not (reached := undo.reached(facts, await read_members(kube, namespace))):
        raise UserError(f"The rollout {name} has changed no machine that is still there, so there is nothing to undo.")
    spec = undo.way_back(facts.spec, reached)
    # A machine on which a play failed differs from any inputs, and would be given the same again.
    if undo.inputs_digest(spec, await read_views(kube, namespace, spec)) == facts.inputs:
        changed = f" It changed {'; '.join(map(str, facts.changes[:CHANGES_TOLD]))}." if facts.changes else ""
        raise UserError(
            f"The inputs are still those of the rollout {name}. "
            f"Put the old values back in your manifests, apply them, and run this again.{changed}"
        )
    whole = (await preview(kube, namespace, spec)).plan
    left_out = {machine: why for machine, why in whole.left_out.items() if why != rollout_plan.NEEDS_FORCE}
    if not (differing := [machine for machine, target in whole.targets.items() if target.why]):
        stuck = "".join(f" {machine} is left out, since {why}." for machine, why in left_out.items())
        cure = " `temper machine reprovision` installs one again from its class as it is now." * bool(stuck)
        raise UserError(f"No machine that the rollout {name} reached is left to take back.{stuck}{cure}")
    found = await preview(kube, namespace, undo.way_back(facts.spec, differing))
    found.plan.left_out |= left_out
    return found


async def follow(kube: Kube, namespace: str, name: str) -> AsyncIterator[tuple[NodeRolloutStatus, list[str]]]:
    """Each new status, up to the last, with a line for each batch that is under way."""
    async with Watched(kube) as watched:
        while True:
            changes = watched.changes
            # Without its watches it asks the API server, whose error then ends the command.
            rollout, facts = await find(kube if watched.lost else watched, namespace, name)
            if rollout.status and rollout.status.finished:
                yield rollout.status, []  # the Record's watch may lag, and still show a batch
                return
            if rollout.status:
                yield rollout.status, rollout_progress.batches_under_way(facts) if facts else []
            with contextlib.suppress(TimeoutError):  # a watch that has died tells of no change
                async with asyncio.timeout(PATIENCE_SECONDS):
                    await watched.until_changed_from(changes)


async def output(kube: Kube, namespace: str, name: str, machine: str | None) -> list[tuple[str, str]]:
    """Each play's heading and text, in the order of the plan."""
    (rollout, facts), plays = await find(kube, namespace, name), []
    for number, title, text in sorted(await reports.read_output(kube, rollout)):
        machines = facts.plan.batches[number].machines if facts and facts.plan else []
        _, tries, service = title.split(".", 2)
        if machine in (None, *machines):
            again = f", try {int(tries) + 1}" if int(tries) else ""
            plays.append((f"{service} on {listing(machines)}{again}", text))
    return plays
