"""Each operation meets each fault at every one of its activities, and must end as if it had met none.

One machine for each fault goes through all the scenarios, side by side in one lab and under the checker. Which
activities a scenario has is learned from one more machine, which meets no fault.
"""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from temper.lab.parts import parts_of
from tests.invariants import check_invariants
from tests.invariants.observer import Observer
from tests.lab.world import World
from tests.reliability.life import SCENARIOS, Life
from tests.support import ROOT, eventually

FAULTS = {
    "before": "dies before its effect",
    "midway": "dies again and again between its writes and BMC commands",
    "after": "dies after its effect, before the result is recorded",
    "hangs": "hangs at its start, and wakes when its retry has finished",
    "hangs-long": "hangs at its start, and wakes when the operation has finished",
    "stalls": "hangs between its reads and its first write, and wakes when its retry has finished",
}

pytestmark = pytest.mark.timeout(3600)


class Run:
    def __init__(self, lab, orders, fault, server):
        self.world = World(lab, fault, [server])
        self._orders, self._fault = orders / fault, fault
        self.passed, self.failure, self.breaches = [], None, None

    def live(self):
        observer = Observer(self.world)
        try:
            life = Life(self.world)
            for scenario in SCENARIOS:
                self._orders.write_text(f"{scenario} {self._fault}")
                getattr(life, scenario.lower())()
                self.world.until_converged()
                self._orders.unlink()
                eventually(lambda: self._noted("began") == self._noted("ended"), every=0.5)
                life.check()
                self.passed.append(scenario)
        except Exception as failure:
            self.failure = failure
        self.breaches = check_invariants(observer.finish(calm=True))

    def _noted(self, word):
        lines = (line.split() for line in self._orders.with_suffix(".log").read_text().splitlines())
        return Counter(tuple(cell) for said, *cell in lines if said == word)

    def activities(self, scenario):
        """The operations' activities. Those of the objects' own workflows meet faults too, but vary by run."""
        return {name for during, workflow, name in self._noted("ended") if during == scenario and workflow in SCENARIOS}


@pytest.fixture(scope="module")
def runs(own_lab, tmp_path_factory, request):
    chosen = {item.callspec.params.get("fault") for item in request.session.items if hasattr(item, "callspec")}
    faults, orders = ["none", *(fault for fault in FAULTS if fault in chosen)], tmp_path_factory.mktemp("orders")
    with own_lab(len(faults)) as lab:
        lab.stop("worker")
        part = parts_of(lab.folder)["worker"]
        (process,) = part.processes
        process.command[:1] = [sys.executable, "-m", "tests.reliability.striking_worker", str(orders)]
        process.environment["PYTHONPATH"] = str(ROOT)
        part.launch()
        part.wait()
        runs = {fault: Run(lab, orders, fault, f"lab-{number}") for number, fault in enumerate(faults)}
        with ThreadPoolExecutor(len(runs)) as threads:
            list(threads.map(Run.live, runs.values()))
        yield runs


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_operation_ends_as_if_nothing_had_happened(runs, scenario, fault):
    for run in (runs["none"], runs[fault]):
        if scenario not in run.passed:
            assert scenario == SCENARIOS[len(run.passed)], "an earlier scenario failed"
            raise run.failure
    learned = runs["none"].activities(scenario)
    assert learned
    assert learned - runs[fault].activities(scenario) == set(), "these were never struck"
    print(f"{scenario}: each of these {len(learned)} {FAULTS[fault]}: {', '.join(sorted(learned))}")


@pytest.mark.parametrize("fault", ["none", *FAULTS])
def test_the_checker_finds_no_breach(runs, fault):
    assert runs[fault].breaches == []
    assert runs[fault].passed == list(SCENARIOS)
