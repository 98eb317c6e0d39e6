"""The status of sets, services and rollouts."""

from temper.api.base import SET, Status
from temper.api.machine import Phase
from temper.api.node_rollout import NodeRollout, NodeRolloutStatus, RolloutPhase
from temper.api.node_service import NodeService
from temper.api.node_set import MemberSpec, MemberStatus, NodeSet, NodeSetStatus, PastRollout, RemovedMember
from temper.api.problems import PLANNED, ROUTINE, Problem, Reason, one_line
from temper.rules.fleet import checkouts, installed, membership, removal
from temper.rules.fleet.drift import class_changes, config_changes, doubts, omissions
from temper.rules.fleet.inventory import names_of, network_of
from temper.rules.fleet.members import Member
from temper.rules.fleet.rollout_progress import count, tell
from temper.rules.hosts.identity import namespace_flag, own_facts
from temper.rules.machines.status import machine_status
from temper.rules.nodes.drain import listing
from temper.rules.verdicts import Finding, Moment, NotReady, Ready, common_status, unfinished, without_record
from temper.state.fleet_record import Fingerprint, RolloutFacts, SetFacts
from temper.state.operation import Grace, Note
from temper.state.record import Facts
from temper.state.service_record import ServiceFacts
from temper.state.work import Step

ROLLOUTS_LISTED = 10
CHANGES_LISTED = 4
FAULTS_TOLD = 20
NAMES_LISTED = 5000


def hosts_config_map(node_set: NodeSet) -> str:
    return f"{node_set.name}-temper-hosts"


def set_status(
    node_set: NodeSet, found: SetFacts | None, members: list[Member], rollouts: list[RolloutFacts], moment: Moment
) -> NodeSetStatus:
    """`members` bear its label, and `rollouts` are the namespace's."""
    facts, selector = own_facts(node_set, found), f"{SET}={node_set.name}"
    if facts is None or facts.generation is None:
        verdict = unfinished(node_set, facts.note, moment) if facts else without_record(node_set, found, moment)
        return NodeSetStatus(selector=selector, **common_status(node_set, None, verdict, moment))
    removed = [member for member in members if member.name in facts.members and member.is_removed]
    members = [member for member in members if member.name in facts.members and not member.is_removed]
    changed = {member.name: _changes(node_set, facts, member) for member in members if member.install}
    history = [rollout for rollout in rollouts if node_set.name in rollout.spec.node_sets and rollout.started]
    history.sort(
        key=lambda rollout: (rollout.finished is None, rollout.finished or rollout.started, rollout.name), reverse=True
    )
    problems = {
        "InputReady": _joined(facts.input_faults),
        "AddressesReady": _addresses(members, moment),
        "Provisioned": _provisioned(node_set, facts, members, removed, moment),
        "Deployed": _deployed(node_set, facts, changed, history),
    }
    more = [
        Finding(type_, "False", problem.reason, str(problem)) if problem else Finding(type_, "True", type_, "")
        for type_, problem in problems.items()
    ]
    graces = {
        member.name: removal.as_shown(member.grace, member.machine, member.host, node_set)
        for member in removed
        if member.grace and not member.machine.deleting
    }
    if graces:
        more.append(Finding("Removing", "True", Reason.REMOVED, _removal_note(node_set, graces)))
    ready = _set_verdict(node_set, facts, problems, graces, moment)
    if facts.wanted and not problems["Deployed"] and (qualified := _qualified(facts.wanted, members)):
        more = [qualified if finding.type == "Deployed" else finding for finding in more]
        if isinstance(ready, Ready):
            ready = Ready("Ready", f"All members are running. {qualified.message}")
    return NodeSetStatus(
        replicas=len(members),
        running=sum(member.phase == Phase.RUNNING for member in members),
        up_to_date=sum(not changes for changes in changed.values()) if facts.wanted else None,
        selector=selector,
        members=_member_statuses(node_set, members, changed),
        removed=[RemovedMember(name=name, erase_at=grace.erase_at) for name, grace in graces.items()] or None,
        nameservers=facts.nameservers or None,
        search_domains=facts.search_domains or None,
        hosts_config_map=hosts_config_map(node_set),
        rollouts=[
            PastRollout(
                name=rollout.name, phase=rollout_phase(rollout), time=rollout.finished or rollout.started or moment.now
            )
            for rollout in history[:ROLLOUTS_LISTED]
        ]
        or None,
        deployed_version=facts.deployed.version if facts.deployed else None,
        deployed_images=facts.deployed.images or None if facts.deployed else None,
        **common_status(node_set, facts, ready, moment, more),
    )


