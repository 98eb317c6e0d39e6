"""SIGKILL of the worker at each step of a retirement."""

import pytest

from temper.lab.parts import parts_of
from tests.invariants import check_invariants
from tests.invariants.observer import Observer
from tests.lab.fleet import Fleet
from tests.lab.world import World
from tests.support import eventually


@pytest.mark.timeout(1800)
def test_it_ends_with_one_certificate_and_no_install(own_lab):
    with own_lab(1) as lab:
        world = World(lab, "retiring", ["lab-0"])
        observer, fleet = Observer(world), Fleet(world, 1)
        (host,), worker = fleet.hosts, parts_of(lab.folder)["worker"]
        fleet.apply(replicas=1)
        fleet.until(running=1)
        world.decide("retire", host)

        def standing():
            """All that the Host's Record says of the work, so that each write of a step is followed by a kill."""
            facts = world.get("Record", f"host.{host}")["spec"]
            return {key: facts.get(key) for key in ("claim", "install", "operation", "retirement")}

        kills = 0
        while "done" not in (stood := standing())["retirement"]:
            worker.stop(kill=True)
            kills += 1
            stood = standing()
            worker.launch()
            eventually(lambda stood=stood: standing() != stood or "done" in stood["retirement"], every=0.01)
        print(f"The worker was killed {kills} times.")
        world.until("MetalMachine", fleet[0], reason="NoHostFits", says="1 retired")
        world.until("Host", host, state="Retired", power="Off")
        assert [record["spec"]["kind"] for record in world.all("Record")].count("Certificate") == 1
        assert (world.account(host), kills >= 10) == (("Off", 4, 1, 2), True)
        assert check_invariants(observer.finish()) == []
