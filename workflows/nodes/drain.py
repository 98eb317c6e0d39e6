"""Drain: cordons a machine's Node, and evicts its pods as their budgets allow."""

from typing import Any

from temporalio import workflow
from temporalio.exceptions import ChildWorkflowError, WorkflowAlreadyStartedError

from activities.nodes.drain import begin_drain, drain_node
from activities.operations.transitions import conclude
from temper.api.problems import Problem, Reason, Stop
from temper.state.work import Job, Outcome, Step
from workflows.fleet.follow_up import await_budget
from workflows.runtime.attempts import HistoryFull, relay_until_done
from workflows.runtime.display import inherited
from workflows.runtime.operation import OperationWorkflow
from workflows.runtime.steps import Steps, Stopped


@workflow.defn
class Drain(OperationWorkflow):
    """An operation of its own; or, given a `Job`, a child that shares another operation's hold."""

    ASKED_AS = "Drain"

    @workflow.run
    async def run(self, *arguments: Any) -> str | Outcome[None]:
        if not workflow.info().parent or "epoch" not in arguments[0]:
            return await self.serve(arguments)
        job = Job.model_validate(arguments[0])
        try:
            await _evict(Steps(job, self.wakeup, self.display), job)
        except Stopped as stopped:
            return Outcome(stop=stopped.stop, problem=stopped.problem)
        self.display.clear()
        return Outcome()

    async def runbook(self, steps: Steps, job: Job) -> str:
        await await_budget(steps, job)
        if await steps.run(Step.DRAIN, begin_drain, job):
            await _evict(steps, job)
        await steps.run(Step.FINISH, conclude, job)
        return "The Node is drained."


async def _evict(steps: Steps, job: Job) -> None:
    # The activity watches the pods, their budgets and their volumes, and returns when it has something new to say.
    while obstacle := await steps.run(Step.DRAIN, drain_node, job):
        await steps.report(Step.DRAIN, obstacle)


async def drain_first(steps: Steps, job: Job) -> None:
    """No Node, no drain. The power-off looks once more, in case one has joined since."""
    await await_budget(steps, job)
    if not await steps.run(Step.DRAIN, begin_drain, job):
        return
    steps.display.show(f"{Step.DRAIN}, in a child workflow", None)
    try:
        child = await workflow.start_child_workflow(
            Drain.__name__,
            job,
            id=f"{job.ref.workflow_id}/drain-{job.epoch}",
            result_type=Outcome[None],
            static_summary=f"Drain {job.namespace}/{job.name}",
            search_attributes=inherited(),
        )
        outcome: Outcome[None] = await relay_until_done(child, steps.wakeup)
    except (ChildWorkflowError, WorkflowAlreadyStartedError, HistoryFull):
        interrupted = Problem(reason=Reason.SUPERSEDED, message="The drain was interrupted, and starts again.")
        raise Stopped(Step.DRAIN, Stop.SUPERSEDE, interrupted) from None
    if outcome.stop and outcome.problem:
        raise Stopped(Step.DRAIN, outcome.stop, outcome.problem)
