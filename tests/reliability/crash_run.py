"""One machine's way through the scenarios of the crash matrix, with a fault at every activity."""

import sys
from collections import Counter

from temper.lab.parts import parts_of
from tests.invariants import check_invariants
from tests.invariants.observer import Observer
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


def start_striking_worker(lab, orders, module="striking_worker"):
    lab.stop("worker")
    part = parts_of(lab.folder)["worker"]
    for process in part.processes:
        process.command = [sys.executable, "-m", f"tests.reliability.{module}", str(orders), *process.command[1:]]
        process.environment["PYTHONPATH"] = str(ROOT)
    part.launch()
    part.wait()
    return part


class Run:
    def __init__(self, world, orders, faults):
        """`faults`: by scenario. One that has none is left out."""
        self.world = world
        self._orders, self._faults = orders / world.namespace, faults
        self.passed, self.failure, self.breaches = [], None, None

    def live(self):
        observer = Observer(self.world)
        try:
            life = Life(self.world)
            for scenario in sorted(self._faults, key=SCENARIOS.index):
                life.prepare(scenario)
                self._orders.write_text(f"{scenario} {self._faults[scenario]}")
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
        struck = [(workflow, name) for during, workflow, name in self._noted("ended") if during == scenario]
        if scenario == "Rotate":  # it has no workflow of its own
            return {name for _, name in struck if name == "register_host"}
        return {name for workflow, name in struck if workflow in SCENARIOS}
