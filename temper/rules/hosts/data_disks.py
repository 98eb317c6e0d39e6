"""Whose data a free server's disks hold, and who may have them next. Erasing would lose it, and sharing leak it."""

from collections.abc import Iterable, Mapping

from temper.api.cluster_api import CONTROL_PLANE, DEPLOYMENT_NAME, TOPOLOGY_DEPLOYMENT_NAME
from temper.api.host import Host
from temper.api.infrastructure import TemperMachine
from temper.api.machine import MetalMachine
from temper.api.reports import AgentReport, Disk
from temper.rules.hosts.identity import namespace_flag
from temper.state.claim import Claim, DataOwner, KeptData
from temper.state.install import Install, InstallState
from temper.state.record import HostFacts


def owner_of(machine: MetalMachine) -> DataOwner:
    """By name, so that a set which is deleted and applied again is the same owner."""
    if isinstance(machine, TemperMachine) and (cluster := machine.cluster_name(machine.owners.machine)):
        return DataOwner(namespace=machine.namespace, kind="Cluster", name=cluster, part=_part_of(machine))
    if machine.node_set:
        return DataOwner(namespace=machine.namespace, kind="NodeSet", name=machine.node_set)
    return DataOwner(namespace=machine.namespace, kind="MachineClass", name=machine.spec.machine_class)


def _part_of(machine: TemperMachine) -> str | None:
    labels = machine.metadata.labels | (machine.owners.machine.metadata.labels if machine.owners.machine else {})
    if CONTROL_PLANE in labels:
        return "the control plane"
    # A ClusterClass adds random letters to a MachineDeployment's name, and others when the cluster is made again.
    name = labels.get(TOPOLOGY_DEPLOYMENT_NAME) or labels.get(DEPLOYMENT_NAME)
    return f"MachineDeployment {name}" if name else None


def owner_on_leaving(machine: MetalMachine, claim: Claim) -> DataOwner:
    """It may have joined a set since it claimed the server. A Machine that has gone took its labels with it."""
    has_lost_labels = isinstance(machine, TemperMachine) and machine.owners.machine is None
    return claim.owner if has_lost_labels and claim.owner else owner_of(machine)


def may_inherit(heir: DataOwner | None, owner: DataOwner | None) -> bool:
    if heir is None or owner is None:
        return False
    is_same = (heir.namespace, heir.kind, heir.name) == (owner.namespace, owner.kind, owner.name)
    return is_same and owner.part in (None, heir.part)


def with_data(report: AgentReport) -> list[Disk]:
    return [disk for disk in report.disks if disk.attachment == "Local" and disk.content.state != "Blank"]


def kept_on(facts: HostFacts) -> KeptData | None:
    """A Record that shows a root disk left readable, and no owner, does not know whose the other disks are."""
    unerased = facts.leftover or any(erasure.method == "Signatures" for erasure in facts.erased)
    is_new = facts.install is None or not facts.install.on_disk
    return facts.kept or (KeptData() if unerased and is_new else None)


def kept_beside(facts: HostFacts, install: Install, root: Disk) -> KeptData | None:
    """What the other disks may hold of earlier machines, going by the Record and by the root disk's stamp."""
    stamp, is_own = root.content.install, root.content.install in (install.id, *install.earlier)
    if is_own and root.content.state == "Installed":
        return None  # no other machine has had the server since
    is_foreign = stamp is not None and not (is_own or install.adopted or install.over_adopted)
    return kept_on(facts) or (KeptData() if is_foreign else None)


def is_as_its_owner_left_it(kept: KeptData, owner: DataOwner | None, disks: list[Disk]) -> bool:
    unchanged = kept.disks is None or all(kept.disks.get(disk.key) == disk.content.fingerprint for disk in disks)
    return may_inherit(owner, kept.owner) and unchanged


