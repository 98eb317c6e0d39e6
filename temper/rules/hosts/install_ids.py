"""An install's id tells when it was made. So a disk's stamp shows whether it is newer than a person's word."""

import secrets
from datetime import UTC, datetime, timedelta
from uuid import UUID, uuid1

_UUID_EPOCH = datetime(1582, 10, 15, tzinfo=UTC)
_NOT_A_MAC = 1 << 40


def new_install_id() -> str:
    return str(uuid1(node=secrets.randbits(48) | _NOT_A_MAC, clock_seq=secrets.randbits(14)))


def made_at(install: str) -> datetime | None:
    """None for an id with no time in it, which is older than any that has one."""
    try:
        uuid = UUID(install)
    except ValueError:
        return None
    return _UUID_EPOCH + timedelta(microseconds=uuid.time // 10) if uuid.version == 1 else None


def predates(install: str, moment: datetime | None) -> bool:
    """A moment that was not noted is from before any id had a time."""
    made = made_at(install)
    return made is None or (moment is not None and made < moment)
