"""What has happened to an object: from Temporal's histories, and from the Records for what is older."""

from collections.abc import Iterator
from datetime import UTC, datetime

from pydantic import Field
from temporalio.client import Client, WorkflowExecution
from temporalio.service import RPCError, RPCStatusCode

from temper.api.base import Model, Resource
from temper.api.fields import checked_name
from temper.api.host import Host
from temper.api.machine import MetalMachine
from temper.api.node_rollout import NodeRollout
from temper.api.problems import UserError
from temper.clients.kubernetes import Kube, Unreadable
from temper.clients.records import Records
from temper.clients.temporal import TEMPORAL_ERRORS
from temper.commands.diagnose.services import RPC_TIMEOUT, reach_temporal
from temper.commands.diagnose.situation import NoSuchObject, Situation, kind_meant, label, read_situation
from temper.commands.diagnose.timeline import Run, run_of
from temper.rules import trail
from temper.rules.hosts.identity import own_facts
from temper.state.fleet_record import RolloutFacts, RolloutRecord
from temper.state.kinds import RECORD_OF
from temper.state.record import Entry, HostFacts, HostRecord
from temper.state.search import Attribute
from temper.state.work import Step

MACHINE_KINDS = ("MetalMachine", "TemperMachine")
LOOKED_THROUGH = 500


class Moment(Model):
    time: datetime
    what: str


class History(Model):
    object: str
    note: str | None = None
    """Why runs are missing."""
    entries: list[Entry] = Field(default_factory=list)
    """The audit trail: the latest commands, and how operations ended."""
    from_the_records: list[Moment] = Field(default_factory=list)
    runs: list[Run] = Field(default_factory=list)

    @property
    def lines(self) -> list[tuple[datetime, str]]:
        """All but the runs, the oldest first."""
        lines = [(moment.time, moment.what) for moment in self.from_the_records]
        for entry in self.entries:
            of = f"Machine {entry.machine}, " if entry.machine and self.object.startswith("host/") else ""
            lines.append((entry.time, f"{of}{entry.what}{f'  By {entry.by}.' if entry.by else ''}"))
        return sorted(lines, key=lambda line: line[0].replace(microsecond=0))


async def read_history(kube: Kube, target: str, namespace: str | None, limit: int) -> History:
    situation = await read_situation(kube, namespace)
    try:
        resource = situation.find(target, namespace)
    except NoSuchObject as absent:
        return await _of_the_deleted(kube, target, namespace, limit, absent)
    if resource.KIND.name not in RECORD_OF:
        raise UserError(f"{label(resource)} does nothing by itself, and so has no history. Ask for that of a Host.")
    history = History(object=label(resource))
    try:
        query = query_for(resource.KIND.name, resource.namespace, resource.name)
        history.runs = await runs_of(await reach_temporal(), query, limit)
    except (UserError, *TEMPORAL_ERRORS) as error:
        history.note = f"Temporal cannot be asked, so this is only what the Records know. {error}"
    else:
        history.note = None if history.runs else "Temporal has no run of it, or has forgotten them."
    first = min((run.began.replace(microsecond=0) for run in history.runs), default=None)
    try:
        history.entries = await _trail_of(kube, situation, resource)
        moments = sorted(await _remembered(kube, situation, resource), key=lambda moment: moment.time)
    except Unreadable as error:
        moments, history.note = [], f"{history.note or ''} {error.problem.message}".strip()
    history.from_the_records = [moment for moment in moments if first is None or moment.time <= first]
    return history


async def _of_the_deleted(kube: Kube, target: str, namespace: str | None, limit: int, absent: NoSuchObject) -> History:
    word, _, name = target.rpartition("/")
    if namespace is None:
        raise absent
    kinds = [kind_meant(word)] if word else ["MetalMachine", "Host", "NodeRollout", "NodeSet"]
    query = " OR ".join(f"({query_for(kind, namespace, checked_name(name))})" for kind in kinds)
    try:
        runs = await runs_of(await reach_temporal(), query, limit)
    except (UserError, *TEMPORAL_ERRORS):
        runs = []
    servers = await Records(kube).list_all(HostRecord, namespace) if set(kinds) & set(MACHINE_KINDS) else []
    entries = [entry for server in servers for entry in server.spec.trail if entry.machine == name]
    entries.sort(key=lambda entry: entry.time)
    if not (runs or entries):
        raise absent
    return History(object=target, note="It no longer exists.", entries=entries, runs=runs)


def query_for(kind: str, namespace: str, name: str) -> str:
    """A Host's history includes that of each machine that has had it."""
    id_ = f"{kind.lower()}/{namespace}/{name}"
    tag = Attribute.MACHINE if kind in MACHINE_KINDS else Attribute.HOST if kind == "Host" else None
    others = f"{Attribute.NAMESPACE} = '{namespace}' AND {tag} = '{name}'" if tag else f"WorkflowId = '{id_}/rollout'"
    return f"WorkflowId = '{id_}' OR ({others})"


