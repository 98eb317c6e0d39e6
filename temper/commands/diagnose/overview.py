"""The fleet at a glance: what needs a person, what is under way, and how many machines there are."""

from collections import Counter
from datetime import datetime

from temper.api.base import Model, Resource, Wait
from temper.api.fields import checked_name
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.node_rollout import NodeRollout
from temper.api.problems import Problem
from temper.clients.kubernetes import Kube
from temper.commands.diagnose.causes import is_outage, is_planned, needs_a_person, outages_in, root_of, wait_of
from temper.commands.diagnose.services import watcher_outage
from temper.commands.diagnose.situation import Situation, label, read_situation, selected
from temper.rules.hosts.profile_status import MATCHES_PROFILE


class Finding(Model):
    namespace: str
    object: str
    state: str | None = None
    ready: bool
    waiting: Wait | None = None
    message: str = ""
    """Of one that does not wait."""
    workflow: str
    holds_up: int = 0
    """How many other objects wait because of it."""


class Count(Model):
    namespace: str
    zone: str
    node_set: str
    phase: str
    machines: int


class Overview(Model):
    outages: list[Problem]
    needs_a_person: list[Finding]
    planned: list[Finding]
    under_way: list[Finding]
    machines: list[Count]
    hosts: dict[str, int]


def finding(resource: Resource) -> Finding:
    status = resource.status
    ready = status.condition("Ready") if status else None
    unseen = "Temper has not reported on it. Check that temper-watcher runs."
    matches = status.condition(MATCHES_PROFILE) if status else None
    besides = f" {matches.message}" if matches and matches.status != "True" else ""
    return Finding(
        namespace=resource.namespace,
        object=label(resource),
        state=getattr(status, "phase", None) or getattr(status, "state", None),
        ready=ready is not None and not wait_of(resource),
        waiting=wait_of(resource),
        message="" if wait_of(resource) else ready.message + besides if ready else unseen,
        workflow=f"{resource.KIND.name.lower()}/{resource.namespace}/{resource.name}",
    )


async def read_overview(kube: Kube, namespace: str | None, selector: str, home: str) -> Overview:
    situation = await read_situation(kube, namespace)
    found = overview(situation, await selected(kube, situation, namespace, selector) if selector else None)
    found.outages += filter(None, [await watcher_outage(kube, checked_name(home))])
    return found


def overview(situation: Situation, only: list[Resource] | None = None) -> Overview:
    """With `only`, it also shows the objects that those wait for."""
    chosen = situation.resources if only is None else only
    waiting = [resource for resource in chosen if wait_of(resource) and not _is_history(resource)]
    roots = {id(resource): root_of(situation, resource) for resource in waiting}
    stuck = {id(root): root for root in roots.values() if _stands_still(root)}
    behind = Counter(id(root) for own, root in roots.items() if own != id(root))
    unseen = [resource for resource in chosen if resource.status is None]
    found = [
        (is_planned(root), finding(root).model_copy(update={"holds_up": behind[key]}))
        for key, root in sorted(stuck.items(), key=_since)
    ]
    return Overview(
        outages=outages_in(situation),
        needs_a_person=[*(root for planned, root in found if not planned), *map(finding, unseen)],
        planned=[root for planned, root in found if planned],
        under_way=[finding(resource) for resource in waiting if id(roots[id(resource)]) not in stuck],
        machines=_counts(situation, chosen),
        hosts=Counter(
            str(resource.status.state) for resource in chosen if isinstance(resource, Host) and resource.status
        ),
    )


def in_trouble(situation: Situation) -> list[Resource]:
    """What the overview lists as needing a person. It follows no routine wait, of which there may be thousands."""
    troubled = (resource for resource in situation.resources if needs_a_person(resource) and not _is_history(resource))
    roots = {id(root): root for root in (root_of(situation, resource) for resource in troubled)}
    return [root for root in roots.values() if _stands_still(root) and not is_planned(root)]


def _stands_still(root: Resource) -> bool:
    return needs_a_person(root) and not is_outage(wait_of(root))


def _is_history(resource: Resource) -> bool:
    """A rollout that is over matters only for as long as its set points to it."""
    return isinstance(resource, NodeRollout) and resource.status is not None and resource.status.finished is not None


def _since(entry: tuple[int, Resource]) -> datetime:
    wait = wait_of(entry[1])
    assert wait
    return wait.since


def _counts(situation: Situation, chosen: list[Resource]) -> list[Count]:
    def place(machine: MetalMachine) -> tuple[str, str, str, str]:
        phase = (machine.status and machine.status.phase) or "Pending"
        return machine.namespace, situation.zone_of(machine), machine.node_set or "", phase

    counted = Counter(place(resource) for resource in chosen if isinstance(resource, MetalMachine))
    return [
        Count(namespace=namespace, zone=zone, node_set=node_set, phase=phase, machines=count)
        for (namespace, zone, node_set, phase), count in sorted(counted.items())
    ]
