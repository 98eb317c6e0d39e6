"""All that the checker is given, and what it gives back. Times are those of this computer's clock."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from urllib.parse import urlsplit

MACHINES = ("MetalMachine", "TemperMachine")


class Promise(StrEnum):
    ASKED = "nothing unasked"
    BUDGET = "the disruption budget"
    ONE_OWNER = "one owner"
    GOES_ON = "the work goes on"
    OFF_FIRST = "off before release"
    NO_SECRET = "no secret in the open"
    NO_LEAK = "no machine reads another's data"
    EXPLAINED = "every wait explains itself"
    NOTHING_LEFT = "nothing left behind"


@dataclass(frozen=True)
class Breach:
    promise: Promise
    what: str


@dataclass(frozen=True)
class Rack:
    """The servers, by the port of their BMC."""

    at: float
    ports: dict[int, str]


@dataclass(frozen=True, eq=False)
class Deed:
    """Something that happened to a server: one line of the rack's log. docs/lab.md lists the kinds."""

    at: float
    server: str
    what: str
    by: str = "bmc"
    root: bool = True
    foreign: bool = False
    raid: bool = False
    unseen: bool = False
    name: str = ""
    boot: str = ""
    addresses: tuple[str, ...] = ()
    markers: tuple[str, ...] = ()
    component: str = ""
    version: str = ""


@dataclass(frozen=True)
class Change:
    """One version of an object. `at` is when it was seen, which is a little after it was written."""

    at: float
    kind: str
    obj: dict
    gone: bool = False
    listed: bool = False
    """It was found by a list, so versions before it may have been missed."""
    lost: bool = False
    """It is gone because etcd was put back to a snapshot from before it."""

    @property
    def metadata(self):
        return self.obj["metadata"]

    @property
    def name(self):
        return self.metadata["name"]

    @property
    def namespace(self):
        return self.metadata.get("namespace", "")

    @property
    def key(self):
        return self.namespace, self.name

    @property
    def uid(self):
        return self.metadata["uid"]

    @property
    def spec(self):
        return self.obj.get("spec") or {}

    @property
    def status(self):
        return {} if self.obj.get("status") == {"observedGeneration": -1} else self.obj.get("status") or {}

    @property
    def deleting(self):
        return "deletionTimestamp" in self.metadata

    @property
    def moved(self):
        return self.lost or "clusterctl.cluster.x-k8s.io/delete-for-move" in self.metadata.get("annotations", {})

    @property
    def created(self):
        stamp = self.metadata.get("creationTimestamp")
        return datetime.fromisoformat(stamp).timestamp() if stamp else self.at

    @property
    def written(self):
        """By the API server's own timestamps, which are rounded down. So an ask never seems to follow its effect."""
        stamps = [self.metadata.get(key) for key in ("creationTimestamp", "deletionTimestamp")]
        stamps += [entry.get("time") for entry in self.metadata.get("managedFields", [])]
        return min(
            self.at, max((datetime.fromisoformat(stamp).timestamp() for stamp in stamps if stamp), default=self.at)
        )

    @property
    def request(self):
        """A person's command. One that came with a manifest or a restore names another UID, and is none."""
        try:
            request = json.loads(self.annotation("request") or "")
        except ValueError:
            return {}
        return request if isinstance(request, dict) and request.get("uid") == self.uid else {}

    @property
    def node_set(self):
        return self.metadata.get("labels", {}).get("temper.metal/set")

    def annotation(self, name):
        return self.metadata.get("annotations", {}).get(f"temper.metal/{name}")

    def flag(self, name):
        return self.annotation(name) not in (None, "false")

    def condition(self, type_):
        return next((condition for condition in self.status.get("conditions") or [] if condition["type"] == type_), {})


@dataclass(frozen=True)
class Started:
    """A person has started a workflow in Temporal."""

    at: float
    type: str
    namespace: str
    machine: str


@dataclass(frozen=True)
class AskedElsewhere:
    """A person has asked for an operation in a cluster that the checker does not watch."""

    at: float
    what: str
    server: str


@dataclass(frozen=True)
class Restored:
    """etcd has been put back to a snapshot."""

    at: float
    taken: float


@dataclass(frozen=True)
class ByHand:
    """A person has deleted something of this name."""

    at: float
    name: str


@dataclass(frozen=True)
class Text:
    """A log, a workflow's history, or the like."""

    at: float
    place: str
    text: str


@dataclass(frozen=True)
class End:
    at: float
    calm: bool = False
    """The faults have stopped, and Temper has had its time."""
    media: frozenset[str] = frozenset()
    """The servers that have an ISO in their drive."""
    records: frozenset[str] = frozenset()
    """The ids that have a Record."""


@dataclass
class History:
    """The observations in order, and what is known of them in hindsight."""

    observations: list
    by_hand: set[str] = field(default_factory=set)
    server_of: dict[tuple[str, str], str] = field(default_factory=dict)
    """For each Host."""
    servers_of: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """For each machine's UID, those that it was ever said to be on."""
    arrived: dict[str, float] = field(default_factory=dict)
    """For each machine's UID, when its status first named a Host."""
    came_to: dict[tuple[str, str], float] = field(default_factory=dict)
    """For each machine's UID and each of its servers, when it was first said to be there."""

    def __post_init__(self):
        self.end = next(iter(self.of(End)), End(math.inf))
        self.by_hand = {deletion.name for deletion in self.of(ByHand)}
        ports = {port: name for rack in self.of(Rack) for port, name in rack.ports.items()}
        for host in self.changes("Host"):
            if server := ports.get(_port(host.spec["bmc"]["address"])):
                self.server_of.setdefault(host.key, server)
        for machine in self.changes(*MACHINES):
            for host in (machine.spec.get("host"), machine.status.get("host")):
                if server := self.server_of.get((machine.namespace, host)):
                    self.servers_of[machine.uid].add(server)
                    self.came_to.setdefault((machine.uid, server), machine.at)
            if machine.status.get("host"):
                self.arrived.setdefault(machine.uid, machine.at)
        # What is done to a server that is no Host here is another test's business.
        known = set(self.server_of.values())
        self.observations = [seen for seen in self.observations if not isinstance(seen, Deed) or seen.server in known]

    def of(self, type_):
        return [seen for seen in self.observations if isinstance(seen, type_)]

    def changes(self, *kinds):
        return [change for change in self.of(Change) if change.kind in kinds]

    def latest(self, *kinds):
        """The last version of each object, also of those that are gone."""
        return list({change.uid: change for change in self.changes(*kinds)}.values())


def _port(address):
    try:
        return urlsplit(address).port
    except ValueError:
        return None
