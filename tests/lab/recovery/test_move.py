"""Neither a move nor a restore costs a boot, and an archive that is out of date costs no more than a hold."""

import gzip
import random
import time

from tests.invariants.observations import AskedElsewhere
from tests.lab.elsewhere import CLUSTERCTL, blocks_move, create_as_clusterctl, delete_as_clusterctl, movable, other_lab
from tests.lab.fleet import Fleet, config_map, named, noting
from tests.lab.world import World, resource, secret
from tests.support import assert_one_line_error, eventually

SUBNET = resource("Subnet", "main", network="net", cidr="127.1.0.0/16")


def address_of(server):
    """Where its SSH server listens, whatever is leased to it."""
    row, place = divmod(int(server.removeprefix("lab-")), 250)
    return f"127.1.{row}.{place + 1}"


def rack(world, hosts):
    counts = ("power", "boots", "installs", "erases", "powerCommands")
    return {
        server["name"]: [server[key] for key in counts] for server in world.lab.servers() if server["name"] in hosts
    }


def standing(world, machines):
    statuses = [world.until_running(name)["status"] for name in machines]
    leases = {lease["spec"]["address"]: lease["spec"] for lease in world.all("AddressLease")}
    return [[status[key] for key in ("host", "providerID", "node", "addresses")] for status in statuses], leases


def converged(world, fleet, machines):
    world.until("NodeSet", fleet.name, running=len(machines))
    eventually(lambda: sorted(host["status"]["state"] for host in world.all("Host")) == ["Available"] + ["Claimed"] * 2)
    found = standing(world, machines)
    world.until_converged()
    return found


