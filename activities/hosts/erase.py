"""The steps of an erase of a free server."""

import contextlib

from activities.hosts.control import control, exclusively_free
from activities.hosts.orders import agent_report, erasures_by, extra_seconds
from activities.operations.guard import owning_free
from activities.runtime.definition import Scope, defn
from temper.api.base import digest, now
from temper.api.problems import Problem, Superseded
from temper.api.reports import Order
from temper.clients.kubernetes import Conflict
from temper.rules.hosts.agent_supply import require_agent
from temper.rules.hosts.disks import all_local_disks
from temper.rules.hosts.erase_certificate import certificate_of, certified_disks
from temper.rules.operations import on_hosts
from temper.state.erase_certificate import CertificateRecord
from temper.state.operation import BootSource, Operation
from temper.state.record import HostFacts
from temper.state.work import HostJob, Step


@defn
async def boot_to_erase(scope: Scope, job: HostJob) -> None:
    """Also the cure for a power cut: it starts the server again if it finds it off."""
    async with exclusively_free(scope, job) as server:
        if Step.ERASE not in server.operation.done:
            # With no gateway to call, the agent's silence is not the server's fault.
            require_agent(server.host, server.facts, await scope.gateway.check())
            async with control(server) as bmc:
                await bmc.run_from(BootSource.AGENT)


@defn
async def order_erase_of_all(scope: Scope, job: HostJob) -> float:
    """Returns the seconds that the erase may take beyond the boot's own."""
    async with owning_free(scope, job) as server:

        def decide(facts: HostFacts, operation: Operation) -> None:
            if operation.order or Step.ERASE in operation.done:
                return
            targets = all_local_disks(server.host, facts, operation, agent_report(operation))
            operation.order = Order(
                id=digest(operation.id, operation.agent),
                action="Erase",
                disk=targets.root.path,
                expect=targets.root.content.fingerprint,
                install=operation.id,
                others={disk.path: disk.content.fingerprint for disk in targets.others},
                secure=targets.secure,
                whole=targets.whole,
                verify=True,
            )

        await server.update(decide)
        return extra_seconds(server.operation)


@defn
async def await_erasure(scope: Scope, job: HostJob) -> bool:
    """Also issues the certificate. False if the agent has started afresh, so that it needs a new order."""

    def note_result(facts: HostFacts, operation: Operation) -> None:
        if operation.order and Step.ERASE not in operation.done:
            facts.erased = erasures_by(operation.order, operation)
            assert operation.result
            operation.disks = certified_disks(agent_report(operation), operation.result)
            facts.kept = facts.leftover = None
            operation.done[Step.ERASE] = now()

    async with owning_free(scope, job) as server:
        await server.update(note_result)
        if Step.ERASE not in server.operation.done:
            return False
        with contextlib.suppress(Conflict):  # an earlier attempt has issued it
            await scope.records.create(CertificateRecord, job.namespace, certificate_of(server.facts, server.operation))
        return True


@defn
async def end_erase(scope: Scope, job: HostJob) -> Problem | None:
    """Returns why it has failed."""

    def end(facts: HostFacts, operation: Operation) -> None:
        if facts.hold:
            return on_hosts.fail(server.host, facts, now())
        if Step.ERASE not in operation.done:
            raise Superseded("An edit of the Host has lifted its hold, so the erase is tried again.")
        erased = f"Every local disk was erased at {operation.done[Step.ERASE]:%Y-%m-%d %H:%M:%S} UTC."
        return on_hosts.succeed(facts, erased, now())

    async with owning_free(scope, job, even_if_held=True) as server:
        await server.update(end)
        return server.facts.hold.problem if server.facts.hold else None
