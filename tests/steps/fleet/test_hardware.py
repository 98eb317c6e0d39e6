"""What holds up or fails a change of BIOS settings and firmware, and that nothing cuts a flash."""

from tests.lab.fleet import Fleet
from tests.lab.fleet.test_hardware import VIRTUALISED, flashes, set_up, until_matching
from tests.lab.profiles import firmware
from tests.lab.workloads import is_cordoned
from tests.lab.world import resource
from tests.support import eventually


def free_server_with_old_bios(world):
    host, bios = world.add_host(), VIRTUALISED | {"secureBoot": True}
    world.apply(resource("HostProfile", "lab", bios=bios, firmware=[firmware(world, "BIOS", "1.1.0")]))
    return host


def test_a_rollout_waits_for_a_sound_profile_and_stops_at_a_flash_that_fails(world):
    fleet = Fleet(world, 2)
    fleet.apply(replicas=2)
    hosts = fleet.hosts_by_machine()
    bios, canary = firmware(world, "BIOS", "1.1.0"), hosts[fleet[0]]

    world.apply(resource("HostProfile", "lab", bios={"attributes": {"ProcVirtualisation": "Enabled"}}))
    rollout = fleet.start(disruption="Reboot", hardware=True, batches=[1])
    world.until("NodeRollout", rollout, reason="ProfileUnfit", says="no attribute ProcVirtualisation")
    world.apply(resource("HostProfile", "lab", bios=VIRTUALISED, firmware=[bios | {"checksum": f"sha256:{'0' * 64}"}]))
    world.until("NodeRollout", rollout, reason="ChecksumMismatch", says="BIOS 1.1.0")
    world.apply(resource("HostProfile", "lab", bios=VIRTUALISED, firmware=[bios]))
    world.until("NodeRollout", rollout, reason="AwaitingApproval")
    until_matching(world, canary, "False", "BIOS firmware is 1.0.0, and not 1.1.0; ProcVirtualization is Disabled")
    assert [world.account(host) for host in hosts.values()] == [("On", 2, 1, 0)] * 2

    world.lab.fault(canary, "flash-fails")
    plan = fleet.cli("rollout", "approve", rollout)
    assert "BIOS firmware: 1.0.0 -> 1.1.0" in plan
    assert "ProcVirtualization: Disabled -> Enabled" in plan
    (failure,) = fleet.until_over(rollout, "Failed")["failedMachines"]
    assert (failure["machine"], "The flash of BIOS 1.1.0 failed" in failure["message"]) == (fleet[0], True)
    assert [world.account(host)[1] for host in hosts.values()] == [3, 2]
    eventually(lambda: not is_cordoned(world, fleet[0]))

    world.lab.fault(canary, "flash-fails", clear=True)
    rollout = fleet.start(disruption="Reboot", hardware=True, limit=[fleet[0]])
    world.until("NodeRollout", rollout, reason="AwaitingApproval")
    fleet.cli("rollout", "approve", rollout)
    assert fleet.until_over(rollout)["succeeded"] == 1
    assert (set_up(world, canary), world.account(canary)) == (("Enabled", "1.1.0"), ("On", 4, 1, 0))


def test_a_deletion_waits_for_the_flash_that_its_install_began(world):
    world.add_class()
    host = free_server_with_old_bios(world)
    world.lab.fault(host, "flash-hangs")
    machine = world.add_machine("short", host=host)
    eventually(lambda: flashes(world, host))
    world.delete("MetalMachine", machine, wait=False)
    world.until("MetalMachine", machine, phase="Deprovisioning", reason="Flashing")
    world.lab.fault(host, "flash-hangs", clear=True)
    world.until_gone("MetalMachine", machine)
    assert (world.server(host)["power"], set_up(world, host)) == ("Off", ("Enabled", "1.1.0"))
    until_matching(world, host, "True")


def test_neither_a_cancel_nor_a_command_cuts_the_power_in_mid_flash(world):
    host = free_server_with_old_bios(world)
    world.lab.fault(host, "flash-hangs")
    unconfirmed = world.ask("host", "configure", host)
    assert (unconfirmed.returncode, "BIOS firmware: 1.0.0 -> 1.1.0" in unconfirmed.stdout) == (1, True)
    world.decide("configure", host, "--yes")
    eventually(lambda: flashes(world, host))
    world.until("Host", host, state="Configuring", reason="Flashing")
    world.decide("cancel", host)
    eventually(lambda: world.get("Record", f"host.{host}")["spec"]["note"]["step"] == "Ejecting the agent")
    world.decide("cancel", host)  # which does without the BMC
    world.until("Host", host, state="Held", reason="PoweredOn")
    refused = world.ask("host", "power", host, "off", "--yes")
    assert (refused.returncode, "is being written" in refused.stderr) == (1, True), refused.stderr
    world.lab.fault(host, "flash-hangs", clear=True)
    eventually(lambda: set_up(world, host) == ("Enabled", "1.1.0"))


def test_a_setting_that_does_not_take_is_named_and_a_server_that_matches_is_not_booted(world):
    host = world.add_host()
    world.apply(resource("HostProfile", "lab", bios={"attributes": {"LogicalProc": "Disabled"}}))
    world.lab.fault(host, "ignores-settings")
    world.decide("configure", host)
    world.until("Host", host, state="Available", says="did not take: LogicalProc is Enabled, and not Disabled")
    world.lab.fault(host, "ignores-settings", clear=True)
    boots = world.server(host)["boots"]
    for outcome in ("was brought to", "already matched"):
        world.decide("configure", host)
        world.until("Host", host, state="Available", says=outcome)
        assert (world.server(host)["power"], world.server(host)["boots"]) == ("Off", boots + 1)
    until_matching(world, host, "True")
