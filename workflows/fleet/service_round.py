"""One round of reading the roles and playbooks that are installed where a site's Ansible runs."""

from temporalio import workflow

from activities.fleet.readings import read_services
from temper.state.service_record import ServiceRound
from workflows.runtime.attempts import attempt


@workflow.defn
class ReadServices:
    @workflow.run
    async def run(self, round_: ServiceRound) -> None:
        await attempt(read_services, round_, f"Reading {len(round_.services)} services", round_.site, plays=True)
