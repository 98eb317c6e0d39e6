"""A rotation meets each fault of the crash matrix together with each awkward BMC, on free servers."""

import base64
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.invariants import check_invariants
from tests.invariants.observer import Observer
from tests.lab.world import World
from tests.reliability.crash_run import FAULTS, start_striking_worker
from tests.support import eventually

# Each with how the rotation ends.
BMCS = {
    "password-ends-sessions": "Successful",
    "password-answer-lost": "Successful",
    "password-turned-down": "Failed",
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("protocol", ["redfish", "ipmi"])
def test_the_working_password_is_kept_and_at_most_one_login_fails(own_lab, tmp_path, protocol):
    cells = list(itertools.product(FAULTS, BMCS))

    def rotate(number):
        (fault, quirk), host = cells[number], f"lab-{number}"
        world = World(lab, f"rotation{number}", [host])
        observer = Observer(world)
        world.add_host()
        world.until_converged()
        lab.fault(host, quirk)
        (orders := tmp_path / world.namespace).write_text(f"Rotate {fault}")
        world.ask("host", "rotate-password", host, "--yes")

        def facts():
            return world.get("Record", f"host.{host}")["spec"]

        eventually(lambda: facts()["rotation"]["stage"] in ("Successful", "Failed") and facts().get("access"))
        world.until_converged()
        orders.unlink()
        log = orders.with_suffix(".log")
        eventually(lambda: log.read_text().count("began") == log.read_text().count("ended"))
        world.until_converged()
        stage, server = facts()["rotation"]["stage"], world.server(host)
        password = base64.b64decode(world.get("Secret", f"{host}-bmc")["data"]["password"]).decode()
        print(f"{fault}, {quirk}: {stage}, with {server['failedLogins']} failed logins")
        assert (stage, bool(facts().get("access"))) == (BMCS[quirk], True)
        assert (password != world.login(host)["password"]) == server["passwordChanges"] == (stage == "Successful")
        assert server["failedLogins"] <= 1
        assert check_invariants(observer.finish(calm=True)) == []

    with own_lab(len(cells), bmc=protocol) as lab:
        start_striking_worker(lab, tmp_path)
        with ThreadPoolExecutor(6) as threads:
            list(threads.map(rotate, range(len(cells))))
