"""Resources and Records in any state. Values come from small sets, so that they often collide."""

from datetime import UTC, datetime, timedelta

from hypothesis import strategies as st

from temper.api.base import PAUSED, PROTECT
from temper.api.core import Node
from temper.api.host import Power
from temper.api.machine import MetalMachine
from temper.api.problems import Blocked, Held, Problem, Reason
from temper.rules.fleet.members import Member
from temper.state.claim import Sickness
from temper.state.hold import Adoption, Hold, TakeOver
from temper.state.install import Install, InstallState
from temper.state.operation import Boot, BootSource, Failure, Note, Operation
from temper.state.record import HostFacts
from temper.state.traits import TRAITS
from tests.unit.builders import CLAIM, OTHER_UUID, UUID, facts, host
from tests.unit.fleets import member

T0 = datetime(2026, 1, 1, tzinfo=UTC)
PROBLEM = Problem(reason=Reason.BMC_UNREACHABLE, message="The BMC is silent.", remedy="Check it.")
FAILURE = Failure(step="Powering on", problem=PROBLEM, since=T0)
HOLD = Hold(problem=PROBLEM, since=T0)

powers = st.sampled_from([Power.OFF, Power.ON, *Power])
zones = st.sampled_from("abc")


def one(*values):
    return st.sampled_from(values)


def traits(names):
    """A few of the names. Most states that matter are the usual one with one or two things out of the ordinary."""
    return st.lists(st.sampled_from(names.split()), max_size=3).map(set)


def at(seconds):
    return T0 + timedelta(seconds=seconds)


def assert_explained(stop):
    assert stop.reason in set(Reason)
    assert stop.message


def decided(rule, *arguments, **named):
    """The rule's answer, or None if it stops. Whatever the input, it may stop only in a way that explains itself."""
    try:
        return rule(*arguments, **named)
    except Blocked as stop:
        problem, needs_a_person = stop.problem, isinstance(stop, Held)
    assert_explained(problem)
    assert problem.remedy or not needs_a_person
    return None


def _marks(has):
    return {key: "true" for name, key in (("paused", PAUSED), ("protected", PROTECT)) if name in has}


_RESTRAINTS = one("", "", "", "", "paused", "protected", "leaving")


@st.composite
def hosts(draw):
    has = {draw(_RESTRAINTS)}
    return host(annotations=_marks(has), maintenance="leaving" in has)


@st.composite
def machines(draw):
    has = {draw(_RESTRAINTS)}
    metadata = {"name": "web", "namespace": "default", "uid": "uid", "annotations": _marks(has)}
    metadata |= {"deletionTimestamp": T0} if "leaving" in has else {}
    return MetalMachine(metadata=metadata, spec={"machineClass": "c"})


_TYPES = one(*(type_ for type_, traits in TRAITS.items() if traits.needs_machine))
_STAGES = one("begun", "committed", "fenced", "agent", "disk")
_FATES = one("", "", "failed", "parked")


@st.composite
def operations(draw):
    type_, stage, fate = draw(_TYPES), draw(_STAGES), draw(_FATES)
    source = {"agent": BootSource.AGENT, "disk": BootSource.DISK}.get(stage)
    return Operation(
        type=type_,
        id="operation",
        since=T0,
        committed=stage != "begun",
        fenced=stage not in ("begun", "committed"),
        boot=source and Boot(source=source, number=1, accepted=draw(st.booleans())),
        media=stage == "agent",
        failure=FAILURE if fate == "failed" else None,
        parked=fate == "parked" and type_ == "Maintenance",
    )


_INSTALLS = one("running", "running", "none", "ordered", "writing", "installed", "adopted", "erased")
_ODDITIES = traits("free held unstarted sick failed adoption take-over running-take-over void-take-over replaced")
_OPERATIONS = st.none() | operations()


@st.composite
def servers(draw) -> HostFacts:
    """The Record of the Host `h`, which the machine `web` has unless it is free."""
    has = draw(_ODDITIES)
    server = facts(power=draw(powers), epoch=7, uid="record", hold=HOLD.model_copy() if "held" in has else None)
    server.adoption = Adoption(machine="web") if "adoption" in has else None
    if given := sorted(trait for trait in has if trait.endswith("take-over")):
        void = given[0].startswith("void")
        server.take_over = TakeOver(uid="before-a-move" if void else "uid", running=given[0] != "take-over")
    if "free" in has:
        return server
    stage = draw(_INSTALLS)
    server.claim = CLAIM.model_copy(deep=True, update={"started": "unstarted" not in has and stage != "adopted"})
    if has & {"sick", "failed"}:
        server.claim.sickness = Sickness(problem=PROBLEM, since=T0, clocks={}, checked=T0, failed="failed" in has)
    if stage != "none":
        state = {"ordered": "Writing", "adopted": "Running"}.get(stage, stage.title())
        disk = None if stage in ("ordered", "adopted") else "S1"
        server.install = Install(id="ours", state=state, since=T0, adopted=stage == "adopted", disk=disk)
        server.install.unconfirmed = "replaced" in has and state == InstallState.RUNNING
    server.operation = draw(_OPERATIONS)
    return server


notes = one(None, Note(step="Powering on", since=T0), Note(problem=PROBLEM, since=T0))

_CONDITIONS = one(*["well"] * 6, "new", "sick", "rebooting", "failed", "deleting", "paused", "protected", "held")


def member_in(condition, name, zone="a") -> Member:
    metadata = {"annotations": {"temper.metal/id": name} | _marks({condition})}
    metadata |= {"deletionTimestamp": T0, "finalizers": ["temper.metal/finalizer"]} if condition == "deleting" else {}
    operation = {
        "new": Operation(type="Provision", id="o"),
        "rebooting": Operation(type="Reboot", id="o", committed=True),
        "failed": Operation(type="Reboot", id="o", committed=True, failure=FAILURE),
    }.get(condition)
    made = member(
        name, zone, metadata=metadata, operation=operation, state="Writing" if condition == "new" else "Running"
    )
    made.server.hold = HOLD if condition == "held" else None
    if condition == "sick":
        made.server.claim.sickness = Sickness(problem=PROBLEM, since=T0, clocks={})
    return made


def rosters(max_size=6):
    """The condition and the zone of web-0, web-1 and so on."""
    return st.lists(st.tuples(_CONDITIONS, zones), min_size=1, max_size=max_size)


def members_in(roster):
    return [member_in(condition, f"web-{number}", zone) for number, (condition, zone) in enumerate(roster)]


def node(name="web", ready="True", uuid=UUID, provider="", boot="boot", system="system", **spec):
    status = {
        "nodeInfo": {"systemUUID": uuid, "bootID": boot, "machineID": system},
        "conditions": [{"type": "Ready", "status": ready}],
    }
    return Node(metadata={"name": name}, spec={"providerID": provider, **spec}, status=status)


nodes = st.builds(
    node,
    name=one("web", "web", "web.example.com", "db"),
    ready=one("True", "True", "False", "Unknown"),
    uuid=one(UUID, UUID, OTHER_UUID, ""),
    provider=one("", "temper://default/machine-id", "temper://default/db-id"),
    boot=one("boot", "other"),
    system=one("system", "other", ""),
)


def merged(target, patch):
    """As the API server applies a merge patch."""
    if not isinstance(patch, dict):
        return patch
    kept = {key: value for key, value in (target or {}).items() if key not in patch}
    return kept | {key: merged((target or {}).get(key), value) for key, value in patch.items() if value is not None}
