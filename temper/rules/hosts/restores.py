"""What a Record still authorises after a restore or a move. It may be out of date, and nothing can tell."""

from datetime import datetime, timedelta

from temper.api.base import now
from temper.api.core import Node
from temper.api.host import Host, Power
from temper.api.problems import Problem, Reason
from temper.api.subnet import AddressLeaseSpec, LeaseState
from temper.rules.hosts import passwords, raid_progress
from temper.rules.hosts.booting import is_ours
from temper.rules.hosts.identity import lifting_commands
from temper.rules.hosts.registration import released
from temper.rules.hosts.retirement import to_inherit
from temper.rules.nodes.matching import on_server, reports_from
from temper.rules.operations import on_hosts, transitions
from temper.state.claim import KeptData
from temper.state.fleet_record import RolloutFacts, SetFacts
from temper.state.hold import Hold
from temper.state.install import InstallState
from temper.state.operation import Grace, Operation
from temper.state.record import HostFacts, MachineFacts, Record

CALLED_OFF = "A restore or a move called it off."
ROLLED_BACK = "etcd went back at "
STALE_NODE_SECONDS = 120
"""Well past the time in which Kubernetes finds that a Node's kubelet is silent."""


def rollback_mark(now: datetime) -> str:
    """A snapshot keeps UIDs. This takes the place of the one that a Record has noted."""
    return f"{ROLLED_BACK}{now.isoformat()}"


def rolled_back_at(uid: str | None) -> datetime | None:
    return datetime.fromisoformat(uid.removeprefix(ROLLED_BACK)) if uid and uid.startswith(ROLLED_BACK) else None


def take_in(record: Record) -> None:
    """Done to every Record as it is read, so that no reader can act on one that has only just arrived.

    The outcome is the same for every reader, and the first write makes it last.
    """
    facts, uid = record.spec, record.metadata.uid
    noted, facts.uid = facts.uid, uid
    if noted in (None, uid):
        return
    facts.handled = facts.note = None
    match facts:
        case HostFacts():
            arrived = rolled_back_at(noted) or record.metadata.creation_timestamp or now()
            if facts.own_operation:
                on_hosts.drop(record, facts, CALLED_OFF, arrived)
            if facts.is_rotating:
                passwords.end(facts, CALLED_OFF, arrived, succeeded=False)
            _doubt(facts, arrived)
            if facts.claim:
                facts.claim.rolled_back = rolled_back_at(noted)
        case SetFacts():
            facts.approved, facts.restored = [], bool(facts.unwanted)
        case RolloutFacts() if facts.outcome is None:
            facts.approved, facts.cancelled = None, True


def _doubt(facts: HostFacts, arrived: datetime) -> None:
    facts.access = facts.take_over = facts.adoption = None
    facts.retirement = to_inherit(facts.retirement)
    facts.epoch += 1
    facts.restored = arrived
    facts.kept = facts.kept or KeptData()  # a machine may have come and gone since
    if facts.claim is None:
        return
    facts.claim.in_doubt = True
    if facts.claim.sickness:
        facts.claim.sickness.checked = None
    operation = facts.operation
    if operation is None:
        return
    raid_progress.doubt(operation)
    if not operation.traits.disrupts:
        operation.media |= not is_ours(facts)  # it may have got that far since, and a deletion must eject the ISO
        return
    operation.runner = None
    if operation.grace:
        operation.grace = Grace(node_set=operation.grace.node_set)  # it begins anew
    untouched = not operation.committed and facts.install is not None and facts.install.state == InstallState.RUNNING
    if operation.traits.deletes_machine and not untouched:
        operation.fenced = False
    elif operation.traits.deletes_machine or not operation.fenced:
        transitions.end(facts, "Failed", CALLED_OFF, arrived)
    elif not operation.installs:
        operation.cleared = True  # clearing the Node begins with another power-off
        operation.setup = None  # and so does a change of settings or firmware
    else:
        operation.setup = None  # the rollout that brought it has lost its approval


