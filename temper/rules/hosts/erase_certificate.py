"""What the certificate of an erase says."""

from temper.api.base import digest
from temper.api.reports import AgentReport, OrderResult
from temper.state.erase_certificate import CertificateFacts
from temper.state.operation import CertifiedDisk, Operation
from temper.state.record import HostFacts
from temper.state.work import Step

_SAMPLES = "1,024 or more samples of 256 KiB from all over the disk, or all of a smaller one,"


def certified_disks(report: AgentReport, result: OrderResult) -> list[CertifiedDisk]:
    """With those that were not erased, so that the certificate does not claim more than was done."""
    return [
        CertifiedDisk(
            **disk.model_dump(include={"path", "serial", "wwn", "vendor", "model", "size"}),
            method=result.erased.get(disk.path),
            verification=_verification(result, disk.path, disk.attachment),
        )
        for disk in report.disks
        if disk.attachment != "Virtual"
    ]


def _verification(result: OrderResult, path: str, attachment: str) -> str:
    if path not in result.erased:
        return f"Not erased: it is attached by {attachment}."
    if path in result.blank:
        return f"Passed: {_SAMPLES} were read back, and are blank."
    return f"Passed: {_SAMPLES} no longer hold what they held."  # an agent of the first release reports no more


def certificate_of(facts: HostFacts, operation: Operation) -> CertificateFacts:
    return CertificateFacts(
        name=digest(facts.id, operation.id),
        id=operation.id,
        host=facts.name,
        hardware=facts.hardware,
        asked_by=operation.asked_by,
        asked_at=operation.since,
        erased_at=operation.done[Step.ERASE],
        secure=operation.secure,
        retirement=facts.retirement is not None and facts.retirement.id == operation.id,
        disks=operation.disks,
    )
