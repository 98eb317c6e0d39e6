"""Which of pytest-xdist's jobs runs a test, and when."""

import functools
import time

import psutil
import pytest
from xdist.scheduler import LoadFileScheduling

from tests.support import ROOT

UNDISTURBED = "tests/lab/workers/test_costs.py::test_the_requests_of_an_install_and_of_an_idle_fleet"
"""It counts requests, and a lab that is starved repeats some. So it comes first, with only light tests beside it."""
SLOWEST = (
    UNDISTURBED,
    "tests/lab/recovery/test_etcd",
    "tests/lab/recovery",
    "tests/lab/machines",
    "tests/lab/fleet",
    "tests/lab",
    "tests/steps/commands",
    "tests/steps/fleet",
    "tests/steps/nodes",
    "tests/steps/machines",
    "tests/steps/network",
    "tests/steps/images",
    "tests/steps/cluster_api",
    "tests/steps",
    "tests/workflows",
    "tests/test_programs",
    "tests/unit/drivers",
    "tests/unit/agent",
)
IN_THE_SHARED_LAB = ("tests/lab/", "tests/steps/", "tests/workflows/")
BUSY_PERCENT = 92
LOOK_SECONDS = 0.2
MOST_PAUSE_PER_SECOND_OF_WORK = 5


def rank(item):
    """The slowest first, so that no job is left with one of them while the others have nothing to do."""
    return next((rank for rank, start in enumerate(SLOWEST) if item.nodeid.startswith(start)), len(SLOWEST))


def is_filler(job):
    """Every third job runs the tests that need no lab, in the time that the other jobs' labs spend waiting."""
    return int(job.removeprefix("gw")) % 3 == 2


class GivingWay:
    """Has a filler pause between its tests while all processors are busy.

    Too many jobs at once evict each other from the processors' caches, and each test then costs more.
    """

    def __init__(self):
        self._worked = 0

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # so that a pause does not count towards the test's timeout
    def pytest_runtest_protocol(self, item):
        if self._worked > LOOK_SECONDS and not item.nodeid.startswith((*IN_THE_SHARED_LAB, "tests/reliability/")):
            _until_a_processor_is_idle(at_most=self._worked * MOST_PAUSE_PER_SECOND_OF_WORK)
            self._worked = 0
        began = time.monotonic()
        try:
            return (yield)
        finally:
            self._worked += time.monotonic() - began


def _until_a_processor_is_idle(*, at_most):
    deadline, load = time.monotonic() + at_most, psutil.cpu_percent()  # since the last look
    while load > BUSY_PERCENT and time.monotonic() < deadline:
        load = psutil.cpu_percent(LOOK_SECONDS)


class Scheduling(LoadFileScheduling):
    """Hands out whole files, but the shared lab's tests one by one, since a file of them can take minutes."""

    def _split_scope(self, nodeid):
        file = super()._split_scope(nodeid)
        return nodeid if file.startswith(IN_THE_SHARED_LAB) and not _shares_a_fixture(file) else file

    def mark_test_complete(self, node, item_index, duration=0):
        super().mark_test_complete(node, item_index, duration)
        if self.registered_collections[node][item_index] == UNDISTURBED:
            for job in self.nodes * 2:  # a job begins a test only once it has been given the next
                self._reschedule(job)

    def _assign_work_unit(self, node):
        if scope := self._next_for(node):
            self.workqueue.move_to_end(scope, last=False)
            super()._assign_work_unit(node)

    def _next_for(self, node):
        job, first, lightest = node.gateway.id, next(iter(self.workqueue)), next(reversed(self.workqueue))
        if any(work.get(UNDISTURBED) == {UNDISTURBED: False} for work in self.assigned_work.values()):
            has_it = UNDISTURBED in self.assigned_work.get(node, {})  # and needs a next test before it can begin
            return lightest if has_it or (is_filler(job) and not lightest.startswith(IN_THE_SHARED_LAB)) else None
        if is_filler(job) and first != UNDISTURBED:
            return min(
                self.workqueue, key=lambda scope: (scope.startswith("tests/lab/"), scope.startswith(IN_THE_SHARED_LAB))
            )
        return first


@functools.cache
def _shares_a_fixture(file):
    return 'scope="module"' in (ROOT / file).read_text()
