"""Gathers what each screen shows. Every read here is answered by a watch."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any, TypeVar

from temper.api.base import Resource
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.node_rollout import NodeRollout
from temper.api.node_set import NodeSet
from temper.clients.watched import Watched
from temper.commands import machines, racks, rollouts
from temper.commands.diagnose.cures import commands_for
from temper.commands.diagnose.history import History
from temper.commands.diagnose.overview import read_overview
from temper.commands.diagnose.services import link_to
from temper.commands.diagnose.situation import Situation, kind_meant, label, read_situation
from temper.commands.diagnose.why import explain
from temper.commands.plans import batch_numbers
from temper.rules.fleet.members import natural_order
from temper.state.kinds import RECORD_OF
from temper.ui import actions
from temper.ui.histories import Histories
from temper.ui.troubles import TROUBLES, Trouble, trouble_of

V = TypeVar("V")
Screen = tuple[str, dict[str, Any]]
"""A template, and its values."""

COLOURS = 8
"""How many images the style sheet tells apart. All others share the last colour."""


@dataclass(frozen=True)
class Options:
    namespace: str | None
    """None means all."""
    home: str
    temporal_ui: str
    cluster_flags: str
    """For the commands that are offered for pasting."""


class Views:
    def __init__(self, kube: Watched, options: Options) -> None:
        self._kube = kube
        self._options = options
        self._histories = Histories(kube)

    async def overview(self) -> Screen:
        namespace = self._options.namespace
        situation = await read_situation(self._kube, namespace)
        found = await read_overview(self._kube, namespace, "", self._options.home)
        cures = {}
        for finding in found.needs_a_person:
            kind, _, name = finding.object.partition("/")
            resource = situation.get(kind_meant(kind), finding.namespace, name)
            commands = commands_for(situation, resource, finding.waiting) if resource and finding.waiting else []
            cures[finding.namespace, finding.object] = commands
        servers = racks.servers_in(situation)
        counts = Counter(server.attention for server in servers)
        return "overview.html", {"found": found, "cures": cures, "counts": counts, "models": racks.capacity(servers)}

    async def racks(self, query: Mapping[str, str]) -> Screen:
        chosen = {key: query.get(key, "") for key in ("q", "show", "zone", "colour", "as", "sort")}
        everyone = racks.servers_in(await read_situation(self._kube, self._options.namespace))
        shown = [
            server
            for server in everyone
            if chosen["zone"] in ("", server.row["zone"])
            if chosen["show"] in ("", server.attention) or (chosen["show"] == "drifted" and server.drift)
            if not chosen["q"] or server.matches(chosen["q"])
        ]
        zones: dict[str, list[racks.Server]] = defaultdict(list)
        for server in shown:
            zones[server.row["zone"] or ""].append(server)
        if shown and (column := chosen["sort"]) in shown[0].row:
            shown.sort(key=lambda server: natural_order(str(server.state if column == "state" else server.row[column])))
        return "racks.html", {
            "chosen": chosen,
            "total": len(everyone),
            "servers": shown,
            "zones": sorted(zones.items(), key=lambda entry: (not entry[0], natural_order(entry[0]))),
            "all_zones": sorted({server.row["zone"] for server in everyone} - {None}, key=natural_order),
            "counts": Counter(server.attention for server in shown),
            "images": _images(everyone),
        }

    async def sets(self) -> Screen:
        resources = (await read_situation(self._kube, self._options.namespace)).resources
        newest_first = sorted(resources, key=lambda one: str(one.metadata.creation_timestamp), reverse=True)
        return "sets.html", {
            "sets": [one for one in resources if isinstance(one, NodeSet)],
            "rollouts": [one for one in newest_first if isinstance(one, NodeRollout)],
            "attention": racks.attention_for,
        }

    async def one(self, kind: str, namespace: str, name: str, query: Mapping[str, str]) -> Screen:
        situation = await read_situation(self._kube, namespace)
        resource = situation.find(f"{kind}/{name}", namespace)
        host = _host_shown_with(situation, resource)
        machine = resource if isinstance(resource, MetalMachine) else situation.machine_on(host) if host else None
        related: list[Resource] = [one for one in (machine, host) if one] or [resource]
        # A Host that is merely claimed has nothing to say, while its machine may be stuck.
        subject = next((one for one in related if racks.attention_for(one)), related[0])
        why = await explain(self._kube, label(subject), namespace, self._options.home, ask_temporal=False)
        history = self._histories.latest(resource, related) if resource.KIND.name in RECORD_OF else None
        values = {
            "resource": resource,
            "attention": racks.attention_for,
            "why": why,
            "root_attention": racks.attention_for(situation.find(why.chain[-1].object, namespace)),
            "history": history,
            "has_history": resource.KIND.name in RECORD_OF,
            "now": datetime.now(UTC),
            "workflow": self._workflow(why.workflow, history),
            "actions": await actions.offered(self._kube, related),
        }
        match resource:
            case Host() | MetalMachine():
                return "server.html", values | await self._of_a_server(situation, host, machine)
            case NodeSet():
                return "set.html", values | _of_a_set(situation, resource)
            case NodeRollout() if not resource.fault:
                return "rollout.html", values | await self._of_a_rollout(resource, query.get("machine"))
        return "object.html", values

    def _workflow(self, own: str, history: History | None) -> tuple[str, str | None]:
        """The latest workflow that did anything, and its address in the Temporal UI."""
        latest = history.runs[-1].workflow if history and history.runs else own
        return latest, link_to(self._options.temporal_ui, latest) if self._options.temporal_ui else None

    async def _of_a_server(
        self, situation: Situation, host: Host | None, machine: MetalMachine | None
    ) -> dict[str, Any]:
        async def plays(of: MetalMachine) -> list[tuple[str, str]]:
            return await machines.output(self._kube, await machines.find(self._kube, of.namespace, of.name), 1)

        return {
            "host": host,
            "machine": machine,
            "server": racks.servers_in(situation, host)[0] if host else None,
            "plays": await _or_why_not(plays(machine)) if machine else [],
        }

    async def _of_a_rollout(self, rollout: NodeRollout, machine: str | None) -> dict[str, Any]:
        where = (self._kube, rollout.namespace, rollout.name)
        _, facts = await rollouts.find(*where)
        plan = facts.plan if facts and facts.started else None
        is_open = not (facts and (facts.started or facts.outcome))
        return {
            "facts": facts,
            "batches": [(index, number, plan.batches[index]) for index, number in batch_numbers(plan)] if plan else [],
            "preview": await _or_why_not(rollouts.preview(self._kube, rollout.namespace, rollout.spec, patience=0))
            if is_open
            else None,
            "only": machine,
            "plays": await _or_why_not(rollouts.output(*where, machine)),
        }


def _host_shown_with(situation: Situation, resource: Resource) -> Host | None:
    """A Host that a machine merely asks for may be another machine's."""
    host = situation.host_of(resource)
    return host if host and (host is resource or situation.machine_on(host) is resource) else None


