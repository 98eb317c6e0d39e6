"""A machine can be deleted at any step, and what cannot be made safe stays behind as a hold."""

import pytest

from activities.hosts.power import boot_from_disk
from tests.disk_images import is_all_zero
from tests.lab.workloads import budget, guarded_pod
from tests.lab.world import World, resource

LAN = resource("Subnet", "lan", network="lan", cidr="192.0.2.0/24")


@pytest.mark.parametrize(
    ("fault", "wait", "account"),
    [
        ("bmc-down", "BMCUnreachable", ("Off", 0, 0, 0)),
        ("no-boot", "AwaitingAgent", ("Off", 1, 0, 0)),
        ("no-boot", "JoinTimeout", ("Off", 1, 0, 0)),
        ("node-not-ready", "AwaitingNode", ("Off", 3, 1, 1)),
    ],
)
def test_a_machine_can_be_deleted_wherever_it_is_stuck(world, fault, wait, account):
    host = world.add_host()
    world.add_class(health={"joinTimeout": "2s" if wait == "JoinTimeout" else "20m"})
    machine = world.add_machine_with_fault(host, fault)
    world.until("MetalMachine", machine, reason=wait)

    world.delete("MetalMachine", machine)
    world.lab.fault(host, fault, clear=True)  # a Host is not Available while its BMC is known to be down
    world.until("Host", host, state="Available")
    assert world.account(host) == account
    world.assert_nothing_left(host, machine)


def test_a_machine_can_be_deleted_as_its_disk_is_being_written(world):
    host = world.add_host()
    world.add_class()
    world.lab.fault(host, "disk-hangs")
    machine = world.add_machine()
    world.until_writing(host)

    world.delete("MetalMachine", machine)
    world.until("Host", host, state="Available")
    assert world.account(host) == ("Off", 2, 0, 1)
    world.assert_nothing_left(host, machine)


def test_a_machine_can_be_deleted_as_it_waits_for_a_host_or_an_address(world):
    host = world.add_host()
    world.apply(LAN)
    world.add_class(networks=[{"network": "lan"}, {"network": "nowhere"}])
    leasing, claiming = world.add_machine("leasing"), world.add_machine("claiming", host="absent")
    world.until("MetalMachine", leasing, reason="NoSubnet")
    world.until("MetalMachine", claiming, reason="NoHostFits")

    world.delete("MetalMachine", claiming)
    world.delete("MetalMachine", leasing)
    world.until("Host", host, state="Available")
    assert world.account(host) == ("Off", 0, 0, 0)
    world.assert_nothing_left(host, leasing)


def running_machine_with_lease(world):
    """The lease is written here, so that the machine can be seeded."""
    host, machine = world.running_machine(health={"repair": "None"})
    holder = {"machine": machine, "machineId": world.get("Record", f"machine.{machine}")["spec"]["id"]}
    lease = {"address": "192.0.2.1", "subnet": "lan", "network": "lan", "state": "Bound"}
    world.apply(LAN, resource("AddressLease", "192.0.2.1", **lease, **holder))
    world.add_class(networks=[{"network": "lan"}], health={"repair": "None"})
    return host, machine


def start_deleting(world, machine):
    assert [lease["spec"]["machine"] for lease in world.all("AddressLease")] == [machine]
    world.delete("MetalMachine", machine, wait=False)


def until_erased(world, host, machine, state="Available"):
    world.until_gone("MetalMachine", machine)
    world.until("Host", host, state=state)
    world.assert_nothing_left(host, machine)
    power, _, installs, erases = world.account(host)
    assert (power, installs, erases) == ("Off", 1, 1)


