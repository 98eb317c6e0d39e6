"""The shared lab's API server, rack and gateway, without its worker and watcher: the test's process does their work."""

import pytest

from tests import support
from tests.lab.shared import checked
from tests.steps.world import StepWorld


@pytest.fixture
def world(lab_without_temper, new_world, monkeypatch):
    with checked(new_world(StepWorld)) as world, world.working(monkeypatch), monkeypatch.context() as patches:
        patches.setattr(support, "before_each_check", world.before_each_check)
        yield world