def succeed(world, *arguments):
    done = world.temper(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def reprovision(world, machine, lab_of_the_rack):
    host = world.get("MetalMachine", machine)["status"]["host"]
    _, boots, installs, _ = world.account(host)
    world.told.append(AskedElsewhere(time.time(), "Reprovision", host))
    lab_of_the_rack.fault(host, "no-boot")
    world.command("reprovision", machine)
    eventually(lambda: f"host.{host}" in blocks_move(world))
    lab_of_the_rack.fault(host, "no-boot", clear=True)
    world.until_done(machine, "Reprovision")
    world.until("MetalMachine", machine, reason="Running")  # which needs the set's frozen inputs
    assert world.account(host) == ("On", boots + 2, installs + 1, 0)


def test_machines_are_moved_and_then_restored_with_no_boot(world, tmp_path):
    kubeconfig = secret("workload", value=(world.lab.folder / "kubeconfig").read_text())
    world.apply(SUBNET, kubeconfig, config_map("settings", colour="blue"), noting("base"), secret("unrelated", a="b"))
    cluster = {"cluster": {"kubeconfigSecret": {"name": "workload"}}}
    fleet = Fleet(world, 3, kubernetes=cluster, networks=[{"network": "net"}])
    members = {
        fleet[n]: {"host": host, "addresses": {"net": [address_of(host)]}} for n, host in enumerate(fleet.hosts[:2])
    }
    ansible = {"varsFrom": [{"configMapRef": {"name": "settings"}}]}
    fleet.apply(replicas=2, members=members, services=named("base"), ansible=ansible)
    fleet.until(running=2)
    machines = fleet.machines()
    rollout = fleet.start()
    fleet.until_over(rollout)
    succeed(world, "prepare-move", "-n", world.namespace)
    before, counts = converged(world, fleet, machines), rack(world, fleet.hosts)

    with other_lab(tmp_path / "other", world.lab) as lab:
        there = World(lab, world.namespace, [])
        there.told = world.told
        objects, shuffle = movable(world), random.Random(6).shuffle
        assert blocks_move(world) == []
        for step, side in ((create_as_clusterctl, there), (delete_as_clusterctl, world)):
            shuffle(objects)
            for obj in objects:
                step(side, obj)
        assert converged(there, fleet, machines) == before
        there.until("NodeSet", fleet.name, upToDate=2)
        assert (rack(world, fleet.hosts), world.all("MetalMachine"), world.all("Host")) == (counts, [], [])
        reprovision(there, machines[0], world.lab)
        before, counts = converged(there, fleet, machines), rack(world, fleet.hosts)

        archive, passphrase = tmp_path / "backup", tmp_path / "passphrase"
        passphrase.write_text("correct horse battery\n")
        succeed(there, "backup", archive, "--secrets", "--passphrase-file", passphrase)
        assert (
            there.get("Secret", "workload")["data"]["value"][-80:] not in gzip.decompress(archive.read_bytes()).decode()
        )
        lab.start_empty()
        world.lab.fault(fleet.hosts[0], "ssh-down")  # its Node alone must vouch for it
        restore = ("restore", archive, "--passphrase-file", passphrase)
        assert "note" not in succeed(there, *restore, "--dry-run")
        assert there.get("Namespace", world.namespace) is None
        assert "; 0 were there" in succeed(there, *restore)
        assert converged(there, fleet, machines) == before
        assert not any(there.get("Record", f"host.{host}")["spec"]["claim"]["inDoubt"] for host in fleet.hosts[:2])
        assert "Restored 0 objects" in succeed(there, *restore)
        there.until("NodeSet", fleet.name, upToDate=2)
        there.until("NodeRollout", rollout, phase="Succeeded")
        assert (rack(world, fleet.hosts), there.get("Secret", "unrelated")) == (counts, None)
        reprovision(there, machines[1], world.lab)


def test_an_archive_that_is_out_of_date_ends_in_held_and_not_in_a_power_command(world, tmp_path):
    world.add_class()
    world.add_class("plain", kubernetes=None)
    hosts = node, plain, silent, kept, free = world.add_hosts(5)
    classes = {node: "lab", plain: "plain", silent: "plain", kept: "plain"}
    old = {host: world.running_machines(f"old-{host}", machineClass=classes[host], host=host)[0] for host in classes}
    world.decide("take-over", free)
    world.lab.fault(kept, "bmc-down")
    world.command("reboot", old[kept])
    eventually(lambda: blocks_move(world) == [f"host.{kept}"])
    assert f"Host {kept} has work under way" in succeed(world, "prepare-move", "-n", world.namespace)
    archive = tmp_path / "backup"
    succeed(world, "backup", archive, "-n", world.namespace)

    world.command("cancel", old[kept])
    world.lab.fault(kept, "bmc-down", clear=True)
    for host in (node, plain, silent):
        world.delete("MetalMachine", old[host], wait=False)
    for machine in [world.add_machine(f"new-{host}", classes[host], host=host) for host in (node, plain, silent)]:
        world.until_running(machine)
    world.lab.power(free, "on")
    for host in (node, silent):
        world.lab.fault(host, "ssh-down")
    counts = rack(world, hosts)

    # The cluster loses all but the Secrets. A Host that is applied again is another one.
    for obj in movable(world):
        if obj["kind"] != "Secret":
            delete_as_clusterctl(world, obj)
    world.apply(world.manifest("Host", free))
    world.until("Host", free, state="Held")
    assert_one_line_error(world.temper("restore", archive), "Nothing was restored", f"{free} exists here")
    assert world.all("MetalMachine") == []
    world.delete("Host", free)

    assert "was in a Reboot" in succeed(world, "restore", archive)
    assert world.get("Record", f"host.{free}")["spec"].get("kept") == {}  # it has had another Host since the backup
    world.until("Host", node, state="Held", reason="InstallUnconfirmed", says="as Node")
    world.until("Host", plain, state="Held", reason="InstallUnconfirmed", says="other SSH keys")
    world.until("Host", free, state="Held", reason="PoweredOn")
    world.until("Host", silent, state="Claimed", reason="Claimed")
    assert "called it off" in world.until_running(old[kept])["status"]["lastOperation"]["description"]
    for host in (node, silent):
        world.delete("MetalMachine", old[host])
    world.until("Host", silent, state="Held", reason="InstallUnconfirmed")
    assert rack(world, hosts) == counts

    world.command("reboot", old[kept])  # its SSH key vouches for it
    world.until_done(old[kept], "Reboot")


def test_an_archive_that_lacks_a_machine_does_not_give_its_address_again(world, tmp_path):
    world.apply(resource("Subnet", "main", network="net", cidr="198.51.100.0/24"))
    world.add_class(networks=[{"network": "net"}], kubernetes=None)
    used, spare = world.add_hosts(2)
    assert world.ask("backup", tmp_path / "backup").returncode == 0
    world.until_running(lost := world.add_machine("lost", host=used))
    for obj in movable(world):
        if obj["kind"] != "Secret":
            delete_as_clusterctl(world, obj)
    assert world.temper("restore", tmp_path / "backup").returncode == 0
    world.until("Host", used, state="Held", reason="PoweredOn")
    world.until_running(new := world.add_machine("new", host=spare))
    assert world.ask("host", "adopt", used, "--machine", lost, "--class", "lab").returncode == 0
    world.until_running(lost)
    leases = {
        lease["spec"]["machine"]: (lease["spec"]["address"], lease["spec"]["state"])
        for lease in world.all("AddressLease")
    }
    assert leases == {lost: ("198.51.100.1", "Bound"), new: ("198.51.100.2", "Bound")}


def test_members_that_are_moved_away_are_left_alone_and_not_replaced(world):
    fleet = Fleet(world, 2)
    fleet.apply(replicas=2)
    fleet.until(running=2)
    marks = {"temper.metal/id": None, f"{CLUSTERCTL}/delete-for-move": ""}
    world.patch("MetalMachine", fleet[0], {"metadata": {"annotations": marks}})
    world.delete("MetalMachine", fleet[0], wait=False)
    delete_as_clusterctl(world, world.get("Record", f"machine.{fleet[1]}"))
    world.until("MetalMachine", fleet[0], phase="Deprovisioning", reason="Paused")
    world.until("MetalMachine", fleet[1], reason="RecordMissing")
    world.until_converged()

    for machine in world.all("MetalMachine"):
        delete_as_clusterctl(world, machine)
    fleet.until(reason="AwaitingApproval", says=f"{fleet[0]}, {fleet[1]}")
    assert (fleet.machines(), [world.account(host) for host in fleet.hosts]) == ([], [("On", 2, 1, 0)] * 2)
