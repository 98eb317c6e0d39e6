"""Decides what the agent may do to a disk, and waits for it. The gateway carries orders and results."""

from activities.machines.classes import refresh_class_snapshot, require_secrets
from activities.network.addresses import name_reported_nics, network_is_outdated
from activities.operations.guard import ClaimedServer, install_of, owning
from activities.runtime.definition import Scope, cached, defn
from temper.api.base import digest, now
from temper.api.host_profile import HostProfile
from temper.api.problems import Expecting, Failed, Reason, Superseded
from temper.api.reports import AgentReport, Order, OrderAction
from temper.clients.freshness import require_fresh
from temper.clients.profiles import read_profiles
from temper.drivers.firstboot import first_boot_format
from temper.rules.fleet.drift import require_as_planned
from temper.rules.hosts import bootability, disk_fit, disks, raid, root_rule
from temper.rules.hosts.booting import needs_agent
from temper.rules.hosts.data_disks import kept_beside
from temper.rules.hosts.erasure import at_most
from temper.rules.hosts.profiles import profile_of, require_expected
from temper.rules.machines import progress
from temper.rules.network import new_board
from temper.rules.network.nic_choice import require_settled, without_network
from temper.rules.network.nics import require_nics
from temper.state.install import Erasure, InstallState
from temper.state.operation import Operation
from temper.state.record import HostFacts
from temper.state.work import Job, Step

_VERBS = {"Write": "write", "Erase": "erase", "AddBootEntry": "make a boot entry for"}


@defn
@cached
async def order_write(scope: Scope, job: Job) -> float:
    """Like `order_erase`, it returns the seconds that the order may take beyond the boot's own."""
    async with owning(scope, job) as server:
        if server.install.state != InstallState.WRITING or server.operation.order:
            return extra_seconds(server.operation)
        if await network_is_outdated(server):
            raise Superseded("The Host's MACs have changed since the machine's network was made.")
        if server.operation.agent is None and (named := server.machine_record.spec.named_nics) and named.pending:
            raise Expecting.of(without_network(progress.awaiting_agent(server.operation)))
        agent_report(server.operation)
        if server.operation.traits.destroys_data or server.facts.take_over or server.facts.leftover:
            require_fresh()  # the Host and the class say which disks lose their data
        return await _order_write(server)


async def _order_write(server: ClaimedServer) -> float:
    await require_secrets(server)
    require_as_planned(server.machine.spec.machine_class, server.class_snapshot, server.operation.planned_class)
    profiles = await read_profiles(server.scope.kube, server.job.namespace)
    if raid.is_due(server.host, server.facts, server.operation, profile_of(server.host, profiles)):
        raise Superseded("The profile's RAID has changed since the agent was started.")
    await _go_by_hardware(server, profiles)
    network = server.machine_record.spec.network
    rule = root_rule.rule_for(server.host, server.class_snapshot, profiles, server.facts.hardware)

    def decide(facts: HostFacts, operation: Operation) -> None:
        install = install_of(facts)
        if install.state != InstallState.WRITING or operation.order:
            return
        report = agent_report(operation)
        disk_fit.require_able_agent(install, report)
        disk, *halves = roots = disks.disks_to_write(server.host, facts, install, report, rule)
        bootability.require_as_specified(server.host, report, install.image)
        if all((root.content.state, root.content.install) == ("Installed", install.id) for root in roots):
            _note_written(facts)  # an earlier boot finished, and its result was lost
        else:
            assert install.image
            bootability.require_bootable_as_reported(install.image, report)
            disk_fit.check_fit(install, *roots, by_bios=report.boot_mode == "Legacy")
            disk_fit.require_able_agent(install, report, *roots)
            require_nics(server.host_with_nics, server.class_snapshot, network, report)
            policy = at_most(server.class_snapshot.erase.on_reimage, operation.erase_at_most)
            targets = disks.write_targets(server.host, facts, install, report, disk, policy, halves)
            given_up = targets.others if targets.whole else []
            install.twins = [other.name for other in given_up]
            install.twin_contents = {other.key: other.content.fingerprint for other in given_up}
            handed_over = facts.take_over is not None and facts.take_over.data_disks == "Keep"
            facts.kept = None if handed_over else kept_beside(facts, install, disk)
            _order(facts, operation, "Write", targets)
        facts.take_over = facts.leftover = None

    await server.update(decide)
    return extra_seconds(server.operation)


def _note_written(facts: HostFacts) -> None:
    install = install_of(facts)
    install.state, install.sanitizing, facts.kept = InstallState.INSTALLED, False, None
    install.halves = install.halves if install.mirrored else {}


async def _go_by_hardware(server: ClaimedServer, profiles: list[HostProfile]) -> None:
    """This install's agent may be the first to have seen the server."""
    report = agent_report(server.operation)
    disks.check_identity(server.host, server.facts, report)
    if disks.is_written(server.install, report):
        return
    require_settled(server.host, server.class_snapshot, profiles, report)
    if not server.install.on_disk:  # a machine that has run keeps its server, whatever that lacks
        require_expected(server.host, server.facts.hardware, profiles)
    await name_reported_nics(server, profiles)


