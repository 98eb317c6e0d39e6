"""How far another computer's clock is from this one's."""

from email.utils import parsedate_to_datetime


def offset(theirs: float, sent: float, answered: float) -> float:
    """The least that their clock can be ahead or behind, so that a slow answer never passes for a wrong clock."""
    return max(theirs - answered, 0) + min(theirs - sent, 0)


def offset_by_header(date: str | None, sent: float, answered: float) -> float:
    """HTTP's Date is rounded down to a second. Without a valid one, the offset counts as 0."""
    try:
        return offset(parsedate_to_datetime(date or "").timestamp(), sent - 1, answered)
    except ValueError:
        return 0
