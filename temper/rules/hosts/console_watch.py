"""When Temper reads a console, when it keeps the lines, and for how long."""

import re

from temper.state.console import WatchedBoot
from temper.state.operation import BootSource
from temper.state.record import HostFacts

_TROUBLE = re.compile(
    r"Kernel panic|grub rescue>|you need to load the kernel first|\(initramfs\)"
    r"|Gave up waiting for root|(?:in|[Ee]ntering) emergency mode|Cannot open root device"
    r"|No boot(?:able)? (?:device|option)|Operating System not found|Security Violation|bad shim signature"
)
"""What Linux, an initramfs, GRUB, shim and firmware say when they go no further."""


def shows_trouble(line: str) -> bool:
    return _TROUBLE.search(line) is not None


def boot_of(facts: HostFacts) -> WatchedBoot | None:
    """The latest that the Host's operation has made."""
    operation, claim = facts.operation, facts.claim
    if operation is None or operation.boot is None:
        return None
    return WatchedBoot(
        host=facts.name,
        machine=claim.machine if claim else None,
        claim=claim.id if claim else None,
        operation=operation.type,
        operation_id=operation.id,
        number=operation.boot.number,
        source=operation.boot.source,
        since=operation.boot.since,
    )


def is_watched(boot: WatchedBoot, facts: HostFacts) -> bool:
    return facts.under_way and boot.is_same(boot_of(facts))


def has_come_up(facts: HostFacts) -> bool:
    """Whether the agent has been heard from, after which a console's silence means nothing."""
    operation = facts.operation
    return bool(operation and operation.agent and operation.boot and operation.boot.source == BootSource.AGENT)


def has_failed(boot: WatchedBoot, facts: HostFacts) -> bool:
    """Whether that boot's operation has stopped short, and nothing has had the server since."""
    if facts.operation:
        return boot.is_same(boot_of(facts)) and bool(facts.operation.failure or facts.hold)
    if facts.claim and facts.claim.id != boot.claim:
        return False
    last = facts.claim.last if facts.claim else facts.last
    if last and last.id == boot.operation_id:
        return last.state == "Failed"
    # A deletion that has failed leaves only a hold.
    return facts.claim is None and facts.hold is not None and boot.source == BootSource.AGENT


def still_matters(boot: WatchedBoot, facts: HostFacts) -> bool:
    """Any other boot's lines are shown to nobody, and deleted. So a server's next machine finds none."""
    return is_watched(boot, facts) or has_failed(boot, facts)
