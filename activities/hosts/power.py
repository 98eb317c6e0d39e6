"""The steps that begin an install and boot a server. A machine's power-off is in activities/nodes/fencing.py."""

from datetime import timedelta

from activities.cluster_api.owners import require_usable_bootstrap_data
from activities.hosts.control import control, exclusively
from activities.hosts.raid import require_planned_drives
from activities.hosts.site_limits import take_install_permit
from activities.images.cache import image_to_install, require_image
from activities.machines.classes import require_meta_data, require_secrets, usable_class
from activities.machines.health import leave_off
from activities.network.addresses import AddressPlan, enter_in_ledger, planned
from activities.nodes.join_tokens import keep_join_token
from activities.operations.guard import ClaimedServer, Server, install_of
from activities.runtime.definition import Scope, cached, defn
from temper.api.base import now
from temper.api.host import Power
from temper.api.machine_class import MachineClassSpec
from temper.api.problems import Held, Polling, Reason, Superseded, Waiting
from temper.api.reports import CachedImage
from temper.clients.freshness import require_fresh
from temper.clients.profiles import read_profiles
from temper.rules.fleet.drift import class_parts, require_as_planned
from temper.rules.hosts import root_rule
from temper.rules.hosts.agent_supply import require_agent
from temper.rules.hosts.bootability import require_bootable, require_mode_as_fixed
from temper.rules.hosts.booting import agent_is_in_doubt, needs_agent
from temper.rules.hosts.disk_fit import require_known_fit
from temper.rules.hosts.identity import end_of_maintenance
from temper.rules.hosts.install_ids import new_install_id
from temper.rules.hosts.power import ends_off
from temper.rules.hosts.profiles import profile_of
from temper.rules.hosts.raid import has_root_volume
from temper.rules.hosts.registration import may_power_off_stranger, powered_on
from temper.rules.machines.cloud_init import is_last_call
from temper.rules.machines.lifecycle import next_install
from temper.rules.network import new_board
from temper.state.install import InstallState
from temper.state.operation import BootSource, Operation
from temper.state.record import HostFacts, MachineRecord
from temper.state.work import Job

AGENT_ANSWERS_WITHIN = timedelta(seconds=10)


async def require_all_for_install(server: ClaimedServer) -> tuple[MachineClassSpec, CachedImage, AddressPlan]:
    class_snapshot, verdict = await usable_class(server.scope, server.machine)
    # A machine that is off already gets the image that there is, since the approved one may be gone for good.
    pin = None if server.operation.committed else verdict.pinned
    require_as_planned(server.machine.spec.machine_class, class_snapshot, server.operation.planned_class, pin)
    if (image := verdict.images.get(server.job.site)) is None:
        raise Waiting(Reason.CLASS_UNCHECKED, f"The image is not cached at the site {server.job.site} yet.")
    require_bootable(server.host, server.facts, image)
    plan = await planned(server, class_snapshot)
    require_meta_data(server, class_snapshot, plan.addresses, plan.named_nics)
    return class_snapshot, await image_to_install(server, class_snapshot.image, image), plan


@defn
async def check_reinstall(scope: Scope, job: Job) -> None:
    async with exclusively(scope, job) as server:
        if not server.operation.committed:
            class_snapshot, image, _ = await require_all_for_install(server)
            profiles = await read_profiles(scope.kube, job.namespace)
            rule = root_rule.rule_for(server.host, class_snapshot, profiles, server.facts.hardware)
            if server.operation.raid is None:  # or it will have other disks
                root_rule.require_some_disk(server.host, server.facts, rule)
                require_known_fit(server.host, server.facts, class_snapshot, rule, image)
            elif class_snapshot.root_mirror and has_root_volume(server.host, profile_of(server.host, profiles)):
                message = f"The class has rootMirror, and the profile of Host {job.host} makes a RAID volume the root."
                raise Waiting(Reason.ROOT_DISK_UNCLEAR, message, "Cancel the rollout, and take one of the two out.")
            await require_usable_bootstrap_data(scope, server.machine, server.machine_record.spec)
            require_agent(server.host, server.facts, await scope.gateway.check())
            async with control(server) as bmc:
                require_mode_as_fixed(server.host, bmc.fixed_mode)
                await require_planned_drives(server, bmc)


