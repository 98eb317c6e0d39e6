"""`temper doctor`: has a worker of each site say what it can reach."""

import asyncio

from temporalio import workflow

from activities.hosts.examination import answer, examine_bmc, examine_site
from temper.state.examination import Examination, Findings, SiteFindings
from workflows.runtime.attempts import attempt


@workflow.defn
class Doctor:
    @workflow.run
    async def run(self, examination: Examination) -> Findings:
        sites = asyncio.gather(*(_examine(site) for site in examination.sites))
        host, site = examination.host, examination.host_site
        bmc = await attempt(examine_bmc, host, "Reading the BMC", site) if host and site else None
        return Findings.model_validate({"sites": await sites, "bmc": bmc and bmc.model_dump()})


async def _examine(site: str) -> SiteFindings:
    redfish, ansible = await asyncio.gather(
        attempt(examine_site, site, f"Checking the gateway and the clocks at {site}", site),
        attempt(answer, site, f"Checking for Ansible's worker at {site}", site, plays=True),
    )
    return SiteFindings.model_validate({"site": site, "redfish": redfish.model_dump(), "ansible": ansible.model_dump()})
