"""How an install succeeds: proof that it booted. A failure ends in `give_up` (activities/operations)."""

from activities.nodes.join_tokens import revoke_join_token
from activities.operations.guard import install_of, owning
from activities.runtime.definition import Scope, cached, defn
from temper.api.base import now
from temper.api.problems import Expecting
from temper.rules.machines.lifecycle import addresses_of
from temper.rules.machines.progress import AWAITING_FIRST_BOOT
from temper.rules.operations import transitions
from temper.state.operation import Operation
from temper.state.record import HostFacts, InstallState, MachineRecord
from temper.state.work import Job


@defn
@cached
async def await_first_boot(scope: Scope, job: Job) -> None:
    async with owning(scope, job) as server:
        if not server.install.adopted and server.install.first_boot is None:
            raise Expecting.of(AWAITING_FIRST_BOOT)


@defn
@cached
async def mark_running(scope: Scope, job: Job) -> None:
    """Ends the operation, and with it every token of this install."""

    def finish(facts: HostFacts, _: Operation) -> None:
        install = install_of(facts)
        install.state, install.since = InstallState.RUNNING, now()
        install.earlier, install.over_adopted = [], False
        assert facts.claim
        facts.take_over = facts.claim.sickness = None
        transitions.end(facts, "Successful", "The machine is running.", now())

    def remember_addresses(record: MachineRecord) -> None:
        record.spec.addresses = addresses_of(record.spec, server.facts)

    async with owning(scope, job) as server:
        await scope.records.update(server.machine_record, remember_addresses)
        await revoke_join_token(server)
        await server.update(finish)
