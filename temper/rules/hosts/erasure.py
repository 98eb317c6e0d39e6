"""How much may be erased: never more than the class said when a person asked."""

from datetime import datetime, timedelta
from typing import TypeVar, get_args

from temper.api.machine_class import ErasePolicy

P = TypeVar("P", bound=ErasePolicy)

BY_REACH = get_args(ErasePolicy)


def at_most(policy: P, limit: P | None) -> P:
    return min(policy, limit or policy, key=BY_REACH.index)


def may_be_edited_since(edited: datetime | None, asked: datetime) -> bool:
    """Kubernetes rounds its times down to the second, so within one the order is not known."""
    return edited is None or edited + timedelta(seconds=1) > asked