@defn
@cached
async def begin_install(scope: Scope, job: Job) -> bool:
    """Records the install, which authorises its boots. Returns whether the image is still to be written."""
    async with exclusively(scope, job) as server:
        if server.facts.awaits_install or server.install.state == InstallState.WRITING:
            await take_install_permit(server)
        if not server.facts.awaits_install:
            await enter_in_ledger(server)  # Temporal may have been wiped since its boot
            return server.install.state == InstallState.WRITING
        if server.facts.install is None:
            async with control(server) as bmc:
                power = bmc.power
            if power != Power.OFF and not may_power_off_stranger(server.host, server.facts):
                require_fresh()
                await server.update(lambda facts, _: setattr(facts, "power", power))
                raise Held.of(powered_on(server.host, power))
        class_snapshot, image, plan = await require_all_for_install(server)
        if plan.network != server.machine_record.spec.network:  # by an edit while the machine waited for its BMC
            raise Superseded("The machine's network has changed since its addresses were leased.")

        def bind(record: MachineRecord) -> None:
            record.spec.bound, record.spec.class_snapshot = True, class_snapshot
            record.spec.fresh, record.spec.service_failure = server.machine.node_set is not None, None

        def begin(facts: HostFacts, _: Operation) -> None:
            if facts.awaits_install:
                facts.install = next_install(facts.install, new_install_id(), image, now())
                facts.install.mirrored = bool(class_snapshot.root_mirror)
                facts.install.class_digests = class_parts(class_snapshot)
                facts.install.signing_key = scope.gateway.signer.key_id

        await take_install_permit(server)  # a slow BMC may have cost it the first
        await scope.records.update(server.machine_record, bind)
        await server.update(begin)
        return True


@defn
async def take_new_macs(scope: Scope, job: Job) -> None:
    """After a board swap, puts the Host's MACs into the machine's network, from which the agent gets its own."""
    async with exclusively(scope, job) as server:
        operation, machine = server.operation, server.machine_record.spec
        if not server.install.unconfirmed or operation.order:
            return
        if server.host.in_maintenance and operation.boot is None:  # this step may have waited for days
            if operation.traits.parks:
                raise Superseded("Maintenance has begun again.")
            raise Waiting(Reason.MAINTENANCE, f"Host {job.host} is in maintenance.", end_of_maintenance(server.host))
        new_board.require_stamped(server.host, server.install)
        network = new_board.remade(server.host, server.facts, machine)
        if network == machine.network:
            return
        if new_board.must_restart_agent(operation):
            async with control(server) as bmc:
                await bmc.power_off()

        def keep_first(facts: HostFacts, _: Operation) -> None:
            install = install_of(facts)
            install.first_macs = install.first_macs or new_board.macs_of(machine.network)

        await server.update(keep_first)  # before the only other copy is overwritten
        spec = machine.model_copy(update={"network": network})
        await scope.kube.replace(server.machine_record.model_copy(update={"spec": spec}))


@defn
@cached
async def boot_agent(scope: Scope, job: Job) -> None:
    """Also the cure for a power cut: it starts the server again if it finds it off."""
    async with exclusively(scope, job) as server:
        if needs_agent(server.install, server.operation):
            await _check_supplies(server)
            async with control(server) as bmc:
                await bmc.run_from(BootSource.AGENT)


async def _check_supplies(server: ClaimedServer) -> None:
    """That the gateway can give the agent all it needs. If not, the agent's silence is not the server's fault."""
    scope, order = server.scope, server.operation.order
    require_agent(server.host, server.facts, await scope.gateway.check())
    if order and order.image and server.operation.result is None:
        await require_secrets(server)
        await require_image(server, order.image)


@defn
@cached
async def boot_from_disk(scope: Scope, job: Job) -> None:
    async with exclusively(scope, job) as server:
        install = server.install
        if install.state != InstallState.INSTALLED:
            return
        await keep_join_token(server)
        if agent_is_in_doubt(server.facts, server.operation):
            await scope.gateway.check()
            if now() < install.since + AGENT_ANSWERS_WITHIN:
                raise Polling(Reason.AWAITING_AGENT, "Finding out whether the server still runs Temper's agent.")
        async with control(server) as bmc:
            await bmc.run_from(BootSource.DISK)
        if not install.adopted and not is_last_call(install.first_boot):
            await scope.gateway.check()  # with no gateway to call, the server's silence is not its fault


@defn
async def power_up(scope: Scope, job: Job) -> None:
    """Starts the system that is on the disk, and starts it again if it finds it off."""
    async with exclusively(scope, job) as server:
        if server.install.unconfirmed:
            raise Superseded("The server has been replaced meanwhile, and its stamp must be read first.")
        async with control(server) as bmc:
            if ends_off(server.operation, bmc.power, server.class_snapshot.health):
                await leave_off(server)
            await bmc.run_from(BootSource.DISK)


@defn
async def put_away_agent(scope: Scope, job: Job) -> None:
    async with exclusively(scope, job, even_if_held=True) as server:
        await put_away(server)


async def put_away(server: Server) -> None:
    """Takes back only what Temper brought: the boot that it made for an erase, and its ISO."""
    hold, operation = server.facts.hold, server.operation
    if (hold and hold.problem.reason == Reason.WRONG_SERVER) or not (operation.boot or operation.media):
        return
    async with control(server) as bmc:
        if operation.boot:
            await bmc.power_off()
        await bmc.eject()
