"""Decides what the agent may do to a disk, and waits for it. The gateway carries orders and results."""

from activities.definition import Scope, defn
from activities.jobs import Server, holding, install_of
from activities.kubernetes.classes import require_secrets
from temper.api.base import digest
from temper.api.problems import Expecting, Failed, Reason
from temper.api.record import HostFacts, InstallState, Operation
from temper.api.reports import AgentReport, Disk, Order
from temper.api.work import Job
from temper.rules.disks import disk_name, disk_to_erase, disk_to_write


@defn
async def order_write(scope: Scope, job: Job) -> None:
    async with holding(scope, job) as server:
        if server.install.state != InstallState.WRITING or server.operation.order:
            return
        _report(server.operation)
        await require_secrets(server)

        def decide(facts: HostFacts, operation: Operation) -> None:
            install = install_of(facts)
            if install.state != InstallState.WRITING or operation.order:
                return
            disk = disk_to_write(server.host, facts, install, _report(operation))
            if (disk.content.state, disk.content.install) == ("Installed", install.id):
                install.state = InstallState.INSTALLED  # an earlier boot finished, and its result was lost
            else:
                _order(facts, operation, disk)
            facts.take_over = facts.leftover = None

        await server.update(decide)


@defn
async def order_erase(scope: Scope, job: Job) -> None:
    async with holding(scope, job) as server:

        def decide(facts: HostFacts, operation: Operation) -> None:
            install = install_of(facts)
            if install.state == InstallState.ERASED or operation.order:
                return
            if disk := disk_to_erase(server.host, facts, install, _report(operation)):
                _order(facts, operation, disk)
            else:
                install.state = InstallState.ERASED

        await server.update(decide)


@defn
async def await_result(scope: Scope, job: Job) -> bool:
    """False if the agent has started afresh, so that its disks must be judged again."""
    async with holding(scope, job) as server:
        if _is_done(server):
            return True
        order, result = server.operation.order, server.operation.result
        if order is None:
            return False
        if result is None:
            raise Expecting(
                Reason.AWAITING_DISK,
                f"The agent is {'writing the image to' if order.image else 'erasing'} {order.disk}.",
                "If this lasts, look at the server's console.",
            )
        if result.error is not None:
            raise Failed(
                Reason.WRITE_FAILED,
                f"The agent could not {order.action.lower()} {order.disk}: {result.error}.",
                "Check the disk and the image.",
            )

        def finish(facts: HostFacts, _: Operation) -> None:
            install = install_of(facts)
            if install.id == order.install:
                install.state = InstallState.INSTALLED if order.action == "Write" else InstallState.ERASED

        await server.update(finish)
        return True


def _is_done(server: Server) -> bool:
    state = server.install.state
    return state != InstallState.WRITING if server.job.type == "Provision" else state == InstallState.ERASED


def _report(operation: Operation) -> AgentReport:
    if operation.agent is None:
        raise Expecting(
            Reason.AWAITING_AGENT,
            "The server is on, and its agent has not reported yet.",
            "If this lasts, look at its console: it must boot the virtual CD under UEFI, and reach the gateway.",
        )
    return operation.agent


def _order(facts: HostFacts, operation: Operation, disk: Disk) -> None:
    install, writing = install_of(facts), operation.type == "Provision"
    install.disk, install.replaces = disk_name(disk), disk.content.fingerprint
    operation.result = None
    operation.order = Order(
        id=digest(operation.id, operation.agent),
        action="Write" if writing else "Erase",
        disk=disk.path,
        expect=disk.content.fingerprint,
        install=install.id,
        image=install.image if writing else None,
    )
