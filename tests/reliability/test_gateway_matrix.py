"""Each call that a server or its BMC makes to the gateway meets each fault, in an install, a reinstall and an erase.

The calls are learned from one more machine, which meets no fault.
"""

import pytest

from tests.reliability.scenes import INSTALLED, REINSTALLED, ask_temporal
from tests.reliability.stage import Stage
from tests.reliability.striking_proxy import StrikingProxy, move_gateway

FAULTS = {
    "before": "is cut off before its effect",
    "after": "is cut off after its effect, before any answer",
    "midway": "is cut off in the middle of its answer",
    "late": "is cut off, and arrives after its retry",
}


def life(world):
    host, machine = world.running_machine()
    assert world.account(host) == INSTALLED
    ask_temporal(world, "Reprovision", machine)
    world.until_done(machine, "Reprovision")
    assert world.account(host) == REINSTALLED
    world.delete("MetalMachine", machine)
    yield
    world.until("Host", host, state="Available")
    assert world.account(host) == ("Off", 5, 2, 1)
    world.assert_nothing_left(host, machine)


@pytest.mark.timeout(1800)
def test_every_operation_ends_as_if_nothing_had_happened(own_lab):
    with own_lab(len(FAULTS) + 1) as lab:
        _, port = move_gateway(lab)
        with StrikingProxy(lab, port, ["none", *FAULTS]) as proxy:
            stage = Stage(lab, dict.fromkeys(["none", *FAULTS], life))
            stage.advance()
            proxy.until_all_have_arrived()
            stage.finish()
        learned = proxy.struck["none"]
        assert learned
        for fault, words in FAULTS.items():
            assert learned - proxy.struck[fault] == set(), f"these never met the fault {fault}"
            print(f"Each of these {len(learned)} {words}: {', '.join(sorted(learned))}")
