"""BIOS settings and firmware reach running machines by a rollout, and free servers by a command or an install."""

from tests.lab.fleet import Fleet, Lookout
from tests.lab.profiles import firmware
from tests.lab.workloads import CONTAINERS, HOSTNAME, budget, create, is_cordoned, until_pods_run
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


def test_a_rollout_takes_six_machines_to_a_new_bios_one_at_a_time_and_stops_at_a_flash_that_fails(world):
    fleet = Fleet(world, 6)
    fleet.apply(replicas=6)
    hosts = {fleet[number]: world.until_running(fleet[number])["status"]["host"] for number in range(6)}
    # The lab is shared, and on a later test's Node these pods and their budget would block its drains.
    own = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": list(hosts)}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [own]}}}
    pod = {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": CONTAINERS, "affinity": affinity}}
    spec = {"replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": pod}
    create(world, {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
    until_pods_run(world, "web", 3)
    budget(world, "web", minAvailable=2)
    bios, canary = firmware(world, "BIOS", "1.1.0"), hosts[fleet[0]]

    world.apply(resource("HostProfile", "lab", bios={"attributes": {"ProcVirtualisation": "Enabled"}}))
    rollout = fleet.start(disruption="Reboot", hardware=True, batches=[1])
    world.until("NodeRollout", rollout, reason="ProfileUnfit", says="no attribute ProcVirtualisation")
    world.apply(resource("HostProfile", "lab", bios=VIRTUALISED, firmware=[bios | {"checksum": f"sha256:{'0' * 64}"}]))
    world.until("NodeRollout", rollout, reason="ChecksumMismatch", says="BIOS 1.1.0")
    world.apply(resource("HostProfile", "lab", bios=VIRTUALISED, firmware=[bios]))
    world.until("NodeRollout", rollout, reason="AwaitingApproval")
    until_matching(world, canary, "False", "BIOS firmware is 1.0.0, and not 1.1.0; ProcVirtualization is Disabled")
    assert [world.account(host) for host in hosts.values()] == [("On", 2, 1, 0)] * 6

    world.lab.fault(canary, "flash-fails")
    plan = fleet.cli("rollout", "approve", rollout)
    assert "BIOS firmware: 1.0.0 -> 1.1.0" in plan
    assert "ProcVirtualization: Disabled -> Enabled" in plan
    (failure,) = fleet.until_over(rollout, "Failed")["failedMachines"]
    assert (failure["machine"], "The flash of BIOS 1.1.0 failed" in failure["message"]) == (fleet[0], True)
    assert [world.account(host)[1] for host in hosts.values()] == [3, 2, 2, 2, 2, 2]
    eventually(lambda: not is_cordoned(world, fleet[0]))

    world.lab.fault(canary, "flash-fails", clear=True)
    world.lab.fault(hosts[fleet[1]], "flash-at-once")
    with Lookout(world, hosts) as lookout:
        rollout = fleet.start(disruption="Reboot", hardware=True, batches=[1])
        world.until("NodeRollout", rollout, reason="AwaitingApproval")
        fleet.cli("rollout", "approve", rollout)
        world.until("NodeRollout", rollout, phase="Running")
        world.patch("HostProfile", "lab", {"spec": {"bios": {"secureBoot": True}}})  # too late for this one
        assert fleet.until_over(rollout, patience=400)["succeeded"] == 6
    assert max(map(len, lookout.seen)) == 1
    assert [set_up(world, host) for host in hosts.values()] == [("Enabled", "1.1.0")] * 6
    assert [world.account(host) for host in hosts.values()] == [("On", 4, 1, 0)] + [("On", 3, 1, 0)] * 5
    for host in hosts.values():
        until_matching(world, host, "False", "profile lab: Secure Boot is off, and not on.")
    assert world.get("Host", canary)["status"]["hardware"]["firmware"]["BIOS"] == "1.1.0"


def test_a_free_server_gets_its_profile_by_a_command_or_an_install_and_nothing_cuts_a_flash(world):
    world.add_class()
    installed, deleted, asked = world.add_hosts(3)
    files = [firmware(world, "BIOS", "1.1.0"), firmware(world, "BMC", "2.0")]
    world.apply(resource("HostProfile", "lab", bios=VIRTUALISED | {"secureBoot": True}, firmware=files))
    world.until_running(world.add_machine("new", host=installed))
    assert (world.account(installed), flashes(world, installed)) == (("On", 2, 1, 0), ["2.0", "1.1.0"])
    assert (set_up(world, installed), world.server(installed)["secureBoot"]) == (("Enabled", "1.1.0"), True)
    until_matching(world, installed, "True")

    world.patch("HostProfile", "lab", {"spec": {"firmware": files[:1]}})
    world.lab.fault(deleted, "flash-hangs")
    machine = world.add_machine("short", host=deleted)
    eventually(lambda: flashes(world, deleted))
    world.delete("MetalMachine", machine, wait=False)
    world.until("MetalMachine", machine, phase="Deprovisioning", reason="Flashing")
    world.lab.fault(deleted, "flash-hangs", clear=True)
    world.until_gone("MetalMachine", machine)
    assert (world.server(deleted)["power"], set_up(world, deleted)) == ("Off", ("Enabled", "1.1.0"))
    until_matching(world, deleted, "True")

    world.lab.fault(asked, "flash-hangs")
    unconfirmed = world.ask("host", "configure", asked)
    assert (unconfirmed.returncode, "BIOS firmware: 1.0.0 -> 1.1.0" in unconfirmed.stdout) == (1, True)
    world.decide("configure", asked, "--yes")
    eventually(lambda: flashes(world, asked))
    world.until("Host", asked, state="Configuring", reason="Flashing")
    world.decide("cancel", asked)
    eventually(lambda: world.get("Record", f"host.{asked}")["spec"]["note"]["step"] == "Ejecting the agent")
    world.decide("cancel", asked)  # which does without the BMC
    world.until("Host", asked, state="Held", reason="PoweredOn")
    refused = world.ask("host", "power", asked, "off", "--yes")
    assert (refused.returncode, "is being written" in refused.stderr) == (1, True), refused.stderr
    world.lab.fault(asked, "flash-hangs", clear=True)
    eventually(lambda: set_up(world, asked) == ("Enabled", "1.1.0"))
    world.lab.power(asked, "off")

    world.patch("HostProfile", "lab", {"spec": {"bios": {"attributes": {"LogicalProc": "Disabled"}}}})
    world.lab.fault(deleted, "ignores-settings")
    world.decide("configure", deleted)
    world.until("Host", deleted, state="Available", says="did not take: LogicalProc is Enabled, and not Disabled")
    world.lab.fault(deleted, "ignores-settings", clear=True)
    boots = world.server(deleted)["boots"]
    for outcome in ("was brought to", "already matched"):
        world.decide("configure", deleted)
        world.until("Host", deleted, state="Available", says=outcome)
        assert (world.server(deleted)["power"], world.server(deleted)["boots"]) == ("Off", boots + 1)
    until_matching(world, deleted, "True")
