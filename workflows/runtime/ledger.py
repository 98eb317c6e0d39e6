"""The one workflow that never ends: it keeps the ledger, where no restore of etcd reaches it."""

from temporalio import workflow

from temper.state.ledger import SERIAL, Ledger


@workflow.defn(name="Ledger")
class LedgerWorkflow:
    @workflow.init
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    @workflow.signal
    def remember(self, news: Ledger) -> None:
        if news.serial > self._ledger.serial:
            workflow.upsert_memo({SERIAL: news.serial})
        self._ledger = self._ledger.with_news(news)

    @workflow.query
    def recall(self) -> Ledger:
        return self._ledger

    @workflow.run
    async def run(self, _: Ledger) -> None:
        await workflow.wait_condition(lambda: workflow.info().get_current_history_length() > 500)
        workflow.continue_as_new(self._ledger, memo={SERIAL: self._ledger.serial})
