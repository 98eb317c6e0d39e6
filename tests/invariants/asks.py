"""An ask is anything that authorises action on a server: which server, from when until when, and which deeds."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import durationpy

from tests.invariants.cascades import swept_away
from tests.invariants.observations import MACHINES, AskedElsewhere, Change, Deed, Restored, Started

# In the words of the rack's log. `off` is for a server that runs anything but Temper's agent.
ALLOWS = {
    "Create": "agent install boot",
    "Delete": "off agent erase",
    "Reboot": "off boot",
    "Reprovision": "off agent install boot",
    "Retry": "agent boot",
    "RepairByReboot": "off boot",
    "RepairByReimage": "off boot off agent install boot",
    "Maintenance": "off",
    "Return": "boot",
    "Removal": "off",
    "take-over": "off agent install boot",
    "adopt": "boot",
    "replace": "agent boot",
    "erase": "agent erase",
    "retire": "agent erase",
    "inspect": "agent",
    "configure": "agent",
    "burn-in": "agent",
    "power-on": "boot",
    "power-off": "off",
    "volume": "volume-made",
}
ROLLOUTS = {"Reboot": "Reboot", "Reimage": "Reprovision"}


@dataclass(eq=False)
class Ask:
    what: str
    servers: set[str]
    since: float
    machine: str | None = None
    """The machine's UID. None for what is asked of a Host."""
    begins_at_rest: bool = False
    """The machine was idle, so its next return to Running ends this ask, and cannot be the end of earlier work."""
    rests: list[float] = field(default_factory=list)
    """When the machine returned to Running."""
    standing: bool = False
    """The ask stays open until its work begins, whatever other operations the machine goes through first."""
    seen: float = -math.inf
    """When a command was seen. It was given between `since`, which is rounded down, and then."""
    withdrawn: float = math.inf
    """From this time on, the work may be finished, but not begun."""
    until: float = math.inf
    forced: bool = False
    hardware: bool = False
    """It is a rollout's that changes settings and firmware."""
    renewed: bool = False
    """The work was under way in a snapshot that has been restored. It may go on, but may not power a system off."""
    raid: bool = False
    """It came with a person's word that a change of RAID may destroy data."""

    @property
    def allows(self):
        return Counter(deed for deed in ALLOWS[self.what].split() if not (self.renewed and deed == "off"))

    def is_open(self, at, begun):
        if not self.since <= at <= self.until or (begun is None and at > self.withdrawn):
            return False
        start = self.since if self.begins_at_rest and not self.standing else math.inf if begun is None else begun
        return not any(start < rest < at for rest in self.rests)


def asks_in(history):
    reader = _Reader(history)
    for seen in history.observations:
        reader.read(seen)
    return reader.asks


