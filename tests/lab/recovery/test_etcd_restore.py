"""etcd goes back to a snapshot, and the rack does not."""

import itertools

import pytest

from tests.lab.snapshots import PROCESSES, restore_snapshot, take_snapshot
from tests.lab.world import World, condition, resource
from tests.support import eventually

CLASS_SPEC = {"networks": [{"network": "net"}], "drain": {"shutdownTimeout": "5s"}}
# In this order, since the worker that saw the lost time must not have been restarted, and the last forgets for good.
REMEMBERS = {
    "a process": {"wipe_temporal": True},
    "Temporal": {"restart": PROCESSES},
    "nothing": {"restart": PROCESSES, "wipe_temporal": True},
}


@pytest.fixture(scope="module")
def new_world(own_lab):
    """In a lab of this file's own, since a restore takes every namespace back."""
    with own_lab(14) as lab:
        unused, numbers = [server["name"] for server in lab.servers()], itertools.count()

        def new():
            world = World(lab, f"back{next(numbers)}", unused, seeds=lab.folder.plan.bmc != "ipmi")
            world.apply(resource("Subnet", "main", network="net", cidr="198.51.100.0/24"))
            world.add_class(**CLASS_SPEC)
            return world

        yield new


@pytest.fixture
def world(new_world):
    world = new_world()
    yield world
    world.clear_away()


def disks_of(world, hosts):
    return {(host, index): world.disk_digest(host, index) for host in hosts for index in (0, 1)}


def running_addresses(world):
    """Of each system that runs, by the rack's own account."""
    systems = {}
    for deed in world.lab.rack_log():
        if deed["what"] == "system":
            systems[deed["server"]] = deed["addresses"]
        elif deed["what"] == "off":
            systems.pop(deed["server"], None)
    return [address for addresses in systems.values() for address in addresses]


def test_a_request_in_the_snapshot_does_not_count_again_and_a_restart_alone_is_no_restore(world):
    stranger, own = world.add_hosts(2)
    machine = world.add_machine(host=own)
    world.until_running(machine)
    world.scribble(stranger)
    assert world.ask("host", "take-over", stranger, "--yes").returncode == 0
    for part in (*PROCESSES, "kubernetes"):
        world.lab.stop(part, kill=True)
    for part in ("kubernetes", *PROCESSES):
        world.lab.start(part)
    first = world.add_machine("first", host=stranger)
    world.until_running(first)  # so the take-over was not void

    world.lab.stop("worker")
    assert world.ask("machine", "reprovision", machine, "--yes").returncode == 0
    snapshot = take_snapshot(world.lab)
    world.lab.start("worker")
    world.until_done(machine, "Reprovision")
    account = world.account(own)
    restore_snapshot(world.lab, snapshot, restart=PROCESSES)

    host = world.until("Host", own, state="Held", reason="InstallUnconfirmed")
    eventually(lambda: "temper.metal/request" not in world.get("MetalMachine", machine)["metadata"]["annotations"])
    assert "restored" in condition(host)["message"]
    assert world.ask("host", "adopt", own).returncode == 0
    world.until("Host", own, state="Claimed")
    world.until_running(machine)
    assert world.account(own) == account


