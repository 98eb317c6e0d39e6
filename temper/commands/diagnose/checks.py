"""One line of `temper doctor`'s report."""

from enum import StrEnum
from typing import Self

from temper.api.base import Model
from temper.api.problems import Problem

MAX_SKEW_SECONDS = 30


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAULT = "fault"
    SKIPPED = "skipped"


class Check(Model):
    name: str
    verdict: Verdict
    message: str
    remedy: str | None = None

    @classmethod
    def ok(cls, name: str, message: str) -> Self:
        return cls(name=name, verdict=Verdict.OK, message=message)

    @classmethod
    def fault(cls, name: str, message: str, remedy: str | None = None) -> Self:
        return cls(name=name, verdict=Verdict.FAULT, message=message, remedy=remedy or None)

    @classmethod
    def skipped(cls, name: str, message: str, remedy: str | None = None) -> Self:
        return cls(name=name, verdict=Verdict.SKIPPED, message=message, remedy=remedy)

    @classmethod
    def of(cls, name: str, problem: Problem) -> Self:
        return cls.fault(name, problem.message, problem.remedy)


def clocks(ahead: dict[str, float]) -> Check:
    """`ahead` has each clock's lead over the API server's, in seconds."""
    wrong = [
        f"{name} is {abs(seconds):.0f} s {'ahead of' if seconds > 0 else 'behind'} the API server."
        for name, seconds in ahead.items()
        if abs(seconds) > MAX_SKEW_SECONDS
    ]
    if wrong:
        return Check.fault("Clocks", " ".join(wrong), "Have them all follow NTP. Timeouts and certificates rely on it.")
    return Check.ok("Clocks", f"Within {MAX_SKEW_SECONDS} s of the API server's: {len(ahead)} of {len(ahead)}.")
