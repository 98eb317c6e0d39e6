"""What Temper remembers outside Kubernetes, so that it can tell when etcd has been put back to a snapshot."""

from pydantic import Field

from temper.api.base import Model
from temper.api.subnet import AddressLeaseSpec

LEDGER_QUEUE = "temper-ledger"
"""A separate task queue, since every activity of the main queue may be waiting for the ledger's answer."""
SERIAL = "serial"
"""The key in the ledger workflow's memo, which can be read while no worker runs."""
LEASES_REMEMBERED = 3000
"""As many as fit into one of Temporal's payloads."""


class GivenAddress(Model):
    """An address that was about to go onto a disk."""

    namespace: str
    host: str
    lease: AddressLeaseSpec
    serial: int
    """The serial of the store's Record just after the install was recorded."""


class Ledger(Model):
    """The whole ledger, or an update to merge into it with `with_news`."""

    serial: int = 0
    """The highest that the store's Record is known to have had."""
    given: list[GivenAddress] = Field(default_factory=list)
    released: list[str] = Field(default_factory=list)
    """Only in an update: the ids of machines whose addresses are free again."""

    def with_news(self, news: "Ledger") -> "Ledger":
        serial = max(self.serial, news.serial)
        if not (news.given or news.released):
            return self.model_copy(update={"serial": serial})
        latest = {(entry.namespace, entry.lease.address): entry for entry in sorted(self.given + news.given, key=_age)}
        held = [entry for entry in latest.values() if entry.lease.machine_id not in news.released]
        return Ledger(serial=serial, given=sorted(held, key=_age)[-LEASES_REMEMBERED:])


def _age(entry: GivenAddress) -> int:
    return entry.serial
