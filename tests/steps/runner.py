"""Runs the workflows' own code as plain coroutines, which call the real steps in turn. It keeps no history.

So it says nothing about Temporal: queues, retries, replay, cancelling and the UI are for tests/workflows and tests/lab.
"""

import asyncio
import contextlib
import inspect
import math
import time
from contextvars import ContextVar
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace
from uuid import uuid4

from temporalio import workflow
from temporalio.common import TypedSearchAttributes
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    ChildWorkflowError,
    FailureError,
    WorkflowAlreadyStartedError,
)
from temporalio.testing import ActivityEnvironment

from activities.nodes import drain
from temper.api.problems import Reason
from workers.worker import WORKFLOWS

DEFINITIONS = {found.name: found for found in map(workflow._Definition.must_from_class, WORKFLOWS)}
SPINS = 20
"""Turns of the event loop, in which a result passes through every task and future up to the next step or wait."""

_RUN, _STEP = ContextVar("run"), ContextVar("the task of a step")


class _Abandoned(BaseException):
    """Ends a run as a termination does. Cancelling it would have it tidy up."""


def _sent(values, types):
    """As they would arrive through Temporal."""
    converter = pydantic_data_converter.payload_converter
    return converter.from_payloads(converter.to_payloads(values), types and types[: len(values)])


class Run(asyncio.Future):
    """One run of a workflow, and the handle by which its parent awaits and signals it."""

    def __init__(self, type_, arguments, id_, parent):
        super().__init__()
        self.definition, self.id = DEFINITIONS[type_], id_
        self.arguments = _sent(arguments, self.definition.arg_types)
        cls = self.definition.cls
        self.instance = cls(*self.arguments) if inspect.signature(cls).parameters else cls()
        self.failure = None
        self.info = SimpleNamespace(
            workflow_id=id_,
            workflow_type=type_,
            parent=parent,
            first_execution_run_id=str(uuid4()),
            workflow_start_time=datetime.now(UTC),
            typed_search_attributes=TypedSearchAttributes.empty,
            is_continue_as_new_suggested=lambda: False,
            get_current_history_length=lambda: 0,
        )

    async def signal(self, name, *arguments):
        if self.done():
            raise ApplicationError(f"{self.id} has ended")
        handler = self.definition.signals[name]
        sender = _RUN.set(self)
        handler.fn(self.instance, *_sent(arguments, handler.arg_types))
        _RUN.reset(sender)


