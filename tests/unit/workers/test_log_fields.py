"""An activity's log lines name what it works on."""

import asyncio
import contextvars

import pytest
import structlog
from temporalio.testing import ActivityEnvironment

from activities.runtime.definition import SCOPE, Scope, defn
from temper.api.problems import Problem
from temper.state.work import Job, PowerRound, Ref, StepFailure, Trigger

JOB = Job(type="Provision", namespace="metal", name="web", id="id", host="h", site="default", epoch=1, timeout=1)
OF_JOB = {"object": "metalmachine/metal/web", "host": "h"}


@defn
async def fields(scope: Scope, work: object) -> dict:
    return structlog.contextvars.get_contextvars()


@pytest.mark.parametrize(
    ("work", "named"),
    [
        (JOB, OF_JOB),
        (StepFailure(job=JOB, step="Erasing", problem=Problem(reason="r", message="m")), OF_JOB),
        (
            Trigger(ref=Ref(kind="Host", namespace="metal", name="h"), inputs=""),
            {"object": "host/metal/h", "host": "h"},
        ),
        (Ref(kind="Subnet", namespace="metal", name="s"), {"object": "subnet/metal/s"}),
        (PowerRound(site="default", hosts=[]), {}),
    ],
)
def test_object_host_and_workflow(work, named):
    def run():
        SCOPE.set(Scope(None, None, None))
        return asyncio.run(ActivityEnvironment().run(fields, work)).value

    assert contextvars.copy_context().run(run) == {"workflow": "test", "activity": "fields", **named}
