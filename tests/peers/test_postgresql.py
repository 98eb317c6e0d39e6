"""Temporal's database is killed amid installs. It needs the plugin tests.peers.postgresql."""

from temper.lab.parts import parts_of
from tests.invariants import check_invariants
from tests.invariants.observer import Observer
from tests.lab.commands.test_diagnosis import until_faults
from tests.lab.world import World
from tests.support import eventually

COUNT = 10


def test_installs_finish_once_each_through_a_crash_of_the_database(own_lab):
    with own_lab(COUNT, workers=2) as lab:
        world, temporal = (
            World(lab, "postgresql", [server["name"] for server in lab.servers()]),
            parts_of(lab.folder)["temporal"],
        )
        observer, hosts = Observer(world), world.add_hosts(COUNT)
        world.add_class()
        machines = [world.add_machine(str(number)) for number in range(COUNT)]
        eventually(lambda: any(server["installs"] for server in lab.servers()), every=0.05)
        temporal.processes[0].stop(kill=True)
        assert sum(server["boots"] for server in lab.servers()) < 2 * COUNT
        reasons = {"TemporalUnreachable", "NoWorker"}
        eventually(
            lambda: (
                reasons
                & {
                    each["status"]["waiting"]["reason"]
                    for each in world.all("MetalMachine")
                    if "waiting" in each["status"]
                }
            )
        )
        temporal.start_database()

        for machine in machines:
            world.until_running(machine)
        assert {world.account(host) for host in hosts} == {("On", 2, 1, 0)}
        assert "720 hours" in until_faults(world, set())["Temporal's retention"]["message"]
        world.until_converged()
        assert check_invariants(observer.finish(calm=True)) == []