class Runner:
    def __init__(self, monkeypatch):
        self.runs = {}
        """The latest run of each workflow id."""
        self.called = []
        """The name of each step that has begun."""
        self.barred, self.held = set(), {}
        """The steps before which workflows stand still, and the argument of each at which one does."""
        self.skipped = 0.0
        self._waits, self._steps, self._tasks, self._faults = {}, set(), [], []
        self._abandoned, self._step_rests = False, asyncio.Event()
        replacements = {
            "execute_activity": self._execute,
            "execute_local_activity": self._execute,
            "start_child_workflow": self._start_child,
            "get_external_workflow_handle": self._handle,
            "wait_condition": self._wait,
            "time": self._time,
            "now": lambda: datetime.fromtimestamp(self._time(), UTC),
            "info": lambda: _RUN.get().info,
            "instance": lambda: _RUN.get().instance,
            "memo_value": lambda _, default=None, **__: default,
            "patched": lambda _: True,
        }
        replacements |= dict.fromkeys(
            ("set_current_details", "upsert_memo", "upsert_search_attributes"), lambda _: None
        )
        for name, replacement in replacements.items():
            monkeypatch.setattr(workflow, name, replacement)
        monkeypatch.setattr(drain, "until_any_change", self._wait_inside)
        self.changes = 0
        """Raised to have a drain that waits look again."""

    def start(self, type_, *arguments, id_, parent=None):
        if self.is_open(id_):
            raise WorkflowAlreadyStartedError(id_, type_)
        run = self.runs[id_] = Run(type_, arguments, id_, parent)
        self._tasks.append(asyncio.create_task(self._carry_out(run)))
        return run

    def is_open(self, id_):
        return id_ in self.runs and not self.runs[id_].done()

    async def settle(self):
        """Until every workflow has ended or waits. Returns whether any step ran."""
        has_worked = False
        while True:
            for _ in range(SPINS):
                await asyncio.sleep(0)
            if self._faults:
                raise self._faults.pop()
            if over := [future for future, is_over in self._waits.items() if not future.done() and is_over()]:
                for future in over:
                    future.set_result(None)
            elif self._steps:
                has_worked = True
                self._step_rests.clear()
                await self._step_rests.wait()
            else:
                return has_worked

    async def abandon(self):
        self._abandoned = True
        await self.settle()
        await asyncio.gather(*self._tasks)
        self._abandoned = False

    async def call(self, step, argument):
        """The step's outcome. A transient error is an `ApplicationError`."""
        self.called.append(step.__name__)
        _STEP.set(asyncio.current_task())
        environment, run = ActivityEnvironment(), _RUN.get(None)
        environment.info = replace(environment.info, workflow_id=run.id if run else "test")
        hints = step.__annotations__
        try:
            outcome = await environment.run(step, *_sent([argument], [hints["argument"]]))
        except ApplicationError as error:
            if error.type == Reason.INTERNAL_ERROR:
                self._faults.append(AssertionError(f"{step.__name__} met an error; the captured output has it"))
            raise
        return _sent([outcome], [hints["return"]])[0]

    async def _carry_out(self, run):
        _RUN.set(run)
        try:
            run.set_result(_sent([await run.definition.run_fn(run.instance, *run.arguments)], None)[0])
        except _Abandoned:
            run.cancel()
        except FailureError as failure:
            run.failure = failure
            names = dict.fromkeys(("namespace", "workflow_id", "run_id", "workflow_type"), "")
            events = {"initiated_event_id": 0, "started_event_id": 0, "retry_state": None}
            run.set_exception(ChildWorkflowError(str(failure), **names, **events))
            run.exception().__cause__ = failure
        except Exception as error:
            self._faults.append(error)
            run.cancel()

    async def _execute(self, step, argument=None, *, args=(), **_):
        """Without the versions that the workflow has seen, a step reads nothing from a cache."""
        argument = args[0] if args else argument
        if step in self.barred:
            self.held[step] = argument
            await self._wait(lambda: step not in self.barred)
        if self._abandoned:
            raise _Abandoned
        self._steps.add(task := asyncio.create_task(self.call(step, argument)))
        task.add_done_callback(self._rest)
        try:
            return await task
        except ApplicationError as error:
            names = dict.fromkeys(("identity", "activity_type", "activity_id"), "")
            events = {"scheduled_event_id": 0, "started_event_id": 0, "retry_state": None}
            raise ActivityError(str(error), **names, **events) from error

    def _rest(self, step):
        self._steps.discard(step)
        self._step_rests.set()

    async def _start_child(self, type_, *arguments, id, result_type=None, **_):
        run = self.start(type_, *arguments, id_=id, parent=_RUN.get().info)
        if result_type:
            set_result = run.set_result
            run.set_result = lambda result: set_result(_sent([result], [result_type])[0])
        return run

    def _handle(self, id_):
        async def signal(*arguments):
            if not self.is_open(id_):
                raise ApplicationError(f"{id_} is not running")
            await self.runs[id_].signal(*arguments)

        return SimpleNamespace(signal=signal)

    def _time(self):
        return time.time() + self.skipped

    async def _wait(self, condition, *, timeout=None, **_):  # noqa: ASYNC109
        deadline, future = self._time() + (math.inf if timeout is None else timeout), asyncio.Future()
        self._waits[future] = lambda: self._abandoned or condition() or self._time() >= deadline
        try:
            await future
        finally:
            del self._waits[future]
        if self._abandoned:
            raise _Abandoned
        if not condition():
            raise TimeoutError

    async def _wait_inside(self, _watches, seconds):
        """A drain that is held up waits inside its step, which must not keep the test from going on."""
        step, changes = _STEP.get(), self.changes
        self._rest(step)
        with contextlib.suppress(TimeoutError):
            await self._wait(lambda: self.changes > changes, timeout=seconds)
        self._steps.add(step)
