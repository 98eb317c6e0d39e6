"""The real workflows on the lab's Temporal, in a namespace of their own. Their steps answer as the test says."""

import asyncio
import contextlib
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from uuid import uuid4

import pytest
from google.protobuf.duration_pb2 import Duration
from temporalio import activity
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RawValue
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from temper.api.problems import Blocked, Transient
from temper.clients import search
from temper.state.work import LOOK_AGAIN, MAIN_QUEUE, Outcome, ansible_queue, site_queue
from tests.support import PATIENCE, eventually
from workers.worker import WORKFLOWS

NAMESPACE = "scripted"


class Scripted:
    def __init__(self):
        self._loop = asyncio.new_event_loop()
        self._answers, self._calls, self._started = {}, [], []

    @contextlib.contextmanager
    def serving(self, address):
        ready, ending = Future(), asyncio.Event()
        thread = threading.Thread(target=self._loop.run_until_complete, args=[self._serve(address, ready, ending)])
        thread.start()
        try:
            ready.result(PATIENCE)
            yield self
        finally:
            self._loop.call_soon_threadsafe(ending.set)
            thread.join()
            self._loop.close()

    async def _serve(self, address, ready, ending):
        @activity.defn(dynamic=True)
        async def any_step(arguments: Sequence[RawValue]) -> Outcome:
            return self._answer(activity.info(), activity.payload_converter().from_payload(arguments[0].payload))

        self.client = client = await Client.connect(
            address, namespace=NAMESPACE, data_converter=pydantic_data_converter
        )
        day = Duration(seconds=86400)
        await client.workflow_service.register_namespace(
            RegisterNamespaceRequest(namespace=NAMESPACE, workflow_execution_retention_period=day)
        )
        assert await search.register(client)
        running = {"workflows": WORKFLOWS, "workflow_runner": UnsandboxedWorkflowRunner()}
        async with (
            Worker(client, task_queue=MAIN_QUEUE, activities=[any_step], **running),
            Worker(client, task_queue=site_queue("default"), activities=[any_step]),
            Worker(client, task_queue=ansible_queue("default"), activities=[any_step]),
        ):
            ready.set_result(None)
            await ending.wait()

    def _answer(self, info, argument):
        if not any(info.workflow_id.startswith(handle.id) for handle in self._started):
            raise ApplicationError("its test is over", non_retryable=True)
        self._calls.append((info.activity_type, argument))
        answers = self._answers.get(info.activity_type, [None])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if isinstance(answer, Transient):
            raise ApplicationError(str(answer), answer.problem, type=answer.problem.reason)
        return (
            Outcome(stop=answer.stop, problem=answer.problem) if isinstance(answer, Blocked) else Outcome(value=answer)
        )

    def run(self, awaitable):
        """Awaits a call of `client` or of a handle."""
        return asyncio.run_coroutine_threadsafe(asyncio.wait_for(awaitable, PATIENCE), self._loop).result()

    def script(self, step, *answers):
        """Each answer is a value or a stop, and the last is repeated. A step without a script returns None."""
        self._answers[step.__name__] = list(answers)

    def start(self, type_, argument):
        """Given a task or a trigger, the run gets its object's id, from which the ids of children derive."""
        id_ = argument.ref.workflow_id if hasattr(argument, "ref") else str(uuid4())
        self._started.append(self.client.get_workflow_handle(id_))
        return self.run(self.client.start_workflow(type_, argument, id=id_, task_queue=MAIN_QUEUE))

    def wake(self, handle, *arguments):
        self.run(handle.signal(LOOK_AGAIN, args=arguments))

    def result(self, handle):
        return self.run(handle.result())

    def failure(self, handle):
        with pytest.raises(WorkflowFailureError) as failed:
            self.result(handle)
        return failed.value.cause

    def steps(self):
        """The names of those that ran, in order, without the notes of progress."""
        return [name for name, _ in self._calls if name != "note_progress"]

    def arguments(self, step):
        """As JSON, of each of its calls."""
        return [argument for name, argument in self._calls if name == step.__name__]

    def until_called(self, step, times=1):
        eventually(lambda: len(self.arguments(step)) >= times)

    def clear_away(self):
        started, self._started = self._started, []
        for handle in started:
            with contextlib.suppress(RPCError):  # it has ended
                self.run(handle.terminate())
        self._answers, self._calls = {}, []
