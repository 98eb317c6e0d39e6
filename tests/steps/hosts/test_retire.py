"""The retirement of docs/retiring.md, and the certificate of an erase."""

import json

from temper.commands.backup import archive
from tests.lab.fleet import Fleet
from tests.lab.hosts.scenes import is_blank
from tests.lab.pages import Page
from tests.lab.workloads import budget, guarded_pod
from tests.support import assert_one_line_error


def test_a_retired_server_is_erased_once_its_machine_has_moved_and_its_proof_outlives_it(world, tmp_path):
    fleet = Fleet(world, 1)
    (host,), machine = fleet.hosts, fleet[0]
    world.lab.fault(host, "stores-data")
    fleet.apply(replicas=1)
    fleet.until(running=1)
    spare, pod = world.add_host(), guarded_pod(world, machine)
    assert_one_line_error(world.ask("host", "retire", host), f"Machine {machine} will be drained and DELETED")
    assert_one_line_error(world.ask("host", "certificate", host), "no certificate")

    page = Page(world, "retiring", {"r1-u07": host})
    assert "is being retired" in page.run("host retire")
    world.until("MetalMachine", machine, reason="DrainBlocked")
    world.until("Host", host, reason="Retiring")
    assert "DrainBlocked" in page.run("why", exit_code=3)
    assert (world.account(host), world.get("Pod", pod) is not None) == (("On", 2, 1, 0), True)
    budget(world, "db", minAvailable=0)
    world.until("Host", host, state="Retired", power="Off", reason="Retired")
    world.until("MetalMachine", machine, phase="Running", host=spare)
    assert (world.account(host), world.account(spare), is_blank(world, host)) == (
        ("Off", 4, 1, 2),
        ("On", 2, 1, 0),
        True,
    )

    text = page.run("host certificate")
    assert all(words in text for words in ("Retirement", "Asked by:  admin", "are blank"))
    manifest = world.manifest("Host", host)
    page.run("kubectl delete")
    proof = json.loads(page.run("host certificate"))
    page.assert_finished()
    assert [(disk["size"], disk["method"]) for disk in proof["disks"]] == [
        (world.disk(host, index).stat().st_size, "Overwrite") for index in (0, 1)
    ]
    assert proof["id"] in world.ask("host", "certificate", proof["disks"][1]["serial"]).stdout
    assert world.ask("backup", tmp_path / "fleet").returncode == 0
    assert proof["id"] in json.dumps(archive.read(tmp_path / "fleet").objects)

    world.apply(manifest)  # as Git would
    world.until("Host", host, state="Retired")
    fleet.change(replicas=2)
    world.until("MetalMachine", fleet[1], reason="NoHostFits", says="1 retired")
    assert_one_line_error(world.ask("host", "take-over", host, "--yes"), "--undo")
    assert_one_line_error(world.ask("host", "replace", host, "--yes"), "--undo")
    fleet.change(replicas=1)
    world.until_gone("MetalMachine", fleet[1])
    world.decide("retire", host, "--undo")
    world.until("Host", host, state="Available")
    world.delete("Host", host)
    world.apply(manifest)
    world.until("Host", host, state="Available")
    assert world.account(host) == ("Off", 4, 1, 2)
