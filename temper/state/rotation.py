"""How far the change of a BMC's password has come. The passwords themselves are only in the Host's Secret."""

from datetime import datetime
from typing import Literal

from temper.api.base import Fact

Stage = Literal["Asked", "Saved", "Accepted", "TurnedDown", "Proven", "Successful", "Failed"]
"""Saved: the Secret has the new password. Accepted: the BMC says that it has. Proven: a login with it has worked."""


class Rotation(Fact):
    id: str
    """Of the request."""
    asked_by: str | None = None
    since: datetime
    stage: Stage = "Asked"
    sendings: int = 0
    """Counted before each, so the BMC has heard the new password at most this often."""
    message: str = ""

    @property
    def is_over(self) -> bool:
        return self.stage in ("Successful", "Failed")
