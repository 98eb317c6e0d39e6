"""Whose data a free server's disks hold, and who may have them next. Erasing would lose it, and sharing leak it."""

from temper.api.host import Host
from temper.api.infrastructure import TemperMachine
from temper.api.machine import MetalMachine
from temper.api.reports import AgentReport, Disk
from temper.rules.hosts.identity import namespace_flag
from temper.state.record import DataOwner, HostFacts, Install, InstallState, KeptData


def owner_of(machine: MetalMachine) -> DataOwner:
    """By name, so that a set which is deleted and applied again is the same owner."""
    if isinstance(machine, TemperMachine) and (cluster := machine.cluster_name(machine.owners.machine)):
        return DataOwner(namespace=machine.namespace, kind="Cluster", name=cluster)
    if machine.node_set:
        return DataOwner(namespace=machine.namespace, kind="NodeSet", name=machine.node_set)
    return DataOwner(namespace=machine.namespace, kind="MachineClass", name=machine.spec.machine_class)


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
    return owner is not None and kept.owner == owner and unchanged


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
    return bool(facts and facts.kept and facts.kept.disks and facts.kept.owner != owner_of(machine))


def precedence(machine: MetalMachine, facts: HostFacts | None) -> int:
    """The lowest is claimed first: the server that a machine of this name left, and then any with its owner's data."""
    kept = facts.kept if facts else None
    if kept is None:
        return 2
    if kept.owner != owner_of(machine):
        return 3
    return 0 if kept.machine == machine.name else 1


def whose(kept: KeptData, namespace: str) -> str:
    if kept.owner is None:
        return "an earlier machine"
    return f"{kept.owner.kind} {kept.owner.name}" if kept.owner.namespace == namespace else "another namespace"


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
