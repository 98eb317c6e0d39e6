"""`temper host retire`, on a free server."""

import json

from tests.lab.hosts.scenes import is_blank
from tests.support import assert_one_line_error, eventually


def test_a_retirement_whose_erase_fails_gives_no_certificate_and_waits_for_a_person(world):
    host = world.add_host()
    world.scribble(host, 1)
    world.lab.fault(host, "disk-fails")
    world.decide("retire", host)
    world.until("Host", host, state="Held", reason="NotErased", says=f"temper host retire {host}", power="Off")
    assert_one_line_error(world.ask("host", "certificate", host), "no certificate")

    world.lab.fault(host, "disk-fails", clear=True)
    eventually(lambda: world.ask("host", "retire", host, "--yes").returncode == 0)
    world.until("Host", host, state="Retired")
    assert len(json.loads(world.ask("host", "certificate", host, "--all", "-o", "json").stdout)) == 1
    assert_one_line_error(world.ask("host", "retire", host, "--yes"), "retired already")
    assert (world.account(host), is_blank(world, host)) == (("Off", 2, 0, 1), True)
