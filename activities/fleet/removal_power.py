"""Reads the power of a removed member's server, as its grace begins and before it is erased."""

from activities.hosts.session import distrust, visit
from activities.operations.guard import host_not_ready
from activities.runtime.definition import Scope, defn
from temper.api.base import now
from temper.api.host import Host, Power
from temper.api.problems import Blocked, Problem
from temper.clients.sets import read_member
from temper.drivers.bmc.credentials import read_credentials
from temper.rules.fleet import removal
from temper.state.record import HostRecord
from temper.state.work import FollowUp


@defn
async def check_off(scope: Scope, follow_up: FollowUp) -> None:
    """A BMC error is recorded in the member's grace and not raised, so that it does not hold up the set."""
    member = await read_member(scope.kube, follow_up.namespace, follow_up.name)
    if member is None or member.host is None or member.server is None or not member.is_removed:
        return
    record = await scope.records.get(HostRecord, follow_up.namespace, member.host.name)
    if record is None:
        return
    epoch, power = member.server.epoch, None
    problem: Problem | None
    try:
        power = await _read_power(scope, member.host, record)
        problem = None if power == Power.OFF else removal.powered_on(member.host.name)
    except Blocked as error:
        problem = error.problem

    def note(record: HostRecord) -> None:
        facts, operation = record.spec, record.spec.operation
        if facts.epoch == epoch and operation and operation.grace:
            facts.power, operation.grace = (
                power or facts.power,
                removal.after_power_check(operation.grace, problem, now()),
            )

    await scope.records.update(record, note)


async def _read_power(scope: Scope, host: Host, record: HostRecord) -> Power:
    facts, credentials = record.spec, await read_credentials(scope.kube, host)
    if facts.hardware and facts.access == credentials.version:
        async with visit(scope, host, record, credentials) as bmc:
            if bmc.uuid == facts.hardware.uuid:
                return bmc.power
        await scope.records.update(record, distrust)
    raise host_not_ready(host, facts)
