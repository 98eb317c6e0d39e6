"""The lists of Hosts and machines, as their page says."""

import csv
import json

from tests.lab.fleet import Fleet
from tests.lab.pages import Page


def test_the_lists_select_count_and_export_and_a_bmcs_formula_stays_text(world):
    fleet = Fleet(world, 1)
    fleet.apply(replicas=1)
    fleet.until(running=1)
    odd = world.new_server()
    world.lab.fault(odd, "formula-model")
    world.apply(world.manifest("Host", odd))
    model = world.until("Host", odd, state="Available")["status"]["hardware"]["model"]

    page = Page(world, "history", {"compute": fleet.name}, "Listing the fleet")
    assert [line.split()[:3] for line in page.run("host list").splitlines()[1:]] == [
        *([fleet.hosts[0], "Claimed", "On"], [odd, "Available", "Off"])
    ]
    assert [line.split()[-1] for line in page.run("host list").splitlines()] == ["COUNT", "1", "1"]
    assert page.run("machine list").split()[2:] == [world.get("MachineClass", "lab")["spec"]["image"]["url"], "1"]
    rows = list(csv.DictReader(page.run("host list").splitlines()))
    assert (model[0], rows[1]["model"], rows[0]["machine"]) == ("=", f"'{model}", fleet[0])
    (row,) = json.loads(page.run("machine list"))
    page.assert_finished()
    assert (row["host"], row["state"], row["zone"]) == (fleet.hosts[0], "Running", rows[0]["zone"])
    assert json.loads(world.ask("host", "list", "-l", "no=such", "-o", "yaml").stdout) == []
    assert [world.account(host) for host in (*fleet.hosts, odd)] == [("On", 2, 1, 0), ("Off", 0, 0, 0)]
