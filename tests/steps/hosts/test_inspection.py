"""The hold that a burn-in leaves, and the health that a BMC reports."""


def test_a_host_that_fails_its_burn_in_is_held_until_it_passes_one(world):
    host = world.add_host()
    for fault in ("psu-fails", "bad-memory"):
        world.lab.fault(host, fault)
    world.decide("burn-in", host)
    world.until("Host", host, state="Held", reason="BurnInFailed", power="Off", says="3 bit errors")

    world.lab.fault(host, "bad-memory", clear=True)
    world.lab.fault(host, "stress-hangs")
    world.until_converged()
    world.decide("burn-in", host)
    world.until("Host", host, reason="AwaitingFindings")
    world.lab.power(host, "off")
    world.skip(10)
    world.until("Host", host, state="Held", reason="BurnInFailed", power="Off", says="It went off under the stress")

    world.lab.fault(host, "stress-hangs", clear=True)
    world.until_converged()
    world.decide("burn-in", host)
    world.until("Host", host, state="Available", power="Off", says="It passed a burn-in of 1h")
    assert world.account(host) == ("Off", 3, 0, 0)

    world.add_class()
    world.until_running(world.add_machine())  # its failed power supply keeps no machine away


def test_the_health_that_a_bmc_reports_follows_its_readings(world):
    host, machine = world.running_machine()
    world.lab.fault(host, "psu-fails")
    world.poll_power(host)
    assert "health as Critical" in world.ask("why", machine).stdout
    world.until_running(machine)

    world.lab.fault(host, "psu-fails", clear=True)
    world.poll_power(host)
    assert world.get("Host", host)["status"]["bmcHealth"] == {"level": "OK", "events": []}
