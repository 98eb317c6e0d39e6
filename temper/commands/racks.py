"""Every server at a glance: what it is doing, whether it needs a person, and how it differs from what is wanted."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from temper.api.base import Json, Resource
from temper.api.host import Host, HostState
from temper.api.machine import MetalMachine
from temper.api.machine_class import ImageStatus, MachineClass
from temper.api.node_set import NodeSet
from temper.api.problems import Reason
from temper.commands import listing
from temper.commands.diagnose.causes import is_planned, needs_a_person, wait_of
from temper.commands.diagnose.situation import Situation
from temper.rules.fleet.members import natural_order
from temper.rules.hosts.profile_status import MATCHES_PROFILE

Attention = Literal["needs a person", "planned", "under way", "running", "free", "retired"]
_URGENT_FIRST: tuple[Attention, ...] = ("needs a person", "planned", "under way")


@dataclass(frozen=True)
class Server:
    host: Host
    machine: MetalMachine | None
    row: Json
    """As `temper host list` has it."""
    state: str
    """Its machine's phase, unless the Host has more to say than that it is claimed."""
    attention: Attention
    reason: str | None
    """Of the wait that earns it that attention."""
    drift: list[str]

    @property
    def image(self) -> ImageStatus | None:
        return self.machine.status.image if self.machine and self.machine.status else None

    def matches(self, words: str) -> bool:
        """Each word must be part of some column, label, address or MAC."""
        hardware = self.host.status.hardware if self.host.status else None
        addresses = (self.machine and self.machine.status and self.machine.status.addresses) or []
        told = [
            *(value for column, value in self.row.items() if column != "labels"),
            *(f"{key}={value}" for key, value in self.row["labels"].items()),
            *(self.state, self.reason, self.machine and self.machine.node_set, self.host.spec.boot_mac),
            *(address.address for address in addresses),
            *((hardware.sku, *hardware.macs) if hardware else ()),
        ]
        text = "\n".join(str(value) for value in told if value is not None).lower()
        return all(word in text for word in words.lower().split())


@dataclass
class Capacity:
    model: str
    servers: int = 0
    free: int = 0
    free_cpus: int = 0
    free_memory_gib: int = 0


def servers_in(situation: Situation, only: Host | None = None) -> list[Server]:
    changed = {
        (resource.namespace, member.name): member.changed or []
        for resource in situation.resources
        if isinstance(resource, NodeSet) and resource.status
        for member in resource.status.members or ()
    }
    hosts = [only] if only else [resource for resource in situation.resources if isinstance(resource, Host)]
    hosts.sort(key=lambda host: (natural_order(host.name), host.namespace))
    return [_server(situation, host, changed) for host in hosts]


def capacity(servers: list[Server]) -> list[Capacity]:
    """By model. A server is free if a machine could claim it now."""
    by_model: dict[str, list[Server]] = defaultdict(list)
    for server in servers:
        by_model[" ".join(filter(None, (server.row["manufacturer"], server.row["model"])))].append(server)
    found = []
    for model, alike in sorted(by_model.items()):
        free = [server.row for server in alike if server.attention == "free" and not _falls_short(server.host)]
        cpus, memory = (sum(row[column] or 0 for row in free) for column in ("cpus", "memoryGiB"))
        found.append(Capacity(model, len(alike), len(free), cpus, memory))
    return found


def attention_for(resource: Resource) -> Attention | None:
    """None for what waits for nothing."""
    if resource.status is None or needs_a_person(resource):
        return "planned" if is_planned(resource) else "needs a person"
    return "under way" if wait_of(resource) else None


def _server(situation: Situation, host: Host, changed: dict[tuple[str, str], list[str]]) -> Server:
    machine, state = situation.machine_on(host), host.status.state if host.status else None
    phase = machine.status.phase if machine and machine.status and state == HostState.CLAIMED else None
    waits = {attention_for(resource): wait_of(resource) for resource in (machine, host) if resource}
    attention = next((urgent for urgent in _URGENT_FIRST if urgent in waits), None)
    wait = waits[attention] if attention else None
    at_rest: Attention = "running" if machine else "free" if state == HostState.AVAILABLE else "retired"
    drift = _drift(situation, host, machine, changed)
    shown, row = str(phase or state or "Unreported"), listing.host_row(situation, host)
    return Server(host, machine, row, shown, attention or at_rest, wait.reason if wait else None, drift)


def _drift(
    situation: Situation, host: Host, machine: MetalMachine | None, changed: dict[tuple[str, str], list[str]]
) -> list[str]:
    matches = host.status.condition(MATCHES_PROFILE) if host.status else None
    found = ["hardware"] if matches and matches.status == "False" else []
    if machine is None or machine.status is None:
        return found
    if (machine.namespace, machine.name) in changed:
        return found + changed[machine.namespace, machine.name]
    its_class = situation.get(MachineClass.KIND.name, machine.namespace, machine.spec.machine_class)
    wanted = its_class.status.image if isinstance(its_class, MachineClass) and its_class.status else None
    installed = machine.status.image
    return found + ["image"] * bool(wanted and installed and wanted.digest != installed.digest)


def _falls_short(host: Host) -> bool:
    matches = host.status.condition(MATCHES_PROFILE) if host.status else None
    return matches is not None and matches.reason == Reason.SHORT_OF_PROFILE
