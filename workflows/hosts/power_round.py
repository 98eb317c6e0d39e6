"""One round of asking some of a site's BMCs whether their servers are on."""

from temporalio import workflow

from activities.hosts.polling import poll_power
from temper.state.work import Outcome, PowerRound, Ref
from workflows.runtime.attempts import attempt


@workflow.defn
class PollPower:
    @workflow.run
    async def run(self, round_: PowerRound) -> Outcome[list[Ref] | None]:
        return await attempt(poll_power, round_, f"Reading the power of {len(round_.hosts)} servers", round_.site)
