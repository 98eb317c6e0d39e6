"""What is to be done for a Failed machine, or why nothing is."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from temper.api.base import ZONE, Object
from temper.api.core import Node
from temper.api.fields import seconds
from temper.api.host import Host, Power
from temper.api.machine import MetalMachine
from temper.api.machine_class import Cluster
from temper.api.problems import Problem, Reason
from temper.rules.hosts.identity import holds_claim, namespace_flag
from temper.rules.hosts.power import is_to_stay_off, stays_off
from temper.rules.machines.health import ailments
from temper.rules.machines.lifecycle import restraint
from temper.state.install import InstallState
from temper.state.record import HostFacts, MachineFacts
from temper.state.traits import TRAITS

REMEMBERED_FOR = timedelta(days=1)

Remedy = Literal["Repair", "Reprovision"]
ERASED = {
    "None": "its disks left as they are",
    "RootDisk": "its root disk erased",
    "AllDisks": "ALL its local disks erased",
    "Secure": "ALL its local disks securely erased",
}


@dataclass(frozen=True)
class Peer:
    zone: str
    healthy: bool


def cluster_of(machine: MachineFacts) -> Cluster | None:
    """The one that it has joined."""
    kubernetes = machine.class_snapshot.kubernetes if machine.class_snapshot and machine.node else None
    return kubernetes.cluster if kubernetes else None


def peers_of(
    machine: MachineFacts,
    machines: Iterable[MachineFacts],
    host_facts: Iterable[HostFacts],
    hosts: Iterable[Object],
    nodes: Iterable[Node],
) -> list[Peer]:
    """The installed machines of its cluster, itself too, but for those that someone is taking down on purpose."""
    servers = {server.name: server for server in host_facts}
    zones = {host.name: host.metadata.labels.get(ZONE, "") for host in hosts}
    by_name = {node.name: node for node in nodes}
    peers = []
    for peer in machines:
        host = servers.get(peer.host or "")
        if host is None or not holds_claim(peer, host) or cluster_of(peer) != cluster_of(machine):
            continue
        running = host.install is not None and host.install.state == InstallState.RUNNING
        left_off = (
            host.operation is None and peer.class_snapshot and is_to_stay_off(host.power, peer.class_snapshot.health)
        )
        if running and not left_off and (host.operation is None or host.operation.is_repair):
            peers.append(Peer(zones.get(host.name, ""), not ailments(peer, host, by_name.get(peer.node or ""))))
    return peers


def outage(machine: MachineFacts, host: Host, peers: list[Peer]) -> Problem | None:
    assert machine.class_snapshot
    zone, share = host.metadata.labels.get(ZONE), machine.class_snapshot.health.outage_percent
    scopes = {
        "the cluster" if machine.node else "the namespace": peers,
        f"zone {zone}": [peer for peer in peers if peer.zone == zone],
    }
    for place, members in scopes.items():
        down = sum(not peer.healthy for peer in members)
        if down >= 2 and 100 * down > share * len(members):
            return Problem(
                reason=Reason.OUTAGE,
                message=f"{down} of the {len(members)} machines in {place} are unhealthy. That is an outage, "
                "not a broken server, so none of them is repaired.",
                remedy="Look for what they share: a switch, power, or the way to the cluster's API.",
            )
    return None


def next_repair(
    machine: MetalMachine, facts: MachineFacts, host: Host, server: HostFacts, now: datetime
) -> Remedy | Problem:
    """Each remedy is tried once for one illness."""
    assert facts.class_snapshot
    assert server.claim
    assert server.claim.sickness
    policy, sickness = facts.class_snapshot.health, server.claim.sickness
    target = machine.name + namespace_flag(machine)
    by_hand = f"Mend it, or run `temper machine reboot {target}` or `temper machine reprovision {target}`."
    if policy.repair == "None":
        by_hand = stays_off(machine).remedy if server.power == Power.OFF else by_hand
        return Problem(reason=sickness.problem.reason, message="Its class does not repair.", remedy=by_hand)
    if server.hold:
        return Problem(reason=Reason.HOST_HELD, message=f"Host {host.name} is Held.", remedy=server.hold.problem.remedy)
    if facts.reservation:
        return Problem(reason=Reason.ROLLING_OUT, message=f"It is not repaired while {facts.reservation.asker} has it.")
    if is_to_stay_off(server.power, policy):
        return stays_off(machine)
    tried = [attempt.action for attempt in server.claim.repairs if attempt.time >= sickness.since]
    recent = [attempt for attempt in server.claim.repairs if now - attempt.time < REMEMBERED_FOR]
    afresh = f"{by_hand} `temper machine retry {target}` lets the repairs start again."
    if "Reimage" in tried or (tried and policy.repair == "Reboot"):
        return Problem(reason=Reason.REPAIRS_SPENT, message=f"A {tried[-1].lower()} did not help.", remedy=afresh)
    if len(recent) >= policy.max_repairs:
        message = f"It has had {len(recent)} repairs within a day, which is the most that its class allows."
        return Problem(reason=Reason.REPAIRS_SPENT, message=message, remedy=afresh)
    if problem := restraint(machine, host, destructive=bool(tried)):
        return problem
    if not tried and recent and now < (due := recent[-1].time + timedelta(seconds=seconds(policy.repair_cooldown))):
        message = f"It was repaired a short while ago, so it is not rebooted before {due:%Y-%m-%d %H:%M:%S} UTC."
        return Problem(reason=Reason.REPAIR_COOLDOWN, message=message, remedy=by_hand)
    return "Reprovision" if tried else "Repair"


def prospect(machine: MetalMachine, facts: MachineFacts, host: Host, server: HostFacts, due: datetime) -> str:
    """What will be done for an unhealthy machine when its timeout runs out."""
    assert facts.class_snapshot
    remedy, when = next_repair(machine, facts, host, server, due), f"{due:%Y-%m-%d %H:%M:%S} UTC"
    if isinstance(remedy, Problem):
        return f"{remedy} It is Failed at {when} if this lasts."
    if TRAITS[remedy].installs:
        action = f"reinstalled, with {ERASED[facts.class_snapshot.erase.on_reimage]},"
    else:
        action = "powered on" if server.power == Power.OFF else "drained and rebooted"
    target = f"{machine.KIND.name.lower()}/{machine.name}{namespace_flag(machine)}"
    return f"If this lasts, it is {action} at {when}. `temper pause {target}` prevents that."
