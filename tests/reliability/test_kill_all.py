"""SIGKILL of all of Temper's processes amid fifty installs."""

import time
from collections import Counter

import pytest

from temper.lab.parts import parts_of
from tests.invariants import check_invariants
from tests.invariants.observer import Observer
from tests.lab.world import World
from tests.support import eventually

COUNT = 50
RESUMES_WITHIN = 20


@pytest.mark.timeout(1800)
def test_fifty_installs_finish_once_each(own_lab):
    with own_lab(COUNT) as lab:
        world = World(lab, "fifty", [server["name"] for server in lab.servers()])
        observer = Observer(world)
        hosts = world.add_hosts(COUNT)
        world.add_class()
        # So that none finishes before the kill, however unevenly they advance.
        for host in hosts:
            lab.fault(host, "node-not-ready")
        for number in range(COUNT):
            world.add_machine(str(number))
        eventually(lambda: sum(server["installs"] for server in lab.servers()) >= COUNT / 5, every=0.2, patience=600)

        parts = [parts_of(lab.folder)[name] for name in ("worker", "watcher", "gateway")]
        for part in parts:
            part.stop(kill=True)
        stood = Counter((server["boots"], server["installs"]) for server in lab.servers())
        for host in hosts:
            lab.fault(host, "node-not-ready", clear=True)
        restarted = time.time()
        for part in parts:
            part.launch()

        def running():
            return [machine.get("status", {}).get("phase") for machine in world.all("MetalMachine")] == [
                "Running"
            ] * COUNT

        eventually(running, every=1, patience=900)
        finished = time.time() - restarted
        resumed = min(deed["at"] for deed in lab.rack_log() if deed["at"] > restarted and "by" in deed) - restarted
        print(f"Servers by (boots, installs) at the kill: {dict(stood)}")
        print(f"After the restart, the first power command came in {resumed:.1f} s, and all ran in {finished:.0f} s.")
        assert {(server["power"], server["boots"], server["installs"]) for server in lab.servers()} == {("On", 2, 1)}
        world.until_converged()
        assert check_invariants(observer.finish(calm=True)) == []
        assert resumed < RESUMES_WITHIN
