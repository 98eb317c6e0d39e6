"""An erase that is cut off, cancelled, refused, or that fails."""

from tests.lab.hosts.scenes import erasing_but_stuck, is_blank
from tests.lab.world import condition
from tests.support import eventually


def test_an_erase_leaves_the_server_blank_and_off_through_a_power_cut_and_a_deletion_waits_for_it(world):
    host = erasing_but_stuck(world)
    assert "is busy with the Erase" in world.ask("host", "take-over", host, "--yes").stderr
    world.delete("Host", host, wait=False)
    world.lab.power(host, "off")
    world.skip(10)
    eventually(lambda: world.server(host)["boots"] == 2)
    assert world.get("Host", host)["status"]["state"] == "Cleaning"
    world.lab.fault(host, "no-boot", clear=True)
    world.until_gone("Host", host)
    assert (world.account(host), world.server(host)["media"], is_blank(world, host)) == (("Off", 2, 0, 1), False, True)


def test_a_cancelled_or_failed_erase_holds_the_host_until_one_succeeds(world):
    host = erasing_but_stuck(world)
    assert "is cancelled" in world.decide("cancel", host)
    world.until("Host", host, state="Held", reason="NotErased", says="cancelled", power="Off")
    # A cancel ends the first run. A second one powers the server off, and fails.
    assert world.failure_of(f"host/{world.namespace}/{host}/erase") == "NotErased"
    assert (world.account(host), world.server(host)["media"], is_blank(world, host)) == (("Off", 1, 0, 0), False, False)

    world.lab.fault(host, "no-boot", clear=True)
    world.lab.fault(host, "disk-fails")
    world.decide("erase", host)
    world.until("Host", host, state="Held", reason="NotErased", says="could not erase")
    assert world.failure_of(f"host/{world.namespace}/{host}/erase") == "NotErased"

    world.lab.fault(host, "disk-fails", clear=True)
    world.until_converged()
    world.decide("erase", host, "--secure")
    world.until("Host", host, state="Available", power="Off", says="Every local disk was erased")
    assert (world.account(host), is_blank(world, host)) == (("Off", 3, 0, 1), True)
    assert "Erase" in world.ask("history", f"host/{host}").stdout


def test_an_erase_ends_without_its_bmc_and_never_begins_on_a_server_that_runs_or_is_protected(world):
    stuck, running, protected = erasing_but_stuck(world), *world.add_hosts(2)
    world.lab.fault(stuck, "bmc-down")
    world.skip(10)
    world.until("Host", stuck, state="Cleaning", reason="BMCUnreachable")
    world.delete("Host", stuck, wait=False)
    world.decide("cancel", stuck)
    world.until_gone("Host", stuck)

    world.lab.power(running, "on")
    world.annotate("Host", protected, "protect", "true")
    for host, cause in {running: "is not off", protected: "is protected"}.items():
        refused = world.ask("host", "erase", host, "--yes")
        assert (refused.returncode, cause in refused.stderr) == (1, True), refused
        assert world.server(host)["powerCommands"] == 0
    assert condition(world.until("Host", running, state="Held"))["reason"] == "PoweredOn"
