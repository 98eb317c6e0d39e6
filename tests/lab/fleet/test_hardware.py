"""BIOS settings and firmware reach running machines by a rollout, and free servers by a command or an install."""

from tests.lab.fleet import Fleet, Lookout
from tests.lab.profiles import firmware
from tests.lab.workloads import CONTAINERS, HOSTNAME, budget, create, until_pods_run
from tests.lab.world import condition, resource
from tests.support import eventually

VIRTUALISED = {"attributes": {"ProcVirtualization": "Enabled"}}


def until_matching(world, host, status, says=""):
    def found():
        match = condition(world.get("Host", host), "MatchesProfile")
        assert (match["status"], says in match["message"]) == (status, True), match
        return True

    eventually(found)


def set_up(world, host):
    server = world.server(host)
    return server["bios"]["ProcVirtualization"], server["firmware"]["BIOS"]


def flashes(world, host):
    return [line["version"] for line in world.lab.rack_log() if (line["server"], line["what"]) == (host, "flash")]


def test_a_rollout_takes_machines_to_a_new_bios_one_at_a_time(world, full_size):
    count = 6 if full_size else 2
    fleet = Fleet(world, count)
    fleet.apply(replicas=count)
    fleet.until(running=count)
    hosts = fleet.hosts_by_machine()
    # The lab is shared, and on a later test's Node these pods and their budget would block its drains.
    own = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": list(hosts)}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [own]}}}
    pod = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": CONTAINERS, "affinity": affinity}}
    spec = {"replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": pod}
    create(world, {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
    until_pods_run(world, "web", 3)
    budget(world, "web", minAvailable=2)

    world.apply(resource("HostProfile", "lab", bios=VIRTUALISED, firmware=[firmware(world, "BIOS", "1.1.0")]))
    world.lab.fault(hosts[fleet[1]], "flash-at-once")
    with Lookout(world, hosts) as lookout:
        rollout = fleet.start(disruption="Reboot", hardware=True, batches=[1])
        world.until("NodeRollout", rollout, reason="AwaitingApproval")
        fleet.cli("rollout", "approve", rollout)
        world.until("NodeRollout", rollout, phase="Running")
        world.patch("HostProfile", "lab", {"spec": {"bios": {"secureBoot": True}}})  # too late for this one
        assert fleet.until_over(rollout, patience=400)["succeeded"] == count
    assert max(map(len, lookout.seen)) == 1
    assert [set_up(world, host) for host in hosts.values()] == [("Enabled", "1.1.0")] * count
    assert [world.account(host) for host in hosts.values()] == [("On", 3, 1, 0)] * count
    for host in hosts.values():
        until_matching(world, host, "False", "profile lab: Secure Boot is off, and not on.")
    assert world.get("Host", hosts[fleet[0]])["status"]["hardware"]["firmware"]["BIOS"] == "1.1.0"


def test_an_install_brings_its_server_to_the_profile(world):
    world.add_class()
    host = world.add_host()
    files = [firmware(world, "BIOS", "1.1.0"), firmware(world, "BMC", "2.0")]
    world.apply(resource("HostProfile", "lab", bios=VIRTUALISED | {"secureBoot": True}, firmware=files))
    world.until_running(world.add_machine("new", host=host))
    assert (world.account(host), flashes(world, host)) == (("On", 2, 1, 0), ["2.0", "1.1.0"])
    assert (set_up(world, host), world.server(host)["secureBoot"]) == (("Enabled", "1.1.0"), True)
    until_matching(world, host, "True")


def test_a_command_brings_a_free_server_to_the_profile_and_leaves_it_off(world):
    host = world.add_host()
    world.apply(resource("HostProfile", "lab", bios=VIRTUALISED, firmware=[firmware(world, "BIOS", "1.1.0")]))
    until_matching(world, host, "False", "BIOS firmware is 1.0.0, and not 1.1.0")
    world.decide("configure", host, "--yes")
    world.until("Host", host, state="Available", says="was brought to")
    assert (world.account(host), flashes(world, host)) == (("Off", 1, 0, 0), ["1.1.0"])
    assert set_up(world, host) == ("Enabled", "1.1.0")
    until_matching(world, host, "True")
