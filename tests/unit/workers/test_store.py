"""The check of the store that a worker's steps share."""

import asyncio
import gc

import pytest

from temper.clients.kubernetes import KubeError
from temper.clients.store import Store


class FailingLedger:
    """Its answer is an error, once the test lets it come."""

    def __init__(self):
        self.asked, self.may_answer = asyncio.Event(), asyncio.Event()

    async def serial(self):
        self.check = asyncio.current_task()
        self.asked.set()
        await self.may_answer.wait()
        raise KubeError("refused", 500)


@pytest.mark.parametrize("another_waits", [False, True])
def test_a_check_that_fails_after_its_caller_has_gone_logs_no_traceback(caplog, another_waits):
    async def scenario():
        store = Store(None, ledger := FailingLedger(), "temper-system", [])
        first, *others = (asyncio.create_task(store.check()) for _ in range(1 + another_waits))
        await ledger.asked.wait()
        first.cancel()  # as when its step times out, or the worker stops
        await asyncio.wait([first])
        ledger.may_answer.set()
        await asyncio.wait([ledger.check])
        for other in others:
            with pytest.raises(KubeError, match="refused"):
                await other

    asyncio.run(scenario())
    gc.collect()  # asyncio reports an error that nobody has taken once its task is freed
    assert [record for record in caplog.records if record.name == "asyncio"] == []
