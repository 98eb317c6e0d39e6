"""A workflow that another release began is ended, and its work goes on. `make test-upgrade` has a real old release."""

import pytest
from temporalio import workflow
from temporalio.client import WorkflowExecutionStatus
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from temper.state.work import MAIN_QUEUE
from tests.support import eventually
from workflows.runtime.upgrades import HISTORY_FORMAT

ENDINGS = {
    "": WorkflowExecutionStatus.TERMINATED,
    "history-format-0": WorkflowExecutionStatus.TERMINATED,
    HISTORY_FORMAT: WorkflowExecutionStatus.FAILED,  # its release forgot to raise the format
}


@workflow.defn(name="MetalMachine")
class OfAnotherRelease:
    @workflow.run
    async def run(self, trigger: dict) -> None:
        if format_ := trigger["inputs"]:
            workflow.patched(format_)
        await workflow.sleep(3600)

    @workflow.query
    def has_begun(self) -> bool:
        return True


@pytest.mark.core
def test_a_workflow_of_another_release_makes_way_for_a_new_one(world):
    world.add_class()
    formats = dict(zip("abc", ENDINGS, strict=True))
    world.until_converged()
    world.lab.stop("worker")

    async def begin(client):
        runner, runs = UnsandboxedWorkflowRunner(), []
        async with Worker(client, task_queue=MAIN_QUEUE, workflows=[OfAnotherRelease], workflow_runner=runner):
            for suffix, format_ in formats.items():
                ref = {"kind": "MetalMachine", "namespace": world.namespace, "name": f"{world.namespace}-{suffix}"}
                id_ = f"metalmachine/{world.namespace}/{ref['name']}"
                trigger = {"ref": ref, "inputs": format_}
                handle = await client.start_workflow("MetalMachine", trigger, id=id_, task_queue=MAIN_QUEUE)
                assert await handle.query("has_begun")
                runs.append((id_, handle.result_run_id))
        return runs

    old_runs = world.temporal(begin)
    world.lab.start("worker")
    for machine in [world.add_machine(suffix) for suffix in formats]:
        world.until("MetalMachine", machine, reason="NoHostFits")  # which only this release's workflow finds out
    for (id_, run), ending in zip(old_runs, ENDINGS.values(), strict=True):
        described = world.temporal(
            lambda client, id_=id_, run=run: client.get_workflow_handle(id_, run_id=run).describe()
        )
        assert described.status == ending

    host = world.add_host()
    world.until_running(eventually(lambda: world.get("Record", f"host.{host}")["spec"]["claim"]["machine"]))
    assert world.account(host) == ("On", 2, 1, 0)
