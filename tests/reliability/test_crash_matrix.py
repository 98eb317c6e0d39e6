"""Each operation meets each fault at every one of its activities, and must end as if it had met none.

One machine for each fault goes through all the scenarios, side by side in one lab and under the checker. Which
activities a scenario has is learned from one more machine, which meets no fault.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.world import World
from tests.reliability.crash_run import FAULTS, Run, start_striking_worker
from tests.reliability.life import SCENARIOS

pytestmark = pytest.mark.timeout(3600)


@pytest.fixture(scope="module")
def runs(own_lab, tmp_path_factory, request):
    chosen = {item.callspec.params.get("fault") for item in request.session.items if hasattr(item, "callspec")}
    faults, orders = ["none", *(fault for fault in FAULTS if fault in chosen)], tmp_path_factory.mktemp("orders")
    with own_lab(len(faults)) as lab:
        start_striking_worker(lab, orders)
        runs = {
            fault: Run(World(lab, fault, [f"lab-{number}"]), orders, dict.fromkeys(SCENARIOS, fault))
            for number, fault in enumerate(faults)
        }
        with ThreadPoolExecutor(len(runs)) as threads:
            list(threads.map(Run.live, runs.values()))
        yield runs


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_operation_ends_as_if_nothing_had_happened(runs, scenario, fault):
    if scenario == "Configure" and runs[fault].world.lab.folder.plan.bmc == "ipmi":
        pytest.skip("IPMI has no BIOS settings or firmware")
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
