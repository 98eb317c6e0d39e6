"""Whether a server contains what its profile expects."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from temper.api.fields import size_in_bytes
from temper.api.host import FoundDisk, FoundNic, Hardware
from temper.api.host_profile import Expectation, ExpectedDisks, ExpectedNics

Group = TypeVar("Group", ExpectedDisks, ExpectedNics)
Part = TypeVar("Part")


class Gap(NamedTuple):
    text: str
    is_known: bool = True


def gaps(expect: Expectation, hardware: Hardware) -> list[Gap]:
    """Where it falls short, or may. More than is expected is no gap."""
    found = []
    if expect.cpus and not hardware.cpus:
        found.append(Gap("the number of CPUs is not known", is_known=False))
    elif expect.cpus and hardware.cpus and hardware.cpus < expect.cpus:
        found.append(Gap(f"it has {hardware.cpus} CPUs, and not {expect.cpus}"))
    if expect.memory and not hardware.memory:
        found.append(Gap("its memory is not known", is_known=False))
    elif expect.memory and hardware.memory and size_in_bytes(hardware.memory) < size_in_bytes(expect.memory):
        found.append(Gap(f"it has {hardware.memory} of memory, and not {expect.memory}"))

    def is_fast_enough(wanted: ExpectedNics, nic: FoundNic) -> bool | None:
        if wanted.min_speed and nic.speed is None and not hardware.knows_links:
            return None  # a BMC sees no link while its server is off, and a link takes time to come up
        return size_in_bytes(nic.speed or "0") >= size_in_bytes(wanted.min_speed or "0")

    parts = _lacking("disks", expect.disks, hardware.disks, _is_such_a_disk, _disks)
    parts += _lacking("NICs", expect.nics, hardware.nics, is_fast_enough, _nics)
    if hardware.inspected is None:  # BMCs leave out add-in cards, and the disks behind them
        parts = [Gap(f"by its BMC's list {gap.text}", is_known=False) if gap.is_known else gap for gap in parts]
    return found + parts


def _is_such_a_disk(wanted: ExpectedDisks, disk: FoundDisk) -> bool | None:
    if disk.size < size_in_bytes(wanted.min_size or "0"):
        return False
    if wanted.rotational is None:
        return True
    return None if disk.rotational is None else disk.rotational == wanted.rotational


def _disks(wanted: ExpectedDisks) -> str:
    kind = {None: "", True: "spinning ", False: "solid-state "}[wanted.rotational]
    return f"{kind}disks" + (f" of at least {wanted.min_size}" if wanted.min_size else "")


def _nics(wanted: ExpectedNics) -> str:
    return "NICs" + (f" with a link of at least {wanted.min_speed}" if wanted.min_speed else "")


def _lacking(
    noun: str,
    groups: list[Group],
    parts: Sequence[Part] | None,
    fits: Callable[[Group, Part], bool | None],
    describe: Callable[[Group], str],
) -> list[Gap]:
    """`fits` gives None where it cannot tell."""
    if parts is None:
        return [Gap(f"its {noun} are not known", is_known=False)] if groups else []
    counts, verdicts = [group.count for group in groups], [[fits(group, part) for part in parts] for group in groups]
    at_best = _shared_out(counts, [[fit is not False for fit in row] for row in verdicts])
    if at_best != counts:
        besides = " besides those for the other entries" if len(groups) > 1 else ""
        return [
            Gap(f"it has {got} of the {group.count} {describe(group)}{besides}")
            for group, got in zip(groups, at_best, strict=True)
            if got < group.count
        ]
    if _shared_out(counts, [[fit is True for fit in row] for row in verdicts]) != counts:
        return [Gap(f"too little is known of its {noun}", is_known=False)]
    return []


def _shared_out(counts: list[int], fits: list[list[bool]]) -> list[int]:
    """How many parts each group gets if as many as possible are given out, and none twice."""
    holder: dict[int, int] = {}

    def take_one(group: int, asked: set[int]) -> bool:
        """A free part; or else one from a group that can take another in its place."""
        asked.add(group)
        suitable = [part for part, fit in enumerate(fits[group]) if fit]
        for part in sorted(suitable, key=lambda part: part in holder):
            if part not in holder or (holder[part] not in asked and take_one(holder[part], asked)):
                holder[part] = group
                return True
        return False

    got = [0] * len(counts)
    for group, count in enumerate(counts):
        while got[group] < count and take_one(group, set()):
            got[group] += 1
    return got
