"""Which workflow is told of a change, when, and how urgently."""

from temper.rules.hosts.identity import holds_claim
from temper.state.fleet_record import RolloutRecord
from temper.state.install import InstallState
from temper.state.kinds import RECORD_OF
from temper.state.record import HostFacts, HostRecord, MachineRecord
from temper.state.work import Ref, Urgency
from workers.watcher.view import View


def child_at_work(view: View, ref: Ref) -> str | None:
    """The id of the child workflow to which the object's own would only pass a signal on, at twice the cost."""
    if ref.kind == "NodeRollout":
        rollout = view.record(RolloutRecord, ref.namespace, ref.name)
        return ref.child_id("Rollout") if rollout and rollout.spec.under_way else None
    host = view.record(HostRecord, ref.namespace, ref.name) if ref.kind == "Host" else None
    server = host.spec if host and host.spec.own_operation else server_of(view, ref)
    # Beside a runner that a person has started, the machine's own workflow still answers requests.
    if server and server.under_way and server.operation and not server.operation.runner:
        return ref.child_id(server.operation.type)
    return None


def is_starting(view: View, ref: Ref) -> bool:
    """Whether a Host or a machine has yet to converge, to wait for something, or to claim a server."""
    resource = view.resource(ref)
    if not (ref.kind == "Host" or ref.is_machine) or resource is None or resource.deleting or resource.paused:
        return False
    record = view.record(RECORD_OF[ref.kind], ref.namespace, ref.name)
    return record is None or not (record.spec.handled or record.spec.note or server_of(view, ref))


def is_on_first_steps(view: View, ref: Ref) -> bool:
    """Whether its workflow is busy with writes that are no news to it: until a Host's BMC is checked, or a claim."""
    if not is_starting(view, ref):
        return False
    if ref.kind == "Host":
        host = view.record(HostRecord, ref.namespace, ref.name)
        return host is not None and host.spec.access is None
    machine = view.record(MachineRecord, ref.namespace, ref.name)
    return machine is not None and bool(machine.spec.machine_class)  # a pre-provisioned one claims nothing


def priority_of(view: View, ref: Ref) -> Urgency:
    if not ref.is_machine:
        return Urgency.USUAL
    machine, server = view.resource(ref), server_of(view, ref)
    has_run = server and server.install and server.install.state == InstallState.RUNNING
    in_service = has_run or (server and server.operation and server.operation.traits.disrupts)
    return Urgency.IN_SERVICE if in_service or (machine and machine.deleting) else Urgency.NEW_MACHINE


def server_of(view: View, ref: Ref) -> HostFacts | None:
    machine = view.record(MachineRecord, ref.namespace, ref.name) if ref.is_machine else None
    server = view.record(HostRecord, ref.namespace, machine.spec.host) if machine else None
    return server.spec if machine and server and holds_claim(machine.spec, server.spec) else None
