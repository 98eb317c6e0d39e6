"""Which changes of status only tell that an install goes on. They get no Event, and may wait for the next one."""

from temper.api.base import Status
from temper.api.host import HostState, HostStatus
from temper.api.machine import MetalMachineStatus, Phase
from temper.api.problems import Reason

_PHASES = (Phase.PENDING, Phase.PROVISIONING, Phase.JOINING)
_REASONS = (
    *(Reason.QUEUED, Reason.IN_PROGRESS, Reason.AWAITING_AGENT, Reason.AWAITING_DISK),
    *(Reason.AWAITING_FIRST_BOOT, Reason.AWAITING_CLOUD_INIT, Reason.AWAITING_NODE),
)


def is_passing(before: Status | None, status: Status) -> bool:
    if isinstance(status, HostStatus) and isinstance(before, HostStatus):
        readings = status.condition("PowerCurrent")
        but_for_power = before.model_copy(update={"power": status.power, "power_since": status.power_since})
        is_claim = (before.state, status.state, status.waiting) == (HostState.AVAILABLE, HostState.CLAIMED, None)
        return readings is not None and readings.reason == Reason.IN_PROGRESS and (is_claim or but_for_power == status)
    return _is_on_its_way(status) and (before is None or _is_on_its_way(before))


def _is_on_its_way(status: Status) -> bool:
    is_installing = isinstance(status, MetalMachineStatus) and status.phase in _PHASES
    return is_installing and status.waiting is not None and status.waiting.reason in _REASONS
