"""What a reading of a server, and a person's request, mean for its Host."""

from datetime import datetime

from temper.api.host import Hardware, Host, Power, Request
from temper.api.problems import Problem, Reason
from temper.rules.hosts import data_disks, raid_progress, retirement, setup_progress
from temper.rules.hosts.identity import lifting_commands, namespace_flag
from temper.rules.operations import on_hosts
from temper.state.claim import KeptData
from temper.state.hold import Adoption, Hold, TakeOver
from temper.state.install import InstallState
from temper.state.raid import ANSWER
from temper.state.record import HostFacts

REMEMBERED_REQUESTS = 20


def powered_on(host: Host, power: Power) -> Problem:
    return Problem(
        reason=Reason.POWERED_ON,
        message=f"The server's power is {power}, and Temper has no Record of starting it.",
        remedy=lifting_commands(host),
    )


def wrong_server(host: Host, pinned: Hardware, found: str) -> Problem:
    return Problem(
        reason=Reason.WRONG_SERVER,
        message=f"{host.spec.bmc.address} leads to the server {found}, but this Host is the server {pinned.uuid}.",
        remedy="Correct spec.bmc.address. "
        f"If its board was swapped, run `temper host replace {host.name}{namespace_flag(host)}`.",
    )


def other_serial(host: Host, facts: HostFacts, found: Hardware | None) -> Problem | None:
    """Catches addresses that are swapped in a rack list. A Host that is claimed must let its machine be deleted."""
    if host.spec.serial is None or found is None or facts.claim:
        return None
    given = [text for text in (found.serial, found.sku) if text]
    if host.spec.serial.strip().casefold() in (text.strip().casefold() for text in given):
        return None
    has = f"the serial {' or '.join(given)}" if given else "no serial"
    return Problem(
        reason=Reason.WRONG_SERVER,
        message=f"The server at {host.spec.bmc.address} has {has}, but this Host is to have {host.spec.serial}.",
        remedy="Correct spec.bmc.address, or correct or remove spec.serial.",
    )


def take_over_of(host: Host, facts: HostFacts) -> TakeOver | None:
    """A take-over is void once the Host has been restored or moved."""
    return facts.take_over if facts.take_over and facts.take_over.uid == host.metadata.uid else None


def may_power_off_stranger(host: Host, facts: HostFacts) -> bool:
    take_over = take_over_of(host, facts)
    return take_over is not None and take_over.running


def new_request(host: Host, facts: HostFacts) -> Request | None:
    request = host.request
    return request if request and request.id not in facts.requests else None


def is_in_use(facts: HostFacts, *, claimant_exists: bool) -> bool:
    """Whether a machine has made the server its own, or is still leaving it, so that there is nothing to decide.

    An operation of the Host's own counts too.
    """
    install, operation = facts.install, facts.operation
    leaving = operation is not None and operation.traits.deletes_machine
    settled_in = not facts.hold and install is not None and install.on_disk
    return facts.own_operation is not None or (claimant_exists and (leaving or settled_in))


def remember_request(facts: HostFacts, id_: str) -> None:
    facts.requests = [*facts.requests, id_][-REMEMBERED_REQUESTS:]


def replaced(host: Host, facts: HostFacts, hardware: Hardware, now: datetime) -> HostFacts:
    """The Host takes a new identity. Nothing that was said or seen of the old server counts for the new."""
    after = facts.model_copy(deep=True, update={"take_over": None, "adoption": None})
    if after.own_operation:
        on_hosts.drop(host, after, "The server has been replaced.", now)
    after.hardware, after.sought = hardware, hardware.uuid
    if after.hold and after.hold.problem.reason == Reason.WRONG_SERVER:
        after.hold = after.hold.earlier
    if after.install and after.install.state == InstallState.RUNNING:
        after.install.unconfirmed = True
        after.install.former_macs = sorted({*after.install.former_macs, *(facts.hardware or hardware).macs})
    if after.operation:
        after.operation.agent = after.operation.order = after.operation.result = None
        raid_progress.doubt(after.operation)
    operation = after.operation
    while operation:  # one that was set aside may come back
        operation.setup, operation = setup_progress.for_new_board(operation.setup), operation.displaced
    return after


