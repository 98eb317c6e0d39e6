"""The order of an inspection or a burn-in, and what its result means."""

from datetime import datetime, timedelta

import durationpy

from temper.api.base import digest
from temper.api.host import Host, Power
from temper.api.problems import Expecting, Failed, Problem, Reason, one_line
from temper.api.reports import AgentReport, Order, OrderAction, OrderResult
from temper.rules.hosts.disks import check_identity
from temper.rules.hosts.identity import namespace_flag
from temper.rules.operations import on_hosts
from temper.state.hold import Hold
from temper.state.operation import Operation
from temper.state.record import HostFacts

MAX_FAULTS_NAMED = 4
LISTEN_SECONDS, SELF_TEST_SECONDS = 120, 900
"""The longest that the agent waits for switches, and for the disks' self-tests."""


def order_for(host: Host, facts: HostFacts, operation: Operation, report: AgentReport, action: OrderAction) -> Order:
    check_identity(host, facts, report)
    if operation.restarted:
        raise _crashed("restarted")
    if report.inventory is None:
        raise Failed(
            Reason.AGENT_OUTDATED,
            "The gateway's boot ISO is of an earlier release, whose agent can neither inspect nor burn in.",
            "Give the gateway the boot ISO of this release.",
        )
    id_ = digest(operation.id, report)
    return Order(id=id_, action=action, disk="", expect="", install=operation.id, seconds=operation.seconds)


def must_run(operation: Operation, power: Power) -> bool:
    """Whether the agent is still needed. A new start would drop a burn-in's result, or hide that it crashed."""
    if operation.restarted:
        raise _crashed("restarted")
    if _is_stressed(operation) and operation.result is None and power == Power.OFF:
        raise _crashed("went off")
    return not (_is_stressed(operation) and operation.result)


def start_afresh(operation: Operation, report: AgentReport) -> None:
    """Takes a report that differs from the last. An order is good only for the disks as they were reported."""
    before, operation.agent = operation.agent, report
    if _is_stressed(operation) and before:
        if operation.result:  # it names no disk, and a worker that is down has yet to read it
            return
        # The boot id is the kernel's, so an agent that merely calls anew keeps it.
        operation.restarted |= report.system_uuid == before.system_uuid and report.boot_id != before.boot_id
    operation.order = operation.result = None


def _is_stressed(operation: Operation) -> bool:
    return operation.order is not None and operation.order.action == "Stress"


def _crashed(how: str) -> Failed:
    remedy = "Look for the cause in the BMC's event log, and check its cooling and its power."
    return Failed(Reason.BURN_IN_FAILED, f"It {how} under the stress.", remedy)


def extra_seconds(operation: Operation) -> float:
    return LISTEN_SECONDS + (operation.seconds + SELF_TEST_SECONDS if operation.seconds else 0)


def findings(facts: HostFacts, order: Order, result: OrderResult | None, now: datetime) -> str:
    """Waits for the order's result, and fails if the server has."""
    stress = durationpy.to_str(timedelta(seconds=order.seconds)) if order.seconds else None
    if result is None:
        doing = f"stressing the server for {stress}, and testing its disks" if stress else "listening for switches"
        raise Expecting(Reason.AWAITING_FINDINGS, f"The agent is {doing}.", "If this lasts, look at the console.")
    if faults := [*filter(None, [result.error]), *result.faults]:
        more = f"; and {len(faults) - MAX_FAULTS_NAMED} more" if len(faults) > MAX_FAULTS_NAMED else ""
        named = "; ".join(fault[:200] for fault in faults[:MAX_FAULTS_NAMED])
        raise Failed(Reason.BURN_IN_FAILED, f"The agent found: {named}{more}.")
    when = f"{now:%Y-%m-%d %H:%M:%S} UTC"
    if stress:
        untested = f" These disks ran no self-test: {', '.join(result.untested)}." if result.untested else ""
        return one_line(f"It passed a burn-in of {stress} at {when}.{untested}")
    nics = (facts.hardware and facts.hardware.nics) or []
    return f"It was inspected at {when}. {sum(bool(nic.switch) for nic in nics)} of {len(nics)} NICs heard a switch."


def fail_burn_in(host: Host, facts: HostFacts, cause: Problem, now: datetime) -> None:
    """A server that hangs or goes off under the load has failed as much as one that miscounts."""
    assert facts.operation
    if cause.reason == Reason.AGENT_OUTDATED:
        return on_hosts.stop(host, facts, str(cause), now)
    target = host.name + namespace_flag(host)
    problem = Problem(
        reason=Reason.BURN_IN_FAILED,
        message=f"The server failed its burn-in. {cause.message}",
        remedy=f"{cause.remedy or 'Replace that part.'} Then run `temper host burn-in {target}` again. "
        f"`temper host take-over {target}` does without, and gives up what is on its disks.",
    )
    facts.hold = facts.hold or Hold(problem=problem, since=now, agent_log=facts.operation.log or None)
    return None