def _qualified(wanted: Fingerprint, members: list[Member]) -> Finding | None:
    """The Deployed condition with its caveats: content that cannot be verified, and machines that a play left out."""
    unsure = doubts(wanted, members)[:FAULTS_TOLD]
    remedy = ["Each rollout runs it again."] if unsure else []
    unsure += [*remedy, *checkouts.doubts(wanted)[:FAULTS_TOLD]]
    message = " ".join([*unsure, *omissions(wanted, members)[:FAULTS_TOLD]])
    return Finding("Deployed", "True", "Unverified" if unsure else "Deployed", message) if message else None


def _member_statuses(node_set: NodeSet, members: list[Member], changed: dict[str, list[str]]) -> list[MemberStatus]:
    names = {member.name: names_of(member, network_of(node_set, member)) for member in members}
    room = max(NAMES_LISTED // max(len(members), 1), 1)
    return [
        MemberStatus(name=name, host_names=own[:room] or None, changed=_first_few(changed.get(name)))
        for name, own in names.items()
    ]


def _set_verdict(
    node_set: NodeSet, facts: SetFacts, problems: dict[str, Problem | None], graces: dict[str, Grace], moment: Moment
) -> Ready | NotReady:
    if node_set.paused or moment.outage or (facts.note and facts.note.problem):
        return unfinished(node_set, facts.note, moment)
    # A new member's ServiceFailed is only a symptom of the failed rollout, so the rollout is named as the cause.
    failed = problems["Deployed"] is not None and problems["Deployed"].reason == Reason.ROLLOUT_FAILED
    causes = [
        problem for problem in problems.values() if problem and not (failed and problem.reason == Reason.SERVICE_FAILED)
    ]
    if causes:
        faults = [cause for cause in causes if cause.reason not in PLANNED | ROUTINE]
        return NotReady(faults[0] if faults and causes[0].reason in PLANNED else causes[0])
    if node_set.deleting or facts.generation != node_set.metadata.generation:
        return unfinished(node_set, facts.note, moment)
    note = f" {_removal_note(node_set, graces)}" if graces else ""
    return Ready("Ready", f"All members are running and up to date.{note}")


def _removal_note(node_set: NodeSet, graces: dict[str, Grace]) -> str:
    told = [f"{name} is removed, and {removal.outlook(grace)}" for name, grace in graces.items()][:CHANGES_LISTED]
    more = ["status.removed has the others."] * (len(graces) > len(told))
    return one_line(" ".join([*told, *more, removal.ways_on(node_set.name, namespace_flag(node_set))]))


def _changes(node_set: NodeSet, facts: SetFacts, member: Member) -> list[str]:
    own = node_set.spec.members.get(member.name) or MemberSpec()
    of_class = class_changes(member, own.machine_class or node_set.spec.machine_class, facts.classes)
    surroundings = facts.members[member.name].surroundings
    return of_class + (config_changes(facts.wanted, member, surroundings) if facts.wanted else [])


def _first_few(changes: list[str] | None) -> list[str] | None:
    if changes and len(changes) > CHANGES_LISTED:
        return [*changes[:CHANGES_LISTED], f"{len(changes) - CHANGES_LISTED} more"]
    return changes or None


def _joined(faults: list[Problem]) -> Problem | None:
    if len(faults) <= 1:
        return next(iter(faults), None)
    return Problem(reason=faults[0].reason, message=" ".join(map(str, faults[:FAULTS_TOLD])))


def _addresses(members: list[Member], moment: Moment) -> Problem | None:
    lacking = [member for member in members if not (member.install or (member.facts and member.facts.bound))]
    if not lacking:
        return None
    return _about(lacking, "These members have no server and addresses yet", moment)


def _provisioned(
    node_set: NodeSet, facts: SetFacts, members: list[Member], removed: list[Member], moment: Moment
) -> Problem | None:
    if facts.proposal:
        remedy = f"If that is meant, run `temper set approve {node_set.name}{namespace_flag(node_set)}`."
        return Problem(reason=Reason.AWAITING_APPROVAL, message=membership.describe(facts.proposal), remedy=remedy)
    if facts.member_faults:
        return _joined(facts.member_faults)
    if problem := _being_removed(node_set, facts, members, moment):
        return problem
    if others := [member for member in members if member.phase != Phase.RUNNING]:
        return _about(others, "These members are not Running", moment)
    if others := [
        member
        for member in members
        if member.facts and (member.facts.fresh or member.facts.budget) and not member.facts.reservation
    ]:
        return _about(others, "These members are being configured or verified", moment)
    in_grace = {member.name for member in removed if not member.machine.deleting} - set(facts.approved)
    if len(members) + len(in_grace) < len(facts.members) or set(facts.unwanted) - in_grace:
        return Problem(reason=Reason.AWAITING_MACHINES, message="Members are being created or deleted.")
    return None


def _being_removed(node_set: NodeSet, facts: SetFacts, members: list[Member], moment: Moment) -> Problem | None:
    """What the unwanted members wait for before their grace can begin."""
    unwanted = [member for member in members if membership.gets_grace(node_set, facts, member)]
    unwanted = [member for member in unwanted if member.name in facts.unwanted and not member.machine.deleting]
    ways_on = removal.ways_on(node_set.name, namespace_flag(node_set))
    for member in unwanted:
        if problem := removal.obstacle(member):
            message = f"Member {member.name} is no longer wanted, and is left as it is for now. {problem}"
            return Problem(reason=problem.reason, message=message, remedy=ways_on)
    if not unwanted:
        return None
    lead = f"These members are being drained and powered off, to be erased {node_set.spec.removal_grace} later"
    problem = _about(unwanted, lead, moment)
    return problem.model_copy(update={"remedy": problem.remedy or ways_on})


def _about(members: list[Member], lead: str, moment: Moment) -> Problem:
    """A problem that lists the members, with the reason of the first one that is stuck, if any is."""
    message = f"{lead}: {listing([member.name for member in members])}."
    for member in members:
        waiting = machine_status(member.machine, member.facts, member.server, moment).waiting
        if waiting and waiting.reason not in ROUTINE:
            cause = f"{message} {member.name}: {waiting.message}"
            return Problem(reason=waiting.reason, message=cause, remedy=waiting.remedy or "")
    return Problem(reason=Reason.AWAITING_MACHINES, message=message)


def _deployed(
    node_set: NodeSet, facts: SetFacts, changed: dict[str, list[str]], history: list[RolloutFacts]
) -> Problem | None:
    flag = namespace_flag(node_set)
    start = f"`temper rollout start {node_set.name}{flag}`"
    counted = [rollout for rollout in history if not rollout.spec.check and rollout.outcome != RolloutPhase.CANCELLED]
    if counted and counted[0].outcome is None:
        name = counted[0].name
        remedy = f"`temper rollout watch {name}{flag}` follows it."
        return Problem(reason=Reason.ROLLING_OUT, message=f"The rollout {name} is under way.", remedy=remedy)
    if counted and counted[0].outcome == RolloutPhase.FAILED and _left_unfinished(counted[0], node_set):
        name = counted[0].name
        remedy = f"Mend the cause, and run `temper rollout retry {name}{flag}`."
        message = f"The rollout {name} failed. {tell(counted[0].failures[0])}"
        return Problem(reason=Reason.ROLLOUT_FAILED, message=message, remedy=remedy)
    if facts.wanted is None:
        return _joined(facts.input_faults)
    stale = {name: changes for name, changes in changed.items() if changes}
    if facts.wanted.services and not counted and facts.revision is None and (stale or not changed):
        message = "No service runs until the set's first rollout."
        return Problem(reason=Reason.NOT_DEPLOYED, message=message, remedy=f"Run {start}.")
    if stale:
        causes = list(dict.fromkeys(change for changes in stale.values() for change in changes))
        message = f"Out of date: {listing(list(stale))}. What differs: {listing(causes)}."
        reimage = " What comes from a class needs `--disruption Reimage`." * any(
            "MachineClass" in cause for cause in causes
        )
        return Problem(reason=Reason.OUT_OF_DATE, message=message, remedy=f"Run {start}.{reimage}")
    return None


def _left_unfinished(rollout: RolloutFacts, node_set: NodeSet) -> bool:
    targets = rollout.plan.targets.values() if rollout.plan else ()
    return any(target.node_set == node_set.name and target.state in ("Failed", "Pending") for target in targets)


def service_status(service: NodeService, facts: ServiceFacts | None, faults: list[Problem], moment: Moment) -> Status:
    """Only a service that names a repository or something installed has a Record."""
    seen = Facts(kind=service.KIND.name, name=service.name, id="", generation=service.metadata.generation)
    readings = installed.readings_of(service.spec, facts)
    verdict: Ready | NotReady = Ready("Valid", "All that it refers to exists.")
    of_git = [] if faults else checkouts.faults(service.name, readings)  # a worker misses the same Secret
    if problem := _joined([*faults, *of_git, *installed.absences(service.name, readings)]):
        verdict = NotReady(problem)
    elif readings == {}:
        verdict = NotReady(moment.outage or installed.awaiting_reading(service.name, "its site"))
    elif readings and (why := installed.why_unchecked(readings)):
        verdict = Ready("Unverified", f"Temper cannot tell whether all that it runs is installed, since {why}.")
    elif checkout := checkouts.current(service.spec, facts):
        verdict = Ready("Valid", f"All that it refers to exists. Its commit is {checkout.commit}.")
    return Status(**common_status(service, seen, verdict, moment))


def rollout_phase(facts: RolloutFacts) -> RolloutPhase:
    if facts.outcome or not facts.started:
        return facts.outcome or RolloutPhase.PENDING
    reasons = {note.problem.reason if note.problem else None for note in facts.notes.values()}
    return RolloutPhase.PAUSED if reasons == {Reason.ROLLOUT_PAUSED} else RolloutPhase.RUNNING


def rollout_status(rollout: NodeRollout, found: RolloutFacts | None, moment: Moment) -> NodeRolloutStatus:
    facts = own_facts(rollout, found)
    if facts is None:
        verdict = without_record(rollout, found, moment)
        return NodeRolloutStatus(phase=RolloutPhase.PENDING, **common_status(rollout, None, verdict, moment))
    edited = facts.started and facts.spec != rollout.spec
    more = [Finding("EditsApplied", "False", "Frozen", "It runs as it was when it started.")] if edited else []
    counts = {state.lower(): count(facts, state) for state in ("Succeeded", "Failed", "Skipped")}
    return NodeRolloutStatus(
        phase=rollout_phase(facts),
        plan=facts.plan.digest if facts.plan else None,
        total=len(facts.plan.targets) if facts.plan else None,
        failed_machines=facts.failures or None,
        started=facts.started,
        finished=facts.finished,
        **(counts if facts.plan else {}),
        **common_status(rollout, facts, _rollout_verdict(rollout, facts, moment), moment, more),
    )


def _rollout_verdict(rollout: NodeRollout, facts: RolloutFacts, moment: Moment) -> Ready | NotReady:
    if facts.outcome is None:
        between = Note(step=Step.NEXT_BATCH, since=facts.started) if facts.started else None
        return unfinished(rollout, facts.note or min(facts.notes.values(), key=_urgency_order, default=between), moment)
    target = rollout.name + namespace_flag(rollout)
    failed, unreached = count(facts, "Failed"), count(facts, "Pending")
    tally = f"{count(facts, 'Succeeded')} succeeded, {failed} failed, {unreached} not reached or not finished."
    left_out = [f"{name} ({why})" for name, why in facts.plan.left_out.items()] if facts.plan else []
    tally += f" Left out: {listing(left_out)}." if left_out else ""
    if facts.outcome == RolloutPhase.SUCCEEDED:
        return Ready("Succeeded", tally if (facts.plan and facts.plan.targets) or left_out else "All was up to date.")
    retry = f"`temper rollout retry {target}` takes what failed or was not reached."
    if facts.outcome == RolloutPhase.CANCELLED:
        return NotReady(
            Problem(reason=Reason.CANCELLED, message=f"It was cancelled. {tally}", remedy=retry), facts.finished
        )
    remedy = f"`temper rollout logs {target}` has the output. {retry}"
    message = f"{tell(facts.failures[0])} {tally}"
    return NotReady(Problem(reason=Reason.ROLLOUT_FAILED, message=message, remedy=remedy), facts.finished)


def _urgency_order(note: Note) -> tuple[bool, bool, object]:
    """A sort key for the notes of a rollout's targets and batches: the one that most needs a person comes first."""
    return note.problem is None or note.problem.reason in ROUTINE, note.problem is None, note.since