async def runs_of(client: Client, query: str, limit: int) -> list[Run]:
    """The latest that did anything, the oldest of them first."""
    listed = [
        execution async for execution in client.list_workflows(query, limit=LOOKED_THROUGH, rpc_timeout=RPC_TIMEOUT)
    ]
    listed = [execution for execution in listed if execution.workflow_type != "NeedsPerson"]  # it only marks a wait
    runs: list[Run] = []
    for execution in sorted(listed, key=lambda listed_run: listed_run.start_time, reverse=True):
        if len(runs) < limit and (run := await _read(client, execution)):
            runs.append(run)
    return runs[::-1]


async def _read(client: Client, execution: WorkflowExecution) -> Run | None:
    handle = client.get_workflow_handle(execution.id, run_id=execution.run_id)
    try:
        events = (await handle.fetch_history(rpc_timeout=RPC_TIMEOUT)).events
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:  # its retention has run out since it was listed
            raise
        return None
    run = run_of(execution.id, execution.run_id, events)
    tags = {pair.key.name: pair.value for pair in execution.typed_search_attributes}
    run.machine = tags.get(Attribute.MACHINE)
    if run.type in (*MACHINE_KINDS, "NodeRollout"):  # these mostly reconcile, and start the runs that do the work
        run.steps = [span for span in run.steps if span.waits or span.step in list(Step)]
    if "/drain-" in execution.id and execution.parent_id:  # its parent has it as a step
        return run if any(span.waits for span in run.steps) else None
    return run if run.steps or run.asked_by else None


async def _trail_of(kube: Kube, situation: Situation, resource: Resource) -> list[Entry]:
    """A machine's operations are in its Host's Record."""
    records, namespace = Records(kube), resource.namespace
    record = await records.get(RECORD_OF[resource.KIND.name], namespace, resource.name)
    facts = own_facts(resource, record.spec if record else None)
    entries = [*(facts.trail if facts else ()), *trail.unnoted(resource, facts, datetime.now(UTC))]
    host = situation.host_of(resource) if isinstance(resource, MetalMachine) else None
    if host and (server := await records.get(HostRecord, namespace, host.name)):
        entries += [entry for entry in server.spec.trail if entry.machine == resource.name]
    entries.sort(key=lambda entry: entry.time.replace(microsecond=0))
    return [entry.model_copy(update={"signature": None}) for entry in entries]


async def _remembered(kube: Kube, situation: Situation, resource: Resource) -> list[Moment]:
    records, namespace = Records(kube), resource.namespace
    found = [(resource.metadata.creation_timestamp, "Created."), (resource.metadata.deletion_timestamp, "Deleted.")]
    if isinstance(resource, NodeRollout) and (rollout := await records.get(RolloutRecord, namespace, resource.name)):
        found += _of_a_rollout(rollout.spec)
    if (host := situation.host_of(resource)) and (server := await records.get(HostRecord, namespace, host.name)):
        claim = server.spec.claim
        if isinstance(resource, Host) or (
            isinstance(resource, MetalMachine) and claim and claim.machine == resource.name
        ):
            found += _of_a_server(server.spec)
    return [Moment(time=time, what=what) for time, what in found if time]


def _of_a_rollout(facts: RolloutFacts) -> Iterator[tuple[datetime | None, str]]:
    yield facts.started, f"Started, approved by {facts.approved_by}." if facts.approved_by else "Started."
    yield facts.finished, f"{facts.outcome}."


def _of_a_server(facts: HostFacts) -> Iterator[tuple[datetime | None, str]]:
    def asked(by: str | None) -> str:
        return f", asked for by {by}" if by else ""

    claim, operation = facts.claim, facts.operation
    yield from ((erasure.time, f"Disk {erasure.disk} erased ({erasure.method}).") for erasure in facts.erased)
    if install := facts.install:
        yield install.since, f"{'Adopted install' if install.adopted else 'Install'} on {facts.name}: {install.state}."
    yield from ((repair.time, f"Repair by {repair.action}.") for repair in (claim.repairs if claim else ()))
    if (last := claim.last if claim else facts.last) and last.time not in (entry.time for entry in facts.trail):
        yield last.time, f"{last.type}{asked(last.asked_by)}: {last.state}. {last.description}"
    if claim and claim.sickness:
        yield claim.sickness.since, f"Unhealthy. {claim.sickness.problem.message}"
    if operation:
        yield operation.since, f"{operation.type} begun{asked(operation.asked_by)}."
    if operation and (failure := operation.failure):
        yield failure.since, f'{operation.type} failed at "{failure.step}". {failure.problem.message}'
    if facts.hold:
        yield facts.hold.since, f"Held. {facts.hold.problem.message}"
