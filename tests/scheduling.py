"""Which of pytest-xdist's jobs runs a test, and when."""

import functools

from xdist.scheduler import LoadFileScheduling

from tests.support import ROOT

UNDISTURBED = "tests/lab/workers/test_costs.py::test_the_requests_of_an_install_and_of_an_idle_fleet"
"""It counts requests, and a lab that is starved repeats some. So it comes first, with only light tests beside it."""
FIRST_JOBS = ("gw0", "gw1", "gw2")
SLOWEST = (
    UNDISTURBED,
    "tests/lab/recovery/test_etcd",
    "tests/lab/recovery",
    "tests/lab/fleet",
    "tests/lab",
    "tests/steps/commands",
    "tests/steps/fleet",
    "tests/steps/cluster_api",
    "tests/steps",
    "tests/workflows",
    "tests/test_programs",
    "tests/unit/drivers",
    "tests/unit/agent",
)
IN_THE_SHARED_LAB = ("tests/lab/", "tests/steps/", "tests/workflows/")


def rank(item):
    """The slowest first, so that no job is left with one of them while the others have nothing to do."""
    return next((rank for rank, start in enumerate(SLOWEST) if item.nodeid.startswith(start)), len(SLOWEST))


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
        if scope := self._next_for(node.gateway.id):
            self.workqueue.move_to_end(scope, last=False)
            super()._assign_work_unit(node)

    def _next_for(self, job):
        first, lightest = next(iter(self.workqueue)), next(reversed(self.workqueue))
        if any(work.get(UNDISTURBED) == {UNDISTURBED: False} for work in self.assigned_work.values()):
            return lightest if job in FIRST_JOBS else None
        if job == "gw0" and first != UNDISTURBED:  # it uses the processors while the other jobs' labs wait
            return min(
                self.workqueue, key=lambda scope: (scope.startswith("tests/lab/"), scope.startswith(IN_THE_SHARED_LAB))
            )
        return first


@functools.cache
def _shares_a_fixture(file):
    return 'scope="module"' in (ROOT / file).read_text()
