"""Which failed machines are part of an outage. In one there may be thousands, so they share one pass over the fleet."""

from temper.api.base import ZONE, digest
from temper.api.core import Node
from temper.api.host import Host
from temper.api.problems import Problem, Reason
from temper.rules.machines.repair import Peer, cluster_of, outage, peers_of
from temper.state.record import HostFacts, HostRecord, MachineFacts, MachineRecord
from workers.watcher.view import View


def has_failed(server: HostFacts) -> bool:
    return bool(server.claim and server.claim.sickness and server.claim.sickness.failed)


def outage_of(view: View, namespace: str, machine: MachineFacts, server: HostFacts) -> object:
    """What wakes a failed machine: an outage, or the lack of one that its check-up saw and this cache missed."""
    if not has_failed(server):
        return None
    assert server.claim
    assert server.claim.sickness
    outlook = server.claim.sickness.outlook
    awaits_an_end = outlook is not None and outlook.reason == Reason.OUTAGE
    return view.shared(outages, namespace).get(machine.name) or ("over" if awaits_an_end else None)


def outages(view: View, namespace: str) -> dict[str, Problem | None]:
    """By the machine's name."""
    machines = [record.spec for record in view.all(MachineRecord, namespace)]
    servers = {record.spec.name: record.spec for record in view.all(HostRecord, namespace)}
    hosts = {host.name: host for host in view.all(Host, namespace)}
    peers: dict[object, list[Peer]] = {}
    verdicts: dict[object, Problem | None] = {}
    found = {}
    for machine in machines:
        server, host = servers.get(machine.host or ""), hosts.get(machine.host or "")
        if not (server and host and machine.class_snapshot and has_failed(server)):
            continue
        key = view.cluster_of(namespace, machine)
        if (cluster := (key, digest(cluster_of(machine)))) not in peers:
            nodes = view.all(Node, key) if key is not None else []
            peers[cluster] = peers_of(machine, machines, servers.values(), hosts.values(), nodes)
        share = machine.class_snapshot.health.outage_percent
        if (case := (cluster, bool(machine.node), host.metadata.labels.get(ZONE), share)) not in verdicts:
            verdicts[case] = outage(machine, host, peers[cluster])
        found[machine.name] = verdicts[case]
    return found
