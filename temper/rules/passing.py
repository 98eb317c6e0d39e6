"""Which changes of status only tell that work goes on. They may wait for the next one, and so share its write."""

from temper.api.base import Status
from temper.api.host import HostState, HostStatus, Power
from temper.api.machine import MetalMachineStatus, Phase
from temper.api.node_rollout import NodeRolloutStatus
from temper.api.problems import Reason

SHORT_DELAY = 1
LONG_DELAY = 3

_INSTALLING = (Phase.PENDING, Phase.PROVISIONING, Phase.JOINING)
_BUSY = (Reason.QUEUED, Reason.IN_PROGRESS)
_AWAITING_THE_SERVER = (
    *(Reason.AWAITING_AGENT, Reason.AWAITING_DISK),
    *(Reason.AWAITING_FIRST_BOOT, Reason.AWAITING_CLOUD_INIT, Reason.AWAITING_NODE),
)


def delay_of(before: Status | None, status: Status) -> float:
    """The seconds for which `status` may be held back. One that may be held back gets no Event."""
    if before is None:
        return SHORT_DELAY if _is_installing(status) or _reason(status) == Reason.QUEUED else 0
    if isinstance(status, HostStatus) and isinstance(before, HostStatus):
        return _of_host(before, status)
    if isinstance(status, MetalMachineStatus) and isinstance(before, MetalMachineStatus):
        return _of_machine(before, status)
    if isinstance(status, NodeRolloutStatus) and isinstance(before, NodeRolloutStatus):
        is_next_step = _reason(before) == _reason(status) == Reason.IN_PROGRESS
        return SHORT_DELAY if is_next_step and _course(before) == _course(status) else 0
    return 0


def _of_host(before: HostStatus, status: HostStatus) -> float:
    readings = status.condition("PowerCurrent")
    if readings is None or readings.reason != Reason.IN_PROGRESS:
        return 0
    if status == before.model_copy(update={"power": status.power, "power_since": status.power_since}):
        return SHORT_DELAY if status.power == Power.ON else LONG_DELAY  # an operation mostly powers it on again
    is_claim = (before.state, status.state, status.waiting) == (HostState.AVAILABLE, HostState.CLAIMED, None)
    return SHORT_DELAY if is_claim else 0


def _of_machine(before: MetalMachineStatus, status: MetalMachineStatus) -> float:
    if _reason(before) not in (*_BUSY, *_AWAITING_THE_SERVER):
        return 0
    is_same_work = _gist(before) == _gist(status)
    if _reason(status) in _BUSY and is_same_work:
        return LONG_DELAY  # Temper's own steps are quick, and only a wait for the server is likely to last
    return SHORT_DELAY if _is_installing(status) and (is_same_work or _is_installing(before)) else 0


def _gist(status: MetalMachineStatus) -> object:
    """What stays the same from one step of an operation to the next."""
    operation = status.last_operation and (status.last_operation.type, status.last_operation.state)
    return status.observed_generation, operation, [(entry.type, entry.status) for entry in status.conditions]


def _course(status: NodeRolloutStatus) -> object:
    return status.phase, status.failed, [(entry.type, entry.status) for entry in status.conditions]


def _is_installing(status: Status) -> bool:
    in_phase = isinstance(status, MetalMachineStatus) and status.phase in _INSTALLING
    return in_phase and _reason(status) in (*_BUSY, *_AWAITING_THE_SERVER)


def _reason(status: Status) -> str | None:
    return status.waiting.reason if status.waiting else None