class _Reader:
    def __init__(self, history):
        self.asks = []
        self._history = history
        self._now = defaultdict(dict)  # by kind and key
        self._machines = {}  # by UID
        self._counted, self._maintenance = set(), {}
        self._has_run, self._switched_off, self._sick_since, self._repairs = set(), set(), {}, {}
        self._approvals, self._of_rollout = {}, defaultdict(list)
        self._swept, self._off_since, self._sets_approved = swept_away(history), {}, {}
        self._removals, self._surplus, self._returning = defaultdict(list), set(), set()
        self._shortest_timeout = defaultdict(lambda: math.inf)
        for machine_class in history.changes("MachineClass"):
            self._shortest_timeout[machine_class.key] = min(
                self._shortest_timeout[machine_class.key], *_timeouts(machine_class.spec.get("health", {}))
            )

    def read(self, seen):
        if isinstance(seen, Deed) and seen.what in ("off", "boot", "agent"):
            self._off_since[seen.server] = seen.at if seen.what == "off" else math.inf
        match seen:
            case AskedElsewhere():
                self.asks.append(Ask(seen.what, {seen.server}, seen.at))
            case Restored():
                under_way = [ask for ask in self.asks if ask.is_open(seen.taken, None)]
                self.asks += [Ask(ask.what, ask.servers, seen.at, ask.machine, renewed=True) for ask in under_way]
                self._switched_off |= {server for server, since in self._off_since.items() if since < math.inf}
            case Started():
                for machine in self._machines.values():
                    if machine.key == (seen.namespace, seen.machine):
                        self._command(machine, seen.type, seen.at)
            case Deed(what="off", by="button"):
                self._switched_off.add(seen.server)
                self._check_health(seen.at, seen.at)
            case Deed(what="boot"):
                self._switched_off.discard(seen.server)
                self._check_health(seen.at, seen.at)
            case Change():
                before = self._now[seen.kind].get(seen.key)
                self._now[seen.kind][seen.key] = seen
                if seen.kind in MACHINES:
                    self._machine(seen)
                    self._follow_set((seen.namespace, seen.node_set), seen)
                elif seen.kind == "NodeSet":
                    if seen.request.get("action") == "Approve":
                        self._sets_approved[seen.key] = seen.at
                    self._follow_set(seen.key, seen)
                elif seen.kind == "Host":
                    self._host(before, seen)
                elif seen.kind == "NodeRollout":
                    self._rollout(seen)
                elif seen.kind in ("Node", "MachineClass"):
                    self._check_health(seen.written, seen.at)

    def _ask(self, what, machine, since, **more):
        # A machine whose status has yet to name a Host may be on any.
        servers = self._history.servers_of.get(machine.uid)
        if not servers:
            servers = set() if what != "Create" else set(self._history.server_of.values())
        at_rest = what == "Create" or machine.status.get("phase") == "Running"
        ask = Ask(what, servers, since, machine.uid, at_rest, **more)
        self.asks.append(ask)
        return ask

    def _first_time(self, *event):
        first = event not in self._counted
        self._counted.add(event)
        return first

    def _machine(self, machine):
        before = self._machines.get(machine.uid)
        self._machines[machine.uid] = machine
        # A machine that is created with an id comes from a move or a restore.
        if before is None and (machine.listed or machine.annotation("id") is None):
            self._ask("Create", machine, machine.created)
        if (request := machine.request) and self._first_time("request", request.get("id")):
            self._command(machine, request.get("action"), machine.written, forced=bool(request.get("force")))
        if machine.deleting and self._is_to_be_erased(before, machine) and self._first_time("delete", machine.uid):
            self._ask("Delete", machine, machine.written, standing=True)
        servers = self._history.servers_of.get(machine.uid, set())
        if machine.status.get("phase") == "Running" and not (before and before.status.get("phase") == "Running"):
            self._has_run.add(machine.uid)
            if repair := self._repairs.pop(machine.uid, None):
                repair.withdrawn = machine.at
            for ask in self.asks:
                if ask.machine == machine.uid or (ask.machine is None and ask.servers & servers):
                    ask.rests.append(machine.at)
        if machine.gone:
            del self._machines[machine.uid]
            for ask in self.asks:
                if ask.machine == machine.uid and not machine.moved:
                    ask.until = machine.at
        else:
            self._check_machine(machine, machine.written, machine.at)

    def _command(self, machine, action, since, **more):
        if action in ALLOWS and not (action == "Reprovision" and machine.flag("protect")):
            self._ask(action, machine, since, seen=machine.at, **more)
        if action == "Retry":
            self._repairs.pop(machine.uid, None)

    def _is_to_be_erased(self, before, machine):
        servers = self._history.servers_of.get(machine.uid, set())
        makes_way = any(ask.what == "retire" and ask.servers & servers for ask in self.asks)
        is_news = before and not before.deleting and not makes_way
        if is_news and (self._is_wanted_by_its_set(before) or self._is_in_grace(machine)):
            self._counted.add(("delete", machine.uid))
        return not machine.moved and not machine.flag("protect") and machine.uid not in self._swept

    def _is_in_grace(self, machine):
        """A change of its set asks for the erase of a member that has run only after its removal grace."""
        node_set = self._now["NodeSet"].get((machine.namespace, machine.node_set))
        if node_set is None or node_set.gone or node_set.deleting or machine.name in self._history.by_hand:
            return False
        grace = durationpy.from_str(node_set.spec.get("removalGrace", "1h")).total_seconds()
        unwanted_since = self._removals[machine.uid][-1].since if self._removals[machine.uid] else 0
        if not grace or machine.uid not in self._has_run or self._sets_approved.get(node_set.key, -1) >= unwanted_since:
            return False
        servers = self._history.servers_of.get(machine.uid, ())
        # Temper's clock counts whole seconds.
        return any(machine.at < self._off_since.get(server, math.inf) + grace - 1 for server in servers)

    def _follow_set(self, key, seen):
        """A set with too many members asks to power one off. A set with too few asks to start a removed one."""
        node_set, members = (
            self._now["NodeSet"].get(key),
            [member for member in self._members(key) if not member.deleting],
        )
        numbered = {member.uid for member in members if _is_numbered(member.name, key[1])}
        in_service = {member.uid for member in members if member.status.get("phase") != "Removed"} & numbered
        staying = {member.uid for member in members if not _is_leaving(member)} & numbered
        for member in members:
            if key[1] is None:  # a person has taken it out of its set
                is_surplus, is_wanted = False, True
            elif node_set is None or node_set.gone or node_set.deleting:
                is_surplus = is_wanted = False
            elif member.uid in numbered:
                replicas = node_set.spec.get("replicas", 0)
                is_surplus, is_wanted = len(in_service) > replicas, len(staying) < replicas
            else:
                is_wanted = member.name in node_set.spec.get("members", {})
                is_surplus = not is_wanted
            since = min(seen.written, node_set.written) if node_set else seen.written
            if _becomes(self._surplus, member.uid, is_surplus):
                self._removals[member.uid].append(self._ask("Removal", member, seen.written, standing=True))
            elif not is_surplus and not _is_leaving(member):
                for ask in self._removals[member.uid]:  # the set may be scaled up again just after its decision
                    ask.withdrawn = min(ask.withdrawn, seen.at + 10)
            if _becomes(self._returning, member.uid, is_wanted and _is_leaving(member)):
                self._ask("Return", member, since).begins_at_rest = True

    def _is_wanted_by_its_set(self, machine):
        """Temper deletes members itself, and that is an ask only if the set has too many."""
        node_set = self._now["NodeSet"].get((machine.namespace, machine.node_set))
        if node_set is None or node_set.gone or node_set.deleting or machine.name in self._history.by_hand:
            return False
        if not _is_numbered(machine.name, node_set.name):
            return machine.name in node_set.spec.get("members", {})
        others = [
            member
            for member in self._members(node_set.key)
            if _is_numbered(member.name, node_set.name) and not member.deleting
        ]
        # A set may be scaled up again between its decision and the deletion.
        versions = [version for version in self._history.changes("NodeSet") if version.key == node_set.key]
        recent = [node_set, *(version for version in versions if machine.at - 10 < version.at <= node_set.at)]
        return len(others) < min(version.spec.get("replicas", 0) for version in recent)

    def _members(self, key):
        return [machine for machine in self._machines.values() if (machine.namespace, machine.node_set) == key]

    def _host(self, before, host):
        servers = {self._history.server_of.get(host.key)}
        request = host.request
        if request.get("action") in ALLOWS and self._first_time("request", request.get("id")):
            agrees = bool(request.get("raid"))
            self.asks.append(Ask(request["action"], servers, host.written, seen=host.at, raid=agrees))
        was, is_now = (
            bool(version and (version.spec.get("maintenance") or version.flag("maintenance")))
            for version in (before, host)
        )
        if is_now and not was:
            self.asks.append(ask := Ask("Maintenance", servers, host.written, standing=True))
            self._maintenance[host.key] = ask
        elif was and not is_now:
            self._maintenance[host.key].withdrawn = host.at + 1
            self.asks.append(Ask("Return", servers, host.written))

    def _rollout(self, rollout):
        spec, what = rollout.spec, ROLLOUTS.get(rollout.spec.get("disruption"))
        # A plan is good once, so a manifest that is applied again asks for nothing.
        planned = spec.get("plan") and self._first_time("plan", rollout.namespace, spec["plan"])
        if planned or rollout.request.get("action") == "Approve":
            self._approvals.setdefault(rollout.uid, rollout.written)
        if rollout.gone or rollout.status.get("finished"):
            for ask in self._of_rollout.pop(rollout.uid, []):
                ask.withdrawn = rollout.at
        elif what and rollout.uid in self._approvals:
            for machine in (member for name in spec["nodeSets"] for member in self._members((rollout.namespace, name))):
                chosen = any(fnmatchcase(machine.name, pattern) for pattern in spec.get("limit") or ["*"])
                spared = what == "Reprovision" and machine.flag("protect")
                if chosen and not spared and self._first_time("rollout", rollout.uid, machine.uid):
                    ask = self._ask(what, machine, self._approvals[rollout.uid], standing=True)
                    ask.hardware = bool(spec.get("hardware"))
                    ask.raid = what == "Reprovision" and bool(spec.get("hardware"))
                    # Only its present server: one that it had before a restore may be another member's by now.
                    if server := self._history.server_of.get((machine.namespace, machine.status.get("host"))):
                        ask.servers = {server}
                    self._of_rollout[rollout.uid].append(ask)

    def _check_health(self, written, seen):
        for machine in self._machines.values():
            self._check_machine(machine, written, seen)

    def _check_machine(self, machine, written, seen):
        """A class's repair policy asks once for each illness that outlasts its timeout."""
        key = (machine.namespace, machine.spec.get("machineClass"))
        if machine.uid not in self._has_run or key not in self._now["MachineClass"]:
            return
        health = self._now["MachineClass"][key].spec.get("health", {})
        policy = health.get("repair", "Reboot") if self._is_sick(machine, health) else None
        if policy:
            self._sick_since.setdefault(machine.uid, written)
        else:
            self._sick_since.pop(machine.uid, None)
        earlier = self._repairs.get(machine.uid)
        if earlier and earlier.what != f"RepairBy{policy}":
            del self._repairs[machine.uid]
            earlier.begins_at_rest = True
            # A shutdown that was asked for just before a recovery is carried through.
            if policy or seen < earlier.since:
                earlier.withdrawn = seen
        if policy not in (None, "None") and machine.uid not in self._repairs:
            due = self._sick_since[machine.uid] + self._shortest_timeout[key] - 1  # Temper's clock counts whole seconds
            self._repairs[machine.uid] = self._ask(f"RepairBy{policy}", machine, due)

    def _is_sick(self, machine, health):
        if self._history.servers_of.get(machine.uid, set()) & self._switched_off:
            return True
        node = self._now["Node"].get(("", machine.status.get("node")))
        if node is None:
            return False
        bad = (
            node.condition(condition["type"]).get("status") == condition.get("status", "True")
            for condition in health.get("conditions", [])
        )
        return node.gone or node.condition("Ready").get("status") != "True" or any(bad)


def _is_numbered(name, node_set):
    return name.removeprefix(f"{node_set}-").isdigit()


def _is_leaving(machine):
    last = machine.status.get("lastOperation", {})
    under_way = (last.get("type"), last.get("state")) == ("Removal", "Processing")
    return under_way or machine.status.get("phase") == "Removed"


def _becomes(those_that_are, uid, is_now):
    was = uid in those_that_are
    (those_that_are.add if is_now else those_that_are.discard)(uid)
    return is_now and not was


def _timeouts(health):
    texts = [
        health.get("unhealthyTimeout", "10m"),
        *(condition.get("timeout") for condition in health.get("conditions", [])),
    ]
    return [durationpy.from_str(text).total_seconds() for text in texts if text]