def left_by(facts: HostFacts) -> KeptData | None:
    """What the disks hold once the machine that claims the server has gone."""
    claim, install, operation = facts.claim, facts.install, facts.operation
    if claim is None or install is None or not install.on_disk:
        return facts.kept
    kept = facts.kept or KeptData(owner=claim.owner, machine=claim.machine)  # a write that did not end changed no owner
    report = operation.agent if operation and install.state == InstallState.ERASED else None
    if report is None:
        return kept.model_copy(update={"disks": None})
    erased = (operation.order.disk, *operation.order.others) if operation and operation.order else ()
    disks = {disk.key: disk.content.fingerprint for disk in with_data(report) if disk.path not in erased}
    return kept.model_copy(update={"disks": disks}) if disks else None


def is_kept_from(machine: MetalMachine, facts: HostFacts | None) -> bool:
    """Where no agent has seen the disks, any machine may claim the server, and its agent looks before it writes."""
    return bool(facts and facts.kept and facts.kept.disks and not holds_data_of(machine, facts))


def holds_data_of(machine: MetalMachine, facts: HostFacts | None) -> bool:
    return bool(facts and facts.kept and may_inherit(owner_of(machine), facts.kept.owner))


def unplaced(machines: Iterable[MetalMachine], servers: Iterable[HostFacts | None]) -> dict[str, MetalMachine]:
    """By name, the machines that have yet to claim a server, and whose namesake has left data on one."""
    known = [facts for facts in servers if facts]
    names = {facts.kept.machine for facts in known if facts.kept and facts.kept.disks}
    names -= {facts.claim.machine for facts in known if facts.claim}
    return {machine.name: machine for machine in machines if machine.name in names and not machine.deleting}


def is_awaited_by(machine: MetalMachine, facts: HostFacts | None, others: Mapping[str, MetalMachine]) -> str | None:
    """The other machine whose own data this is. It asks for the same, so it can have the server if this one could."""
    other = others.get(facts.kept.machine or "") if facts and facts.kept else None
    is_rival = other and other.name != machine.name and other.spec == machine.spec and holds_data_of(other, facts)
    return other.name if other and is_rival else None


def precedence(machine: MetalMachine, facts: HostFacts | None) -> int:
    """The lowest is claimed first: the server that a machine of this name left, and then any with its owner's data."""
    kept = facts.kept if facts else None
    if kept is None:
        return 2
    if not holds_data_of(machine, facts):
        return 3
    return 0 if kept.machine == machine.name else 1


def whose(kept: KeptData, namespace: str) -> str:
    if kept.owner is None:
        return "an earlier machine"
    if kept.owner.namespace != namespace:
        return "another namespace"
    whole = f"{kept.owner.kind} {kept.owner.name}"
    return f"{kept.owner.part} of {whole}" if kept.owner.part else whole


def describe(kept: KeptData, namespace: str) -> str:
    disks = f"Its disks {', '.join(kept.disks)} hold" if kept.disks else "Its data disks may hold"
    return f"{disks} data of {whose(kept, namespace)}."


def as_free(host: Host, facts: HostFacts) -> str:
    """What the status of an Available Host says."""
    # A failure that held the Host has been dealt with, or it would not be Available.
    last = facts.last
    news = f" {last.description}" if last and (last.state == "Successful" or last.held is False) else ""
    return _for_whom(host, facts) + news


def _for_whom(host: Host, facts: HostFacts) -> str:
    if facts.kept is None or not (facts.kept.owner or facts.kept.disks):
        return "Registered and free."
    if facts.take_over and facts.take_over.data_disks:
        return f"Registered, and taken over for any machine. {describe(facts.kept, host.namespace)}"
    target = host.name + namespace_flag(host)
    ways = f"`temper host erase {target}` erases the disks now. Or, at the next install, {ways_out(target)}"
    return f"Free for its last owner's machines. {describe(facts.kept, host.namespace)} For any other, {ways}"


def ways_out(host: str) -> str:
    """`host`: its name, with the flag for its namespace."""
    return f"`temper host take-over {host}` has that data erased; with --keep-data-disks it is handed over as it is."
