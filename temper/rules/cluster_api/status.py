"""The status of the kinds that Cluster API reads. Each carries the fields of both contracts."""

from dataclasses import replace
from typing import Any

from temper.api.base import ZONE, Condition, Json, Resource, Wait
from temper.api.cluster_api import Cluster, ClusterV1Beta1
from temper.api.fields import size_in_bytes
from temper.api.host import Host
from temper.api.infrastructure import (
    Initialization,
    NodeInfo,
    TemperCluster,
    TemperClusterStatus,
    TemperMachine,
    TemperMachineStatus,
    TemperMachineTemplate,
    TemperMachineTemplateStatus,
    is_paused,
)
from temper.api.machine import MetalMachineStatus
from temper.api.machine_class import MachineClass
from temper.api.problems import Problem, Reason
from temper.rules.cluster_api.machines import gate
from temper.rules.hosts.bootability import architecture_of
from temper.rules.hosts.choice import Candidate, reported_platforms, short_of_profile, shortfall
from temper.rules.hosts.identity import holds_claim, own_facts
from temper.rules.verdicts import Finding, Moment, NotReady, Ready, as_condition, common_status
from temper.state.record import Facts, HostFacts, MachineFacts

PAUSED_BY_CLUSTER = Problem(
    reason=Reason.PAUSED,
    message="Cluster API has paused all action.",
    remedy="Set the Cluster's spec.paused to false, or remove the annotation cluster.x-k8s.io/paused.",
)
NOT_PAUSED = Finding("Paused", "False", "NotPaused", "")
PAUSE = Finding("Paused", "True", Reason.PAUSED, str(PAUSED_BY_CLUSTER))


def temper_machine_status(
    machine: TemperMachine,
    plain: MetalMachineStatus,
    found: MachineFacts | None,
    server: HostFacts | None,
    host: Host | None,
    moment: Moment,
    *,
    has_secret: bool,
) -> TemperMachineStatus:
    """`plain` is what a MetalMachine in its place would show."""
    facts = own_facts(machine, found)
    server = server if facts and holds_claim(facts, server) else None
    paused = is_paused(machine, machine.owners.cluster)
    findings = {condition.type: _finding(condition) for condition in plain.conditions}
    ready, waiting = findings["Ready"], plain.waiting
    if paused and waiting and waiting.reason == Reason.PAUSED:
        ready = replace(ready, message=str(PAUSED_BY_CLUSTER))
        waiting = waiting.model_copy(update=PAUSED_BY_CLUSTER.model_dump())

    node = findings.get("NodeReady") or _without_node(machine)
    if ready.status == "True" and node.status != "True":
        ready = replace(node, type="Ready")
    ours = (
        ready,
        _host_claimed(server, ready),
        _data_ready(machine, server, ready, has_secret=has_secret),
        node,
        PAUSE if paused else findings.get("Paused", NOT_PAUSED),
    )
    findings |= {condition.type: condition for condition in ours}
    conditions = [
        as_condition(finding, machine.status, plain.observed_generation, moment) for finding in findings.values()
    ]
    if waiting is None and ready.status != "True":
        unready = next(condition for condition in conditions if condition.type == "Ready")
        waiting = Wait(reason=unready.reason, message=unready.message, since=unready.last_transition_time)

    # Not by the Node's readiness: that needs a network plugin, which may come only once the machine counts.
    registered = bool(facts and facts.node and machine.spec.provider_id == facts.provider_id)
    provisioned = registered or bool(machine.status and machine.status.ready)
    failure = None if machine.deleting else _lasting_failure(server, registered=registered)
    return TemperMachineStatus(
        **dict(plain) | {"conditions": conditions, "waiting": waiting},
        initialization=Initialization(provisioned=provisioned),
        ready=provisioned,
        failure_domain=host.metadata.labels.get(ZONE) or None if server and host else None,
        failure_reason=("UpdateError" if provisioned else "CreateError") if failure else None,
        failure_message=str(failure) if failure else None,
    )


def _finding(condition: Condition) -> Finding:
    return Finding(condition.type, condition.status, condition.reason, condition.message)


def _without_node(machine: TemperMachine) -> Finding:
    if machine.deleting:
        return Finding("NodeReady", "False", "Deleting", "The Node is left to Cluster API.")
    return Finding("NodeReady", "False", Reason.AWAITING_NODE, "No Node has registered yet.")


def _host_claimed(server: HostFacts | None, ready: Finding) -> Finding:
    if server:
        return Finding("HostClaimed", "True", "Claimed", f"It has Host {server.name}.")
    return replace(ready, type="HostClaimed")