def lost_on(host: str) -> str:
    """In place of a machine's id, for an install that the Records have lost."""
    return f"lost-on-{host}"


def retained(lease: AddressLeaseSpec, host: str) -> AddressLeaseSpec:
    """Not even its own machine may put the address on another server."""
    return lease.model_copy(update={"machine_id": lost_on(host), "state": LeaseState.RETAINED})


def outlived(facts: HostFacts, host: Host, now: datetime) -> HostFacts:
    """The machine's address went to another in the time that is lost, so it had left this server by then."""
    assert facts.claim
    problem = unconfirmed(host, f"Machine {facts.claim.machine} has since given up an address that it had there.")
    return released(facts).model_copy(update={"hold": Hold(problem=problem, since=now)})


def node_may_be_stale(facts: HostFacts, now: datetime) -> Problem | None:
    """A Node that came back with the snapshot looks Ready for a while, whatever has become of its system."""
    noticed = facts.claim.rolled_back if facts.claim else None
    if noticed is None or now >= (trusted := noticed + timedelta(seconds=STALE_NODE_SECONDS)):
        return None
    message = (
        f"etcd was restored, so the Node confirms the install only if it is still Ready at {trusted:%H:%M:%S} UTC."
    )
    return Problem(reason=Reason.AWAITING_NODE, message=message)


def is_in_doubt(facts: HostFacts) -> bool:
    return facts.claim is not None and facts.claim.in_doubt


def may_hold_forgotten_iso(facts: HostFacts) -> bool:
    """An operation that a restore has lost may have inserted one, which no other would eject."""
    known = facts.hardware is not None and not (facts.operation and facts.operation.media)
    return known and facts.access is None and (facts.claim is None or facts.claim.in_doubt)


def dispel_doubt(facts: HostFacts) -> None:
    if facts.claim:
        facts.claim.in_doubt, facts.kept = False, None
    if facts.hold and facts.hold.problem.reason == Reason.INSTALL_UNCONFIRMED:
        facts.hold = None


def needs_proof(facts: HostFacts, operation: Operation, power: Power) -> bool:
    """A server that is off has its stamp to guard it, unless its install was adopted and so has none."""
    install = facts.install
    unstamped = install is not None and (install.adopted or install.over_adopted)
    return is_in_doubt(facts) and (power != Power.OFF or (unstamped and operation.traits.destroys_data))


def node_confirms(node: Node | None, machine: MachineFacts, host: HostFacts) -> bool:
    """A providerID alone would not do: it outlives a reinstall."""
    install = host.install
    if node is None or install is None or not (node.ready and on_server(node, host)):
        return False
    if install.first_boot:
        return reports_from(node, install.first_boot)
    shown = node.name, node.spec.provider_id, node.status.node_info.machine_id
    return install.adopted and shown == (machine.node, machine.provider_id, machine.adopted_system)


def foreign_node(nodes: list[Node], machine: MachineFacts, host: HostFacts) -> Node | None:
    """One that shows the server to run something other than the recorded install."""
    install = host.install
    if install is None or install.state != InstallState.RUNNING:
        return None
    machine_id = install.first_boot.machine_id if install.first_boot else machine.adopted_system or ""

    def is_foreign(node: Node) -> bool:
        reinstalled = machine_id not in ("", node.status.node_info.machine_id)
        return reinstalled or node.name != machine.node or node.spec.provider_id not in ("", machine.provider_id)

    return next((node for node in nodes if node.ready and on_server(node, host) and is_foreign(node)), None)


def unconfirmed(host: Host, finding: str = "Neither its SSH key nor its Node confirms that.") -> Problem:
    return Problem(
        reason=Reason.INSTALL_UNCONFIRMED,
        message=f"The Record of what is on this server was restored or moved, and may be out of date. {finding}",
        remedy=lifting_commands(host),
    )
