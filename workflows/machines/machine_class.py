"""The workflow of a MachineClass."""

import asyncio
from typing import Any

from temporalio import workflow

from activities.images.cache import cache_image
from activities.machines.classes import check_class, record_verdict
from temper.state.work import ImageCheck, Outcome, SiteImage, Trigger
from workflows.runtime.attempts import attempt
from workflows.runtime.objects import ObjectWorkflow


@workflow.defn(name="MachineClass")
class MachineClassWorkflow(ObjectWorkflow):
    @workflow.run
    async def run(self, trigger: Trigger) -> None:
        await self.until_converged(trigger)

    async def reconcile(self, trigger: Trigger) -> Outcome[Any]:
        outcome = await attempt(check_class, trigger.ref, "Checking the Secrets")
        if (check := outcome.value) is None:
            return outcome
        # While no Host matches, any site will do to tell whether the image is sound.
        sites: list[str | None] = [*check.sites] or [None]
        image = ImageCheck(ref=check.ref, spec=check.verdict.spec, pinned=check.verdict.pinned)
        check.answers = await asyncio.gather(*(_ask(site, image) for site in sites))
        return await attempt(record_verdict, check, "Recording the verdict")


async def _ask(site: str | None, image: ImageCheck) -> SiteImage:
    outcome = await attempt(cache_image, image, f"Caching the image at {site or 'any site'}", site)
    return outcome.value or SiteImage(site=site or "unknown", problem=outcome.problem)
