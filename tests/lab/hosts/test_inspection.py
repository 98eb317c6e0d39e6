"""`temper host inspect` and `temper host burn-in`."""

from tests.lab.hosts.scenes import hardware
from tests.support import eventually


def test_an_inspection_writes_nothing_lifts_no_hold_and_leaves_none(world, patient_commands):
    free, held = world.add_hosts(2)
    world.scribble(free, 0)
    world.lab.power(held, "on")
    world.decide("locate", held)  # which has its power read
    world.until("Host", held, state="Held", reason="PoweredOn")
    for host in (free, held):
        world.patch("Host", host, {"metadata": {"labels": {"batch": "new"}}})
    said = world.ask("host", "inspect", "-l", "batch=new").stdout
    assert f"Host {free} is being inspected" in said
    assert f"Host {held} is passed over. It is Held as PoweredOn" in said
    assert f"Host {held} is not off" in world.ask("host", "inspect", held, "--yes").stderr
    world.until("Host", free, state="Available", power="Off", says="2 of 2 NICs heard a switch")
    found = hardware(world, free)
    assert ([nic["speed"] for nic in found["nics"]], len(found["disks"])) == (["25G", "25G"], 2)
    assert (world.account(free), world.server(free)["media"]) == (("Off", 1, 0, 0), False)

    world.lab.power(held, "off")
    assert "give --yes" in world.ask("host", "inspect", held).stderr
    world.decide("inspect", held, "--yes")
    eventually(lambda: hardware(world, held)["inspected"])
    world.until("Host", held, state="Held", reason="PoweredOn", power="Off")

    world.lab.fault(free, "no-boot")
    world.decide("inspect", free)  # and so its BMC is read again
    world.until("Host", free, state="Inspecting", reason="AwaitingAgent")
    assert "Held" not in world.decide("cancel", free)
    world.until("Host", free, state="Available", power="Off", says="The Inspect did not finish. It was cancelled.")
    assert hardware(world, free) == found


def test_a_host_that_fails_its_burn_in_is_held_with_the_findings(world):
    host = world.add_host(real=True)
    assert [disk["model"] for disk in hardware(world, host)["disks"]] == ["Lab disk"] * 2  # by its BMC
    for fault in ("bad-memory", "disk-fails", "psu-fails"):
        world.lab.fault(host, fault)
    world.decide("burn-in", host, "--duration", "90m")
    failed = world.until("Host", host, state="Held", reason="BurnInFailed", power="Off", says="3 bit errors")
    assert "the self-test of the disk LAB" in str(failed["status"]["waiting"])
    assert world.failure_of(f"host/{world.namespace}/{host}/burnin") == "BurnInFailed"
    assert "2026-01-05 08:30 UTC  Power supply 2 has failed." in world.ask("why", f"host/{host}").stdout
    assert world.account(host) == ("Off", 1, 0, 0)
