"""Lost Records, and servers that Temper did not install: nothing is touched until a person decides."""

from tests.lab.fleet import ZONE, Fleet
from tests.lab.hosts.scenes import INSTALLED
from tests.lab.world import resource
from tests.support import assert_one_line_error


def lose_records(world):
    """Deletes all Records, and returns them as a backup would have them."""
    world.until_converged()
    records = world.all("Record")
    for record in records:
        world.delete("Record", record["metadata"]["name"], wait=False)
        record["metadata"] = {key: record["metadata"][key] for key in ("name", "labels")}
    return [record for record in records if record["spec"]["kind"] != "MachineClass"]


def test_objects_wait_for_their_records_as_in_a_restore(world):
    host, machine = world.running_machine()
    spare = world.add_host()
    backup = lose_records(world)
    world.until("Host", host, state="Held", reason="RecordMissing")
    world.until("MetalMachine", machine, phase="Unknown", reason="RecordMissing")

    # The machine's own Record and a free Host come first: it must not take that for a reason to install.
    world.apply(*(record for record in backup if record["spec"]["name"] != host))
    world.until("MetalMachine", machine, phase="Unknown", reason="HostLost")
    world.until("Host", spare, state="Available")
    world.until_converged()
    world.apply(*(record for record in backup if record["spec"]["name"] == host))
    world.until_running(machine)
    assert (world.account(host), world.account(spare)) == (INSTALLED, ("Off", 0, 0, 0))


def test_a_machine_whose_records_are_lost_is_adopted_again_with_no_boot(world):
    host, machine = world.running_machine()
    provider_id = world.get("MetalMachine", machine)["status"]["providerID"]
    lose_records(world)
    world.until("MetalMachine", machine, reason="RecordMissing")

    assert f"for machine {machine}" in world.decide("adopt", host)
    assert world.until_running(machine)["status"]["providerID"] == provider_id
    assert world.account(host) == INSTALLED


def test_deleting_a_machine_that_has_no_record_touches_no_server(world):
    host, machine = world.running_machine()
    world.delete("Record", f"machine.{machine}")
    world.delete("MetalMachine", machine)
    world.until("Host", host, state="Held", reason="MachineMissing")
    assert world.account(host) == INSTALLED
    assert world.get("Node", machine)


def test_an_adopted_server_is_kept_for_the_machine_that_names_it(world):
    host = world.new_server()
    world.scribble(host)
    before = world.disk_digest(host)
    world.lab.power(host, "on")
    world.apply(world.manifest("Host", host))
    world.add_class(kubernetes=None)
    world.decide("adopt", host)
    world.until("MetalMachine", world.add_machine("any"), reason="NoHostFits", says="1 Held")

    world.until_running(world.add_machine("named", host=host))
    assert (world.disk_digest(host), world.account(host)) == (before, ("On", 1, 0, 0))


def test_a_disk_that_held_up_an_install_can_be_adopted_instead(world):
    host = world.add_host()
    world.scribble(host)
    before = world.disk_digest(host)
    world.add_class(kubernetes=None)
    machine = world.add_machine()
    world.until("MetalMachine", machine, reason="HostHeld")

    # What is on is Temper's agent, so adopting means a restart, which a selector must not cause.
    by_selector = world.temper("host", "adopt", "-n", world.namespace, "-l", "topology.kubernetes.io/zone")
    assert "adopt it by its name" in by_selector.stdout + by_selector.stderr
    assert "adoption" not in world.get("Record", f"host.{host}")["spec"]

    world.decide("adopt", host)
    world.until_running(machine)
    assert (world.disk_digest(host), world.account(host)) == (before, ("On", 2, 0, 0))
    assert not world.server(host)["media"]


def test_adopting_does_not_restart_a_server_that_is_no_longer_in_the_agent(world):
    host = world.add_host()
    world.scribble(host)
    world.add_class(kubernetes=None)
    machine = world.add_machine()
    world.until("MetalMachine", machine, reason="HostHeld")
    world.lab.power(host, "off")
    world.lab.power(host, "on")  # a person starts the old system, to see what it is

    world.decide("adopt", host)
    world.until_running(machine)
    assert (world.account(host), world.server(host)["media"]) == (("On", 2, 0, 0), False)


def test_running_servers_are_adopted_into_a_set_with_their_nodes_and_addresses(world):
    fleet = Fleet(world, 3)
    *running, off = fleet.hosts
    nodes = {host: world.running_machines(f"old-{host}", host=host)[0] for host in running}
    for machine in nodes.values():
        world.annotate("MetalMachine", machine, "protect", "true")
        world.delete("MetalMachine", machine)
    world.apply(resource("Subnet", "main", network="net", cidr="127.1.0.0/16"))
    world.add_class(networks=[{"network": "net"}])
    fleet.apply()
    before = {host: world.get("Node", name) for host, name in nodes.items()}
    addresses = {host: node["status"]["addresses"][0]["address"] for host, node in before.items()}
    adopt = ("host", "adopt", "--selector", ZONE, "--set", fleet.name)

    assert_one_line_error(world.temper("host", "adopt", "-l", "a b c", "-n", world.namespace), "selector is not valid")
    shown = fleet.cli(*adopt, "--dry-run")
    assert f"Host {off} is passed over" in shown
    for host, node in before.items():
        row = [host, host, "(new)", "lab", nodes[host], addresses[host], node["spec"]["providerID"]]
        assert row in [line.split() for line in shown.splitlines()]
    assert fleet.machines() == []

    fleet.cli(*adopt)
    fleet.until(running=2)
    fleet.cli(*adopt)
    for host, node in before.items():
        status = world.until_running(host)["status"]
        assert (status["node"], status["providerID"]) == (nodes[host], node["spec"]["providerID"])
        assert world.get("AddressLease", addresses[host])["spec"]["machine"] == host
    assert [world.account(host) for host in fleet.hosts] == [INSTALLED] * 2 + [("Off", 0, 0, 0)]

    first = running[0]
    assert_one_line_error(world.temper("machine", "reprovision", first, "-n", world.namespace), "protected")
    world.annotate("MetalMachine", first, "protect", None)
    world.command("reprovision", first)
    status = world.until_done(first, "Reprovision")["status"]
    assert (world.account(first), status["addresses"][0]["address"]) == (("On", 4, 2, 0), addresses[first])