def grant(
    request: Request, host: Host, facts: HostFacts, power: Power, now: datetime, *, claimant_exists: bool
) -> HostFacts:
    facts = facts.model_copy()
    remember_request(facts, request.id)
    if request.action in on_hosts.REQUESTED_AS:
        on_hosts.begin(request, host, facts, power, now)
    if request.action == "retire":
        retirement.begin(request, host, facts, power, now, claimant_exists=claimant_exists)
    is_settled = facts.retirement or is_in_use(facts, claimant_exists=claimant_exists)
    if request.action not in ("take-over", "adopt") or is_settled:
        return facts
    changes: dict[str, object] = {"hold": None, "take_over": None, "adoption": None}
    if facts.claim:
        changes["claim"] = facts.claim.model_copy(update={"in_doubt": False})
    if facts.operation and facts.operation.order is None:
        # Its report may be days old. If the agent still runs, it makes a new one at once.
        changes["operation"] = facts.operation.model_copy(update={"agent": None})
    if request.action == "take-over":
        twins = facts.hold is not None and facts.hold.problem.reason == Reason.DUPLICATE_INSTALL
        changes["take_over"] = TakeOver(
            uid=request.uid,
            running=power != Power.OFF,
            twins=twins,
            since=min(request.time or now, now),
            contents=_known_contents(facts),
            named=_named_disks(request, host, facts),
            data_disks=request.data_disks,
        )
    else:
        changes["adoption"] = Adoption(machine=request.machine)
        changes["remains"] = []  # what runs there is wanted after all
    granted = facts.model_copy(update=changes)
    return released(granted) if facts.claim and not claimant_exists else granted


def _known_contents(facts: HostFacts) -> dict[str, str]:
    if facts.hold and facts.operation and facts.operation.agent and facts.operation.order is None:
        return {disk.key: disk.content.fingerprint for disk in facts.operation.agent.disks}
    return (facts.kept.disks if facts.kept and not facts.hold else None) or {}


def _named_disks(request: Request, host: Host, facts: HostFacts) -> dict[str, str]:
    """One install may be Held for several things in turn, and the answer to one must not undo that to another."""
    before, asked = take_over_of(host, facts), dict(facts.hold.named if facts.hold else {})
    if asked.get(ANSWER) != request.raid:  # the person saw no such hold, or one about other changes
        asked.pop(ANSWER, None)
    return (before.named if before else {}) | asked


def word_on_data(facts: HostFacts | None) -> KeptData | None:
    """The data that a take-over gives up. Data whose owner is unknown may be the next machine's own, so a person
    gives that up only once a hold has named its disks."""
    if facts is None:
        return None
    if facts.hold and facts.hold.problem.reason == Reason.DATA_DISKS_KEPT:
        return data_disks.kept_on(facts) or KeptData()
    kept = data_disks.left_by(facts)
    return kept if kept and (kept.owner or kept.disks) else None


def released(facts: HostFacts) -> HostFacts:
    free = {"claim": None, "install": None, "operation": None, "last": None, "epoch": facts.epoch + 1}
    return facts.model_copy(update=free | {"kept": data_disks.left_by(facts)})


def hold_after_sighting(host: Host, facts: HostFacts, power: Power, now: datetime) -> Hold | None:
    accounted_for = facts.claim or facts.adoption or facts.operation or may_power_off_stranger(host, facts)
    if facts.hold or accounted_for or power == Power.OFF:
        return facts.hold
    return Hold(problem=powered_on(host, power), since=now)


def hold_after_edit(host: Host, facts: HostFacts) -> Hold | None:
    """A hold that a wrong hint caused ends when the Host is edited. The agent's next report may well renew it."""
    hold = facts.hold
    while hold and hold.generation not in (None, host.metadata.generation):
        hold = hold.earlier
    return hold
