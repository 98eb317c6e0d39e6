"""Which of pytest-xdist's jobs runs a test, and when."""

import functools

from xdist.scheduler import LoadFileScheduling

from tests.support import ROOT

SLOWEST = (
    "tests/lab/recovery/test_etcd",
    "tests/lab/recovery",
    "tests/lab/fleet",
    "tests/lab",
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

    def _assign_work_unit(self, node):
        """One job begins with the tests that need no lab, and so uses the processors while the labs wait."""
        others = (scope for scope in self.workqueue if not scope.startswith(IN_THE_SHARED_LAB))
        if node.gateway.id == "gw0" and (scope := next(others, None)):
            self.workqueue.move_to_end(scope, last=False)
        super()._assign_work_unit(node)


@functools.cache
def _shares_a_fixture(file):
    return 'scope="module"' in (ROOT / file).read_text()
