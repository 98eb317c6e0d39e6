from uuid import uuid4

import pytest

from temper.state.work import Job
from tests.workflows.scripted import Scripted


@pytest.fixture(scope="session")
def scripted(lab):
    with Scripted().serving(lab.folder.address("temporal")) as scripted:
        yield scripted


@pytest.fixture
def temporal(scripted):
    yield scripted
    scripted.clear_away()


@pytest.fixture
def job_of():
    """Makes the jobs of one machine, which no other test has. A job will do for a task."""
    names = {"namespace": "metal", "name": f"web-{uuid4()}", "id": "1", "host": "rack-1", "site": "default"}
    return lambda type_, **changes: Job(**{"type": type_, "epoch": 1, "timeout": 600} | names | changes)