def test_a_snapshot_from_the_middle_of_an_install_restarts_no_system_and_leaves_no_iso(world):
    writing, written, calling, free = hosts = world.add_hosts(4)
    world.add_class("plain", kubernetes=None)  # a kubelet does not register again a Node that the snapshot lacks
    machines = {}
    for host in (writing, written, calling):
        world.lab.fault(host, "disk-hangs")
        machines[host] = world.add_machine(host, "plain", host=host)
    world.lab.fault(calling, "cloud-init-hangs")
    for host in machines:
        world.until_writing(host)
    for host in (written, calling):
        world.lab.fault(host, "bmc-down")
        world.lab.fault(host, "disk-hangs", clear=True)
    for host in (written, calling):
        eventually(lambda host=host: world.get("Record", f"host.{host}")["spec"]["install"]["state"] == "Installed")
    snapshot = take_snapshot(world.lab)

    world.lab.fault(writing, "disk-hangs", clear=True)
    for host in (written, calling):
        world.lab.fault(host, "bmc-down", clear=True)
    world.lab.fault(free, "no-boot")
    late = world.add_machine("late", host=free)
    for host in (writing, written):
        world.until_running(machines[host])
    eventually(lambda: world.get("Record", f"host.{calling}")["spec"]["install"]["firstBoot"])
    world.until("MetalMachine", late, reason="AwaitingAgent")
    world.lab.stop("worker", kill=True)
    world.lab.power(free, "off")
    commands = [world.server(host)["powerCommands"] for host in hosts]
    restore_snapshot(world.lab, snapshot)
    world.lab.fault(calling, "cloud-init-hangs", clear=True)
    eventually(lambda: world.get("Record", f"host.{calling}")["spec"]["install"]["firstBoot"])
    world.lab.start("worker")

    world.until_running(machines[calling])
    world.until("Host", written, state="Held", reason="InstallUnconfirmed")
    assert world.ask("host", "adopt", written).returncode == 0
    world.until_running(machines[written])
    world.until("Host", free, state="Available")
    assert [world.server(host)["powerCommands"] for host in hosts] == commands
    eventually(lambda: not world.server(free)["media"])


@pytest.fixture(scope="module")
def lost_time(new_world):
    """A snapshot, since which four of five servers have got new systems. A restore must leave that so for the next."""
    world = new_world()
    world.add_class("plain", kubernetes=None)
    taken, adopted, deleted, reinstalled, untouched = live = world.add_hosts(5)
    spares = dict(zip(REMEMBERS, world.add_hosts(len(REMEMBERS)), strict=True))
    for host in (taken, adopted):
        world.scribble(host)
    assert world.ask("host", "take-over", taken, "--yes").returncode == 0
    assert world.ask("host", "adopt", adopted, "--machine", "legacy", "--class", "plain").returncode == 0
    old = {host: world.add_machine(f"old-{host}", host=host) for host in (deleted, reinstalled, untouched)}
    for machine in ("legacy", *old.values()):
        world.until_running(machine)
    for host in (deleted, reinstalled):
        world.lab.fault(host, "bmc-down")
    world.delete("MetalMachine", old[deleted], wait=False)
    assert world.ask("machine", "reprovision", old[reinstalled], "--yes").returncode == 0
    for host in (deleted, reinstalled):
        world.until("MetalMachine", old[host], reason="BMCUnreachable")
    snapshot = take_snapshot(world.lab)

    for host in (deleted, reinstalled):
        world.lab.fault(host, "bmc-down", clear=True)
    world.delete("MetalMachine", "legacy", wait=False)
    world.until_gone("MetalMachine", old[deleted])
    world.until("Host", adopted, state="Available")
    for machine in [world.add_machine(f"new-{host}", host=host) for host in (taken, adopted, deleted)]:
        world.until_running(machine)
    world.until_done(old[reinstalled], "Reprovision")
    return world, snapshot, live, old, spares


@pytest.mark.parametrize("remembers", REMEMBERS)
def test_old_records_harm_no_live_system(lost_time, remembers):
    world, snapshot, live, old, spares = lost_time
    taken, adopted, deleted, reinstalled, untouched = live
    for spare in spares.values():  # an earlier case has installed one
        world.lab.power(spare, "off")
    disks, commands = disks_of(world, live), [world.server(host)["powerCommands"] for host in live]
    restore_snapshot(world.lab, snapshot, **REMEMBERS[remembers])

    again, newcomer = world.add_machine("again", host=taken), world.add_machine("newcomer", host=spares[remembers])
    world.delete("MetalMachine", "legacy")
    world.until_gone("MetalMachine", old[deleted])
    for host in (taken, adopted, deleted, reinstalled):
        world.until("Host", host, state="Held")
    world.until_running(newcomer)
    assert disks_of(world, live) == disks
    assert world.get("MetalMachine", again)["status"]["phase"] != "Running"
    if remembers != "nothing":
        assert [world.server(host)["powerCommands"] for host in live] == commands
        addresses = running_addresses(world)
        assert len(addresses) == len(set(addresses)) == 6

    assert world.ask("machine", "reboot", old[untouched]).returncode == 0  # it is what its Record says
    world.until_done(old[untouched], "Reboot")
