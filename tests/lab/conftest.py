"""One lab for all of these tests: real Kubernetes, real Temporal, and Temper's own processes."""

from pathlib import Path

import pytest

from temper.lab.parts import parts_of
from tests.lab.shared import checked
from tests.support import PATIENCE

PARTS = ("kubernetes", "temporal", "gateway", "worker", "watcher")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent) and not item.get_closest_marker("core"):
            item.add_marker(pytest.mark.long)


@pytest.fixture
def workers(lab, request):
    """Two for the tests that are about races. For the others a second would only double the cost of each restart."""
    wanted = 2 if request.node.get_closest_marker("two_workers") or request.config.getoption("--two-workers") else 1
    if wanted != lab.folder.plan.workers:
        lab.folder.plan.workers = 2
        if wanted == 1:
            parts_of(lab.folder)["worker"].processes[1].stop(kill=False)
        lab.folder.plan.workers = wanted
        lab.start("worker")


@pytest.fixture
def world(lab, new_world, workers):
    for part in ("worker", "watcher"):  # the tests of steps and workflows leave them stopped
        lab.start(part)
    with checked(new_world()) as world:
        yield world
        for part in PARTS:
            lab.start(part)


@pytest.fixture
def bare_world(new_world):
    """For a test that gives Temper's processes no work: nothing is observed, checked or cleared away."""
    return new_world()


@pytest.fixture
def patient_commands(monkeypatch):
    """For a test that builds on a command's answer, which a busy lab may give later than it usually waits."""
    for module in ("temper.commands.hosts", "temper.commands.machines", "temper.clients.commands"):
        monkeypatch.setattr(f"{module}.ANSWER_SECONDS", PATIENCE)
