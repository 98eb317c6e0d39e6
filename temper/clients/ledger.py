"""Reads and writes the ledger: in Temporal, and in this process for the case that Temporal is lost too."""

import contextlib
from collections.abc import Iterator
from datetime import timedelta

from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes, WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from temper.api.problems import Reason, Transient
from temper.clients.temporal import TEMPORAL_ERRORS, Connection
from temper.state.ledger import LEDGER_QUEUE, SERIAL, Ledger

TIMEOUT = timedelta(seconds=4)
RECALL_TIMEOUT = timedelta(seconds=30)
UNLISTED = TypedSearchAttributes(
    [SearchAttributePair(SearchAttributeKey.for_keyword("TemporalNamespaceDivision"), "temper")]
)
"""Hides the ledger from the list of running workflows. If Temporal refuses the attribute, the ledger does without."""


class LedgerClient:
    def __init__(self, temporal: Connection, home: str) -> None:
        self._temporal = temporal
        self._id = f"ledger/{home}"
        self._own = Ledger()
        self._has_read = False

    @property
    def known_serial(self) -> int:
        return self._own.serial

    def note_serial(self, serial: int) -> None:
        self._own.serial = max(self._own.serial, serial)

    async def serial(self) -> int:
        """While Temporal is unreachable, a process that has read the serial before uses the last one that it knows."""
        try:
            with contextlib.suppress(_Absent), _translated():
                described = await self._temporal.client.get_workflow_handle(self._id).describe(rpc_timeout=TIMEOUT)
                self.note_serial(await described.memo_value(SERIAL, 0))
        except Transient:
            if not self._has_read:
                raise
        self._has_read = True
        return self._own.serial

    async def recall(self) -> Ledger:
        await self.remember(Ledger())  # starts the workflow anew if it was terminated, since it then answers no query
        with _translated():
            handle = self._temporal.client.get_workflow_handle(self._id)
            return self._own.with_news(await handle.query("recall", result_type=Ledger, rpc_timeout=RECALL_TIMEOUT))

    async def remember(self, news: Ledger) -> None:
        self._own = self._own.with_news(news)
        with contextlib.suppress(_Absent), _translated():
            handle = self._temporal.client.get_workflow_handle(self._id)
            return await handle.signal("remember", news, rpc_timeout=TIMEOUT)
        with _translated():
            try:
                return await self._start(UNLISTED)
            except RPCError as error:
                if error.status != RPCStatusCode.INVALID_ARGUMENT:
                    raise
                return await self._start(TypedSearchAttributes.empty)

    async def _start(self, attributes: TypedSearchAttributes) -> None:
        await self._temporal.client.start_workflow(
            "Ledger",
            Ledger(),
            id=self._id,
            task_queue=LEDGER_QUEUE,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            start_signal="remember",
            start_signal_args=[self._own],
            memo={SERIAL: 0},
            search_attributes=attributes,
            static_summary="Remembers what a restore of etcd would lose. It never ends.",
            rpc_timeout=TIMEOUT,
        )


class _Absent(Transient):
    """The workflow has not been started, or Temporal has been wiped."""


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except TEMPORAL_ERRORS as error:
        if isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND:
            raise _Absent(Reason.TEMPORAL_UNREACHABLE, "Temporal has no ledger.") from None
        message = "Temporal cannot be asked whether the Records are up to date."
        raise Transient(Reason.TEMPORAL_UNREACHABLE, message, "Check the Temporal server.") from None
