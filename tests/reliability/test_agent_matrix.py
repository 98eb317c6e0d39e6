"""The agent meets each fault before each of its steps, in an install and in an erase.

Each step has a server of its own. The steps are learned from one more server, which meets no fault.
"""

import sys

import pytest

from temper.lab.parts import parts_of
from tests.invariants import check_invariants
from tests.invariants.observer import Observer
from tests.lab.world import World
from tests.support import ROOT, eventually

SERVERS = 40
EXTRA_BOOTS = {"crash": 0, "power-cut": 1}


class Matrix:
    def __init__(self, world, orders, fault):
        self._world, self._orders, self._fault = world, orders, fault

    def steps_since_last_asked(self, host):
        log = self._orders / f"{host}.log"
        steps = list(dict.fromkeys(log.read_text().split()))
        log.unlink()
        return steps

    def arm(self, steps):
        for host, step in steps.items():
            (self._orders / host).write_text(f"{self._fault} {step}")

    def check(self, steps, accounts):
        assert [step for host, step in steps.items() if (self._orders / host).exists()] == [], "these were never struck"
        found = {host: self._world.account(host) for host in steps}
        assert {step: found[host] for host, step in steps.items() if found[host] != accounts} == {}


def until_phases(world, phases):
    def reached():
        statuses = [machine["status"] for machine in world.all("MetalMachine")]
        assert [status["phase"] for status in statuses] == phases, [status.get("waiting") for status in statuses]
        return True

    eventually(reached, every=1, patience=300)


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("fault", EXTRA_BOOTS)
def test_the_disk_is_written_and_erased_once(own_lab, tmp_path, fault):
    with own_lab(SERVERS, instant=True) as lab:
        lab.stop("rack", kill=True, wipe=True)
        rack = parts_of(lab.folder)["rack"]
        rack.processes[0].command[:3] = [sys.executable, "-m", "tests.reliability.striking_rack", str(tmp_path)]
        rack.processes[0].environment["PYTHONPATH"] = str(ROOT)
        rack.launch()
        rack.wait()
        world = World(lab, fault, [server["name"] for server in lab.servers()])
        observer, matrix, extra = Observer(world), Matrix(world, tmp_path, fault), EXTRA_BOOTS[fault]

        spared, machine = world.running_machine()
        writing = matrix.steps_since_last_asked(spared)
        world.delete("MetalMachine", machine)
        erasing = matrix.steps_since_last_asked(spared)
        print(f"An install has {len(writing)} steps, and an erase {len(erasing)}:", *writing, "", *erasing, sep="\n")
        assert len(writing) >= len(erasing) > 0

        hosts = world.add_hosts(len(writing))
        matrix.arm(steps := dict(zip(hosts, writing, strict=True)))
        machines = [world.add_machine(host, host=host) for host in hosts]
        until_phases(world, ["Running"] * len(hosts))
        matrix.check(steps, ("On", 2 + extra, 1, 0))

        matrix.arm(steps := dict(zip(hosts, erasing, strict=False)))
        for machine in machines[: len(erasing)]:
            world.delete("MetalMachine", machine, wait=False)
        until_phases(world, ["Running"] * (len(hosts) - len(erasing)))
        matrix.check(steps, ("Off", 3 + 2 * extra, 1, 1))
        for host in steps:
            world.until("Host", host, state="Available")
            assert world.disk_digest(host) == world.disk_digest(spared)
        world.until_converged()
        assert check_invariants(observer.finish(calm=True)) == []
