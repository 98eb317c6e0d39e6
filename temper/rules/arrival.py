"""What a Record still authorises after a restore or a move. It may be out of date, and nothing can tell."""

from datetime import datetime

from temper.api.base import now
from temper.api.core import Node
from temper.api.fleet_record import RolloutFacts, SetFacts
from temper.api.host import Host, Power
from temper.api.operation import Grace, Operation
from temper.api.problems import Problem, Reason
from temper.api.record import HostFacts, InstallState, MachineFacts, Record
from temper.rules import operations
from temper.rules.identity import lifting_commands
from temper.rules.nodes import on_server, reports_from

CALLED_OFF = "A restore or a move called it off."


def take_in(record: Record) -> None:
    """Done to every Record as it is read, so that no reader can act on one that has only just arrived.

    The outcome is the same for every reader, and the first write makes it last.
    """
    facts, uid = record.spec, record.metadata.uid
    arrived, facts.uid = facts.uid not in (None, uid), uid
    if not arrived:
        return
    facts.handled = facts.note = None
    match facts:
        case HostFacts():
            _doubt(facts, record.metadata.creation_timestamp or now())
        case SetFacts():
            facts.approved, facts.restored = [], bool(facts.unwanted)
        case RolloutFacts() if facts.outcome is None:
            facts.approved, facts.cancelled = None, True


def _doubt(facts: HostFacts, arrived: datetime) -> None:
    facts.access = facts.take_over = facts.adoption = None
    facts.epoch += 1
    if facts.claim is None:
        return
    facts.claim.in_doubt = True
    if facts.claim.sickness:
        facts.claim.sickness.checked = None
    operation = facts.operation
    if operation is None or operation.type == "Provision":
        return
    operation.runner = None
    if operation.grace:
        operation.grace = Grace(node_set=operation.grace.node_set)  # it begins anew
    untouched = not operation.committed and facts.install is not None and facts.install.state == InstallState.RUNNING
    if operation.type == "Deprovision" and not untouched:
        operation.fenced = False
    elif operation.type == "Deprovision" or not operation.fenced:
        operations.end(facts, "Failed", CALLED_OFF, arrived)
    elif not operation.installs:
        operation.cleared = True  # clearing the Node begins with another power-off


def is_in_doubt(facts: HostFacts) -> bool:
    return facts.claim is not None and facts.claim.in_doubt


def dispel_doubt(facts: HostFacts) -> None:
    if facts.claim:
        facts.claim.in_doubt = False
    if facts.hold and facts.hold.problem.reason == Reason.INSTALL_UNCONFIRMED:
        facts.hold = None


def needs_proof(facts: HostFacts, operation: Operation, power: Power) -> bool:
    """A server that is off has its stamp to guard it, unless its install was adopted and so has none."""
    install = facts.install
    unstamped = install is not None and (install.adopted or install.over_adopted)
    destroys = operation.type in ("Reprovision", "Deprovision")
    return is_in_doubt(facts) and (power != Power.OFF or (unstamped and destroys))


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
