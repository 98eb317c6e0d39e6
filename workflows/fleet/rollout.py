"""Rollout: takes sets through their services, side by side, batch after batch.

The rollout's Record holds its plan and how far it has come, so a new run takes up where any other stopped.
"""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import Any

from temporalio import workflow

from activities.fleet.batches import end_batch, reboot_machine, take_out
from activities.fleet.firmware import sites_to_verify, verify_firmware
from activities.fleet.hooks import prepare_for_batch
from activities.fleet.reservations import hand_back, reserve_machines
from activities.fleet.rollouts import begin_wave, cancel_rollout, enrol_rollout, finish_rollout, next_targets
from activities.fleet.services import run_service, stop_service
from temper.api.node_rollout import RolloutPhase
from temper.api.problems import Problem, Reason, Stop
from temper.state.versions import Versions
from temper.state.work import LOOK_AGAIN, BatchJob, Outcome, Ref, RolloutTask, Step, Trigger, Urgency
from workflows.runtime.attempts import attempt
from workflows.runtime.display import Display
from workflows.runtime.objects import ObjectWorkflow
from workflows.runtime.operation import CANCELLED
from workflows.runtime.steps import Steps, Stopped, failure_of


@workflow.defn(name="NodeRollout")
class NodeRolloutWorkflow(ObjectWorkflow):
    @workflow.run
    async def run(self, trigger: Trigger) -> None:
        await self.until_converged(trigger)

    async def reconcile(self, trigger: Trigger) -> Outcome[Any]:
        due = await attempt(enrol_rollout, trigger.ref, "Planning")
        if due.problem and due.problem.reason == Reason.VERIFYING_FIRMWARE:
            return await _verify_firmware(trigger.ref)
        if due.value is None:
            return due
        await self.run_child(Rollout.__name__, due.value, trigger.ref, Urgency.USUAL, outlives=True)
        return Outcome(stop=Stop.SUPERSEDE)


async def _verify_firmware(ref: Ref) -> Outcome[Any]:
    sites = await attempt(sites_to_verify, ref, "Listing its firmware")
    for site in sites.value or ():
        if (outcome := await attempt(verify_firmware, ref, "Verifying its firmware", site)).stop:
            return outcome
    return sites if sites.stop else Outcome(stop=Stop.SUPERSEDE)


@workflow.defn
class Rollout:
    def __init__(self) -> None:
        self._branches: dict[str, Steps] = {}
        self._display = Display()
        self._halted = False

    @workflow.signal(name=LOOK_AGAIN)
    def look_again(self, seen: Versions | None = None) -> None:
        for steps in self._branches.values():
            steps.wakeup.ring(seen)

    @workflow.run
    async def run(self, rollout: RolloutTask) -> str:
        steps = self._steps_of(rollout)
        try:
            # The history is cut between two waves, where no play is running.
            while not workflow.info().is_continue_as_new_suggested():
                targets = await steps.run(Step.NEXT_BATCH, next_targets, rollout)
                self._display.clear()
                if not targets:
                    return _result(rollout, await steps.run(Step.FINISH, finish_rollout, rollout))
                await self._together(self._run_target(rollout.model_copy(update={"target": name})) for name in targets)
        except Stopped as stopped:
            return stopped.result()
        except CANCELLED:
            await steps.record(Step.FINISH, cancel_rollout, rollout)  # the next run winds it down
            raise
        return "It goes on in a new run."

    async def _run_target(self, task: RolloutTask) -> None:
        while not workflow.info().is_continue_as_new_suggested():
            wave = await self._steps_of(task).run(Step.NEXT_BATCH, begin_wave, task)
            self._display.clear(task.branch)
            if not wave:
                return
            await self._together(self._run_batch(batch) for batch in wave)

    async def _run_batch(self, batch: BatchJob) -> None:
        steps = self._steps_of(batch)
        if await steps.run_serialised(Step.RESERVE, reserve_machines, batch):
            if batch.disruption != "None":
                await steps.play(Step.PREPARE, prepare_for_batch, batch, batch.site)
                await steps.run(Step.REINSTALL if batch.disruption == "Reimage" else Step.DRAIN, take_out, batch)
            for service in batch.services:
                play = batch.model_copy(update={"service": service})
                await steps.play(play.step, run_service, play, batch.site)
            if batch.disruption == "Reboot":
                await steps.run(Step.REBOOT, reboot_machine, batch)
        elif batch.was_playing:  # one try: a cancel must not need the site
            await attempt(stop_service, batch, "Stopping Ansible", batch.site, plays=True)
        await steps.run(Step.FINISH, hand_back, batch)
        await steps.run(Step.VERIFY, end_batch, batch)
        del self._branches[batch.branch]
        self._display.clear(batch.branch)

    def _steps_of(self, task: RolloutTask) -> Steps:
        self._branches[task.branch] = Steps(task, display=self._display, halted=lambda: self._halted)
        return self._branches[task.branch]

    async def _together(self, branches: Iterable[Awaitable[None]]) -> None:
        """When one stops, the others do at their next wait, so that no play is cut off and all start again."""

        async def run(branch: Awaitable[None]) -> None:
            try:
                await branch
            except Stopped:
                self._halted = True
                self.look_again()
                raise

        for ending in await asyncio.gather(*map(run, branches), return_exceptions=True):
            if ending:
                raise ending


def _result(rollout: RolloutTask, phase: RolloutPhase) -> str:
    if phase != RolloutPhase.FAILED:
        return phase
    remedy = f"`temper rollout logs {rollout.name} -n {rollout.namespace}` has the output."
    raise failure_of(Problem(reason=Reason.ROLLOUT_FAILED, message="The rollout failed.", remedy=remedy))
