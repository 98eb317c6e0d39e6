"""The conditions `Reconciling` and `Stalled`, by which Flux, Helm and Argo CD tell "in progress" from "failed"."""

from temper.api.base import Status
from temper.api.problems import ROUTINE, Reason
from temper.rules.verdicts import Finding, Moment, as_condition

RECONCILING, STALLED = "Reconciling", "Stalled"

ASKED_FOR = frozenset({Reason.PAUSED, Reason.ROLLOUT_PAUSED, Reason.MAINTENANCE, Reason.REMOVED})
"""A person wanted these waits, so they are neither."""
_APPLIED_LATER = (
    *(Reason.RECORD_MISSING, Reason.SECRET_MISSING, Reason.CLASS_MISSING, Reason.INPUT_MISSING, Reason.NO_SUBNET),
    *(Reason.NO_HOST_FITS, Reason.HOST_NOT_READY, Reason.AWAITING_ADOPTER, Reason.PROFILES_OVERLAP),
    Reason.CLASS_INVALID,  # perhaps only for lack of a Secret. If it is for good, the class itself is Stalled.
    *(Reason.HOST_IN_USE, Reason.SUBNET_IN_USE, Reason.OTHER_FINALIZERS),
)
_TRIED_AGAIN = (
    *(Reason.NO_WORKER, Reason.TEMPORAL_UNREACHABLE, Reason.CLUSTER_UNREACHABLE, Reason.GATEWAY_UNREACHABLE),
    *(Reason.BMC_UNREACHABLE, Reason.BMC_ERROR, Reason.IMAGE_UNREACHABLE, Reason.SSH_UNREACHABLE),
    *(Reason.PLAY_ENDING, Reason.POD_UNSCHEDULABLE, Reason.IMAGE_PULL_FAILED, Reason.DRAIN_BLOCKED),
    *(Reason.VOLUME_STUCK, Reason.NODE_NOT_READY, Reason.NODE_UNHEALTHY, Reason.REPAIR_COOLDOWN),
)
MAY_PASS = (ROUTINE - ASKED_FOR).union(_APPLIED_LATER, _TRIED_AGAIN)
"""Flux gives up at once on what is Stalled, so a wait that the order of one apply can cause must not be."""


def with_progress(status: Status, before: Status | None, moment: Moment) -> Status:
    """Each of the two is there only while it is true, and repeats `Ready`."""
    conditions = [condition for condition in status.conditions if condition.type not in (RECONCILING, STALLED)]
    ready = status.condition("Ready")
    if ready and ready.status != "True" and ready.reason not in ASKED_FOR:
        finding = Finding(RECONCILING if ready.reason in MAY_PASS else STALLED, "True", ready.reason, ready.message)
        conditions.append(as_condition(finding, before, ready.observed_generation, moment))
    return status.model_copy(update={"conditions": conditions})
