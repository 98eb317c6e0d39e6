"""How an install succeeds: proof that it booted. A failure ends in `give_up` (activities/operations)."""

from activities.machines.classes import refresh_class_snapshot
from activities.nodes.clusters import workload_cluster
from activities.nodes.join_tokens import revoke_join_token
from activities.operations.guard import ClaimedServer, install_of, owning
from activities.runtime.definition import Scope, cached, defn
from temper.api.base import now
from temper.api.core import Node
from temper.api.problems import Expecting, Reason, Waiting
from temper.rules.machines.lifecycle import addresses_of
from temper.rules.machines.progress import awaiting_first_boot, note_first_boot
from temper.rules.nodes.boot_proof import proof_among
from temper.rules.operations import transitions
from temper.state.install import InstallState
from temper.state.operation import Operation
from temper.state.record import HostFacts, MachineRecord
from temper.state.work import Job


@defn
@cached
async def await_first_boot(scope: Scope, job: Job) -> None:
    async with owning(scope, job) as server:
        if server.install.adopted or server.install.first_boot:
            return
        if not server.install.proved_by_node:
            raise Expecting.of(awaiting_first_boot(server.install))
        await _prove_by_node(server)


async def _prove_by_node(server: ClaimedServer) -> None:
    server.machine_record = await refresh_class_snapshot(server.scope, server.machine, server.machine_record)
    if (kubernetes := server.class_snapshot.kubernetes) is None:
        message = "Only a Node can prove that Talos has booted, and the class has no `kubernetes`."
        raise Waiting(Reason.CLASS_INVALID, message, "Give it that.")
    async with workload_cluster(server.scope, server.job.namespace, kubernetes.cluster) as cluster:
        proof = proof_among(await cluster.list_all(Node), server.machine_record.spec, server.facts)

    def store(facts: HostFacts, operation: Operation) -> None:
        install_of(facts).first_boot = proof
        note_first_boot(operation, server.machine_record.spec, now())

    await server.update(store)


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
