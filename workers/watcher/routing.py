"""Which workflow is told of a change, when, and how urgently."""

from temper.rules.hosts.identity import holds_claim
from temper.state.kinds import RECORD_OF
from temper.state.record import HostFacts, HostRecord, InstallState, MachineRecord
from temper.state.work import Ref, Urgency
from workers.watcher.view import View


def is_installing(view: View, ref: Ref) -> bool:
    """Most signals are news of a first install. They go straight to it, since passing each on would double its cost."""
    server = server_of(view, ref)
    return bool(server and server.under_way and server.operation and not server.operation.traits.disrupts)


def is_starting(view: View, ref: Ref) -> bool:
    """Whether a Host or a machine has yet to converge, to wait for something, or to claim a server."""
    resource = view.resource(ref)
    if not (ref.kind == "Host" or ref.is_machine) or resource is None or resource.deleting or resource.paused:
        return False
    record = view.record(RECORD_OF[ref.kind], ref.namespace, ref.name)
    return record is None or not (record.spec.handled or record.spec.note or server_of(view, ref))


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