def test_a_machine_can_be_deleted_before_its_first_boot(world):
    host = world.add_host()
    world.apply(LAN)
    world.add_class(networks=[{"network": "lan"}])
    machine = world.add_machine()
    world.until_step(boot_from_disk)
    world.lab.fault(host, "no-boot")
    world.stop_before()
    world.until("MetalMachine", machine, reason="AwaitingFirstBoot")

    start_deleting(world, machine)
    world.until("Host", host, state="Cleaning")
    world.lab.fault(host, "no-boot", clear=True)
    until_erased(world, host, machine)


@pytest.mark.parametrize(("action", "wait"), [("reprovision", "AwaitingAgent"), ("reboot", "AwaitingNode")])
def test_a_machine_can_be_deleted_as_an_operation_waits_for_its_server(world, action, wait):
    host, machine = running_machine_with_lease(world)
    world.lab.fault(host, "no-boot")
    world.command(action, machine)
    world.until("MetalMachine", machine, reason=wait)

    start_deleting(world, machine)
    world.until("Host", host, state="Cleaning")
    world.lab.fault(host, "no-boot", clear=True)
    until_erased(world, host, machine)


def test_a_machine_can_be_deleted_as_a_budget_blocks_its_reboot(world):
    host, machine = running_machine_with_lease(world)
    guarded_pod(world, machine)
    world.command("reboot", machine)
    world.until("MetalMachine", machine, reason="DrainBlocked")

    start_deleting(world, machine)
    world.until("MetalMachine", machine, says="--force")
    budget(world, "db", minAvailable=0)
    until_erased(world, host, machine)


def test_a_machine_can_be_deleted_while_its_node_is_not_ready(world):
    host, machine = running_machine_with_lease(world)
    world.lab.fault(host, "node-not-ready")
    world.until("MetalMachine", machine, reason="NodeNotReady")
    start_deleting(world, machine)
    until_erased(world, host, machine)


def test_a_machine_can_be_deleted_in_maintenance(world):
    host, machine = running_machine_with_lease(world)
    world.patch("Host", host, {"spec": {"maintenance": True}})
    world.until("MetalMachine", machine, reason="Maintenance")
    start_deleting(world, machine)
    until_erased(world, host, machine, state="Maintenance")


def test_a_pending_machine_just_goes(world):
    machine = world.add_machine()
    world.until("MetalMachine", machine, reason="ClassMissing")
    world.delete("MetalMachine", machine)
    assert world.all("Record") == []
    world.until_converged()


def test_a_held_host_stays_held_and_untouched(world):
    host = world.add_host()
    world.scribble(host)
    before = world.disk_digest(host)
    world.add_class()
    machine = world.add_machine()
    world.until("MetalMachine", machine, reason="HostHeld")

    world.delete("MetalMachine", machine)
    world.until("Host", host, state="Held", reason="UnknownDiskContent", machine=None)
    assert (world.disk_digest(host), world.account(host)) == (before, ("On", 1, 0, 0))
    world.assert_nothing_left(host, machine)


def test_the_node_stays_until_the_server_is_seen_off(world):
    host, machine = world.running_machine()
    world.lab.fault(host, "bmc-down")
    world.delete("MetalMachine", machine, wait=False)
    world.until("MetalMachine", machine, phase="Deprovisioning", reason="BMCUnreachable")
    world.until("Host", host, state="Cleaning")
    assert world.get("Node", machine)

    world.lab.fault(host, "bmc-down", clear=True)
    world.until_gone("MetalMachine", machine)
    world.assert_nothing_left(host, machine)


@pytest.mark.core
def test_a_disk_that_no_longer_holds_the_install_is_not_erased(world):
    host, machine = world.running_machine()
    world.scribble(host, text=b"another installer was here")
    before = world.disk_digest(host)

    world.delete("MetalMachine", machine)
    world.until("Host", host, state="Held", reason="UnknownDiskContent")
    assert (world.disk_digest(host), world.account(host)) == (before, ("Off", 3, 1, 0))
    world.assert_nothing_left(host, machine)