def _data_ready(machine: TemperMachine, server: HostFacts | None, ready: Finding, *, has_secret: bool) -> Finding:
    if server and not server.awaits_install:
        return Finding("DataReady", "True", "Ready", "The install has its bootstrap data and its addresses.")
    if problem := gate(machine, has_secret=has_secret):
        return Finding("DataReady", "False", problem.reason, str(problem))
    return replace(ready, type="DataReady")


def _lasting_failure(server: HostFacts | None, *, registered: bool) -> Problem | None:
    if server is None or server.operation is None:
        return None
    failure = server.operation.failure or server.hold
    # A Node that has registered and is not Ready mends itself once it has a network plugin.
    mends_itself = failure is not None and registered and failure.problem.reason == Reason.JOIN_TIMEOUT
    return failure.problem if failure and not mends_itself else None


def temper_cluster_status(
    resource: TemperCluster, owner: Cluster | None, hosts: list[Host], moment: Moment
) -> TemperClusterStatus:
    before = resource.status or TemperClusterStatus()
    paused = is_paused(resource, owner)
    verdict: Ready | NotReady = Ready("Provisioned", "It is owned, and has an endpoint.")
    if paused and not before.ready:
        verdict = NotReady(PAUSED_BY_CLUSTER)
    elif owner is None:
        remedy = "If this lasts, check that Cluster API runs, and that a Cluster's infrastructureRef names this."
        verdict = NotReady(Problem(reason=Reason.AWAITING_OWNER, message="No Cluster owns it yet.", remedy=remedy))
    elif not (resource.spec.control_plane_endpoint or owner.spec.control_plane_endpoint.host):
        message, remedy = "Neither it nor its Cluster has a controlPlaneEndpoint.", "Set spec.controlPlaneEndpoint."
        verdict = NotReady(Problem(reason=Reason.ENDPOINT_MISSING, message=message, remedy=remedy))
    provisioned = isinstance(verdict, Ready)
    common = _common(resource, verdict, moment, *([] if resource.paused else [PAUSE if paused else NOT_PAUSED]))
    return TemperClusterStatus(
        initialization=Initialization(provisioned=provisioned),
        ready=provisioned,
        failure_domains=before.failure_domains if paused or owner is None else _failure_domains(owner, hosts) or None,
        **common,
    )


def _failure_domains(owner: Cluster, hosts: list[Host]) -> list[Json] | Json:
    zones = sorted({zone for host in hosts if (zone := host.metadata.labels.get(ZONE))})
    if isinstance(owner, ClusterV1Beta1):
        return {zone: {"controlPlane": True} for zone in zones}
    return [{"name": zone, "controlPlane": True} for zone in zones]


def template_status(
    template: TemperMachineTemplate, machine_class: MachineClass | None, pool: list[Candidate], moment: Moment
) -> TemperMachineTemplateStatus:
    """The least that any Host has, since a pod that makes the autoscaler add a machine must then fit on it."""
    wanted = template.spec.template.spec
    if machine_class is None:
        message = f"MachineClass {wanted.machine_class} does not exist in {template.namespace}."
        missing = Problem(reason=Reason.CLASS_MISSING, message=message, remedy="Create it.")
        return TemperMachineTemplateStatus(**_common(template, NotReady(missing), moment))
    fitting = [
        candidate.facts.hardware.model_copy(update={"architecture": architecture_of(candidate.host, candidate.facts)})
        for candidate in pool
        if candidate.facts and candidate.facts.hardware
        if not shortfall(machine_class.spec, reported_platforms(machine_class), candidate) + short_of_profile(candidate)
        if all(
            one.matches(candidate.host.metadata.labels)
            for one in (wanted.host_selector, machine_class.spec.host_selector)
        )
        if wanted.site in (None, candidate.host.spec.site) and wanted.host in (None, candidate.host.name)
    ]
    if not fitting:
        none = Problem(
            reason=Reason.NO_HOST_FITS, message="No registered Host fits.", remedy="Add one, or ask for less."
        )
        return TemperMachineTemplateStatus(**_common(template, NotReady(none), moment))
    least = {
        "cpu": min((candidate.cpus for candidate in fitting if candidate.cpus), default=None),
        "memory": min((candidate.memory for candidate in fitting if candidate.memory), key=size_in_bytes, default=""),
    }
    architecture, *others = {candidate.architecture for candidate in fitting}
    return TemperMachineTemplateStatus(
        capacity={name: str(amount) for name, amount in least.items() if amount} or None,
        node_info=NodeInfo(operating_system="linux", architecture=None if others else architecture),
        **_common(template, Ready("Valid", "At least one Host fits."), moment),
    )


def _common(resource: Resource, verdict: Ready | NotReady, moment: Moment, *more: Finding) -> dict[str, Any]:
    """Of a kind without a Record, whose status always speaks of its present spec."""
    seen = Facts(kind=resource.KIND.name, name=resource.name, id="", generation=resource.metadata.generation)
    return common_status(resource, seen, verdict, moment, more)
