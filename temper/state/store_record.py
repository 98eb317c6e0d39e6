"""The Record of the store itself."""

from typing import Literal

from temper.state.record import Facts, Record


class StoreFacts(Facts):
    """Shows, with the ledger in Temporal, whether etcd has been put back to a snapshot."""

    kind: Literal["Store"] = "Store"
    serial: int


class StoreRecord(Record):
    PREFIX = "store"
    spec: StoreFacts
