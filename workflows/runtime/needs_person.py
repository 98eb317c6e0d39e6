"""Stands for an object that waits for a person, so that the Temporal UI can list it. It does no work."""

import contextlib
from datetime import timedelta

from temporalio import workflow

from temper.state.work import WAIT_IS_OVER

LIFETIME = timedelta(days=1)
"""Ends one whose watcher has gone for good. A watcher that still wants it starts another."""


@workflow.defn
class NeedsPerson:
    def __init__(self) -> None:
        self._is_over = False

    @workflow.signal(name=WAIT_IS_OVER)
    def end(self) -> None:
        self._is_over = True

    @workflow.run
    async def run(self) -> None:
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._is_over, timeout=LIFETIME, timeout_summary="Awaiting a person")