@defn
async def order_erase(scope: Scope, job: Job) -> float:
    async with owning(scope, job) as server:
        server.machine_record = await refresh_class_snapshot(scope, server.machine, server.machine_record)
        if server.operation.order is None and server.class_snapshot.erase.on_release == "None":
            raise Superseded("The class no longer asks for an erase.")

        def decide(facts: HostFacts, operation: Operation) -> None:
            install = install_of(facts)
            if install.state == InstallState.ERASED or operation.order:
                return
            disk_fit.require_able_agent(install, report := agent_report(operation))
            policy, mirror = server.class_snapshot.erase.on_release, bool(server.class_snapshot.root_mirror)
            targets = disks.erase_targets(server.host, facts, install, report, policy, mirror=mirror)
            install.lost_half = disks.lost_half(install, targets)
            facts.kept = kept_beside(facts, install, targets.root)
            if targets.root.content.state == "Blank" and not targets.others and not targets.secure:
                install.state, facts.erased = InstallState.ERASED, []
            else:
                if targets.halves:
                    disk_fit.require_able_agent(install, report, *targets.roots)
                _order(facts, operation, "Erase", targets)

        await server.update(decide)
        return extra_seconds(server.operation)


@defn
async def must_read_stamp(scope: Scope, job: Job) -> bool:
    async with owning(scope, job) as server:
        return server.install.unconfirmed


@defn
async def order_boot_entry(scope: Scope, job: Job) -> None:
    """A new board has none. The install is kept only if the disk still bears its stamp."""
    async with owning(scope, job) as server:

        def decide(facts: HostFacts, operation: Operation) -> None:
            install = install_of(facts)
            if not install.unconfirmed or operation.order:
                return
            host, machine = server.host, server.machine_record.spec
            if new_board.remade(host, facts, machine) != machine.network:
                raise Superseded("The Host's MACs have changed since the agent was started.")
            if operation.agent is None:
                raise Expecting.of(new_board.silent_agent(host, machine, progress.awaiting_agent(operation)))
            disk_fit.require_able_agent(install, operation.agent)
            disk, *halves = disks.disks_to_keep(host, facts, install, operation.agent)
            bootability.require_as_specified(host, operation.agent, install.image)
            new_board.require_macs(host, machine, operation.agent)
            order = _order(facts, operation, "AddBootEntry", disks.Targets(disk, [], secure=False, halves=halves))
            if install.first_macs and machine.network:
                wanted = new_board.macs_of(machine.network)
                seed = first_boot_format(install.system)
                order.seed_files = seed.for_new_macs(machine.network, install.first_macs, wanted)

        await server.update(decide)


def extra_seconds(operation: Operation) -> float:
    return disks.extra_seconds(operation.agent, operation.order) if operation.agent and operation.order else 0


@defn
@cached
async def await_result(scope: Scope, job: Job) -> bool:
    """False if the agent has started afresh, so that its disks must be judged again."""
    async with owning(scope, job) as server:
        if not needs_agent(server.install, server.operation):
            return True
        order = server.operation.order
        if order is None:
            return False
        if order.action == "AddBootEntry" and server.install.first_macs and server.operation.result:
            new_board.require_rewritten(order, server.operation.result, server.install.system)
        erased = erasures_by(order, server.operation)

        def finish(facts: HostFacts, operation: Operation) -> None:
            install = install_of(facts)
            if order.action == "AddBootEntry":
                install.unconfirmed = False
                operation.done |= {Step.NEW_MACS: now()} if install.first_macs else {}
            elif install.id == order.install:
                facts.erased = erased
                if order.action == "Write":
                    _note_written(facts)
                else:
                    install.state, install.sanitizing = InstallState.ERASED, False

        await server.update(finish)
        return True


def erasures_by(order: Order, operation: Operation) -> list[Erasure]:
    """Waits for the order's result, and fails if that is an error."""
    result = operation.result
    if result is None:
        raise Expecting.of(progress.awaiting_disk(order))
    if result.error is not None:
        raise Failed(
            Reason.WRITE_FAILED,
            f"The agent could not {_VERBS[order.action]} {order.disk}: {result.error}.",
            "Check the disk and the image." if order.image else "Check the disk.",
        )

    return [
        Erasure(disk=disk.name, method=result.erased[disk.path], time=now())
        for disk in agent_report(operation).disks
        if disk.path in result.erased
    ]


def agent_report(operation: Operation) -> AgentReport:
    if operation.agent is None:
        raise Expecting.of(progress.awaiting_agent(operation))
    return operation.agent


def _order(facts: HostFacts, operation: Operation, action: OrderAction, targets: disks.Targets) -> Order:
    install, root = install_of(facts), targets.root
    install.disk, install.replaces = root.name, root.content.fingerprint
    if targets.halves:
        install.halves = {disk.key: disk.content.fingerprint for disk in targets.roots}
    install.sanitizing |= targets.secure or targets.whole
    operation.result = None
    operation.order = Order(
        id=digest(operation.id, operation.agent),
        action=action,
        disk=root.path,
        expect=root.content.fingerprint,
        install=install.id,
        image=install.image if action == "Write" else None,
        others={disk.path: disk.content.fingerprint for disk in (*targets.halves, *targets.others)},
        halves=[disk.path for disk in targets.halves],
        secure=targets.secure,
        whole=targets.whole,
    )
    return operation.order