def test_a_server_that_cannot_be_erased_is_left_off_and_held(world):
    host, machine = world.running_machine()
    world.add_class(health={"joinTimeout": "2s"})
    world.lab.fault(host, "no-boot")
    world.delete("MetalMachine", machine)
    world.until_warned("Host", host, "NotErased", "may still hold the last machine's data")
    assert world.account(host) == ("Off", 3, 1, 0)


def test_an_erase_that_fails_leaves_the_agent_s_log_on_the_held_host(world):
    host, machine = world.running_machine()
    world.lab.fault(host, "disk-fails")
    world.delete("MetalMachine", machine)
    held = world.until("Host", host, state="Held", reason="NotErased", says="Input/output error")
    assert held["status"]["agentLog"][-1].endswith("Failed: [Errno 5] Input/output error")
    assert world.failure_of(f"metalmachine/{world.namespace}/{machine}/deprovision") == "NotErased"
    assert world.account(host) == ("Off", 3, 1, 0)
    world.until("MetalMachine", world.add_machine("next"), phase="Pending", reason="NoHostFits")


def test_without_an_erase_the_next_machine_may_write_over_the_old_install(world):
    host, machine = world.running_machine(erase={"onRelease": "None"})
    world.delete("MetalMachine", machine)
    assert world.account(host) == ("Off", 2, 1, 0)
    world.until_running(world.add_machine())
    assert world.account(host) == ("On", 4, 2, 0)


@pytest.mark.parametrize(("policy", "method"), [("AllDisks", "Overwrite"), ("Secure", "Overwrite")])
def test_a_wider_erase_takes_the_data_disk_too_and_the_record_says_how(world, policy, method):
    host, machine = world.running_machine(erase={"onRelease": policy})
    with world.disk(host, 1).open("r+b") as disk:
        disk.write(b"a tenant's data " * 2**20)
    world.delete("MetalMachine", machine)
    world.until("Host", host, state="Available")
    erased = world.get("Record", f"host.{host}")["spec"]["erased"]
    assert [(entry["disk"][-2:], entry["method"]) for entry in erased] == [("D0", method), ("D1", method)]
    assert all(is_all_zero(world.disk(host, index).read_bytes()) for index in (0, 1))


@pytest.mark.parametrize("start", [World.running_machine, World.machine_awaiting_agent])
def test_protecting_a_machine_ends_a_deletion_that_its_dead_bmc_holds_up(world, start):
    host, machine = start(world)
    node = world.get("Node", machine)
    world.lab.fault(host, "bmc-down")
    world.delete("MetalMachine", machine, wait=False)
    world.until("MetalMachine", machine, reason="BMCUnreachable")
    world.annotate("MetalMachine", machine, "protect", "true")
    world.until_gone("MetalMachine", machine)
    world.until("Host", host, state="Held", machine=None)
    assert bool(world.get("Node", machine)) == bool(node)


def test_without_its_bmc_s_secret_a_deletion_ends_as_if_abandoned(world):
    host, machine = world.running_machine()
    world.delete("Secret", f"{host}-bmc")
    world.delete("MetalMachine", machine)
    world.until("Host", host, state="Held", machine=None)
    assert (world.account(host), bool(world.get("Node", machine))) == (("On", 2, 1, 0), True)


def test_a_machine_goes_after_its_host_and_a_host_goes_whatever_its_password(world):
    host, machine = world.running_machine()
    world.annotate("Host", host, "paused", "true")
    world.patch("Host", host, {"metadata": {"finalizers": None}})
    world.delete("Host", host)
    world.delete("MetalMachine", machine)
    world.apply(world.manifest("Host", host))
    world.until("Host", host, state="Held", says="deleted while this Host was gone")
    assert (world.account(host), bool(world.get("Node", machine))) == (("On", 2, 1, 0), True)

    other = world.new_server()
    world.lab.fault(other, "bad-password")
    world.apply(world.manifest("Host", other))
    world.until("Host", other, reason="LoginRefused")
    world.delete("Host", other)