def _of_a_set(situation: Situation, node_set: NodeSet) -> dict[str, Any]:
    listed = (node_set.status.members or []) if node_set.status else []
    members = [(member, situation.get("MetalMachine", node_set.namespace, member.name)) for member in listed]
    own = [
        one
        for one in situation.resources
        if isinstance(one, NodeRollout) and one.namespace == node_set.namespace and node_set.name in one.spec.node_sets
    ]
    own.sort(key=lambda rollout: str(rollout.metadata.creation_timestamp), reverse=True)
    return {"members": members, "zone_of": situation.zone_of, "rollouts": own}


def _images(servers: list[racks.Server]) -> dict[str, dict[str, Any]]:
    """By digest, since one URL may have had several: its number in the legend, its colour and its name."""
    images = [server.image for server in servers if server.image]
    counts, urls = Counter(image.digest for image in images), {image.digest: image.url for image in images}
    return {
        digest: {"number": number, "colour": min(number, COLOURS), "name": PurePosixPath(urls[digest]).name}
        for number, (digest, _) in enumerate(counts.most_common(), 1)
    }


async def _or_why_not(reading: Awaitable[V]) -> V | Trouble:
    """For a part that the user may lack the right to, which leaves the rest of the page as it is."""
    try:
        return await reading
    except TROUBLES as error:
        return trouble_of(error)
