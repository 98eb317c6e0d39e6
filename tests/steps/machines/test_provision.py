"""Which Host a machine gets, what holds its install, and what the install outlasts."""

import hashlib
import shutil

import pytest

from activities.hosts.power import begin_install
from tests.lab.machines.test_provision import INSTALLED
from tests.support import eventually


def test_machines_spread_over_zones(world):
    hosts = world.add_hosts(4)
    for host, zone in zip(sorted(hosts), "aaab", strict=True):
        world.patch("Host", host, {"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}})
    world.add_class()
    world.stop_before(begin_install)
    machines = [world.add_machine(suffix) for suffix in "xy"]
    chosen = eventually(lambda: {world.get("MetalMachine", name)["status"]["host"] for name in machines})
    assert chosen == {min(hosts), max(hosts)}


def test_a_machine_says_why_no_host_fits_and_goes_on_when_one_does(world):
    first, second = world.add_hosts(2)
    world.patch("Host", first, {"metadata": {"labels": {"role": "compute"}}})
    world.add_class(hostSelector={"matchLabels": {"role": "compute"}}, hardware={"minMemory": "1Ti"})
    machine = world.add_machine()
    tally = "0 of 2 Hosts fit: 1 not matched by the class's hostSelector, 1 short of minMemory (1Ti)."
    assert world.until_warned("MetalMachine", machine, "NoHostFits", tally)["status"]["phase"] == "Pending"
    world.patch("MetalMachine", machine, {"spec": {"site": "default"}})
    world.until("MetalMachine", machine, reason="NoHostFits", observedGeneration=2)

    world.add_class(hostSelector={"matchLabels": {"role": "compute"}}, hardware={"minMemory": "64Gi"})
    assert world.until_running(machine)["status"]["host"] == first
    assert world.account(second) == ("Off", 0, 0, 0)


def test_a_take_over_given_in_advance_is_good_once(world):
    host = world.add_host()
    world.scribble(host)
    world.decide("take-over", host)
    world.add_class()
    machine = world.add_machine()
    world.until_running(machine)
    refused = world.temper("host", "take-over", host, "-n", world.namespace)
    assert (refused.returncode, f"machine {machine} is on it" in refused.stderr) == (1, True)

    world.delete("MetalMachine", machine)
    world.scribble(host)
    world.add_machine()
    world.until("Host", host, state="Held", reason="UnknownDiskContent")


@pytest.mark.core
def test_a_server_that_someone_powered_on_since_it_was_registered_is_held(world):
    host = world.add_host()
    world.decide("take-over", host)  # of a server that was off
    world.lab.power(host, "on")
    world.add_class()
    world.add_machine()
    world.until("Host", host, state="Held", reason="PoweredOn", power="On")
    assert (world.account(host), world.server(host)["media"]) == (("On", 1, 0, 0), False)


def test_an_unclear_root_disk_is_held_until_the_hint_is_mended(world):
    host = world.add_host()
    world.patch("Host", host, {"spec": {"rootDisk": None}})
    world.add_class()
    machine = world.add_machine()
    world.until("Host", host, state="Held", reason="RootDiskUnclear", says=str(world.disk(host, 1)))

    world.patch("Host", host, {"spec": {"rootDisk": {"minSize": "200Mi"}}})
    world.until_running(machine)
    assert world.account(host) == INSTALLED


@pytest.mark.parametrize(
    ("fault", "wait", "step"),
    [("no-boot", "AwaitingAgent", "Awaiting the agent"), ("node-not-ready", "AwaitingNode", "Joining the cluster")],
)
def test_a_machine_that_does_not_come_up_fails_and_recovers_if_it_does(world, fault, wait, step):
    host = world.add_host()
    world.lab.fault(host, fault)
    world.add_class(health={"joinTimeout": "30s"})
    machine = world.add_machine()
    world.until("MetalMachine", machine, reason=wait)
    world.skip(300)
    status = world.until_warned("MetalMachine", machine, "JoinTimeout", step)["status"]
    assert (status["phase"], status["lastOperation"]["state"], status["waiting"]["step"]) == ("Failed", "Failed", step)
    assert world.failure_of(f"metalmachine/{world.namespace}/{machine}/provision") == status["waiting"]["reason"]
    assert "To find out why" in status["waiting"]["remedy"]
    world.until_converged()

    world.lab.fault(host, fault, clear=True)
    world.until_running(machine)
    assert world.account(host) == INSTALLED


def test_a_system_whose_bytes_are_wrong_is_never_called_running(world, origin, tmp_path):
    content = bytearray((world.lab.folder / "images/lab.raw").read_bytes())
    content[5 * 2**20] ^= 1
    (tmp_path / "bad.raw").write_bytes(content)
    image = {"url": f"{origin}/bad.raw", "checksum": f"sha256:{hashlib.sha256(content).hexdigest()}"}
    world.add_class(image=image, health={"joinTimeout": "8s"})
    world.add_host()
    world.until("MetalMachine", world.add_machine(), phase="Failed", says="first-boot call")


def test_another_s_node_is_reported_and_never_touched(world):
    name = f"{world.namespace}-web"
    world.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
    uid = world.get("Node", name)["metadata"]["uid"]
    world.add_class()
    world.add_host()
    world.until_warned("MetalMachine", world.add_machine(), "NodeConflict", "is not on its server")

    world.command("delete", name, "--force")
    world.until_gone("MetalMachine", name)
    node = world.get("Node", name)
    assert (node["metadata"]["uid"], node["spec"].get("providerID")) == (uid, None)


@pytest.mark.core
def test_a_power_cut_in_mid_write_costs_one_more_boot(world):
    host = world.add_host()
    world.add_class()
    world.lab.fault(host, "disk-hangs")
    machine = world.add_machine()
    world.until_writing(host)
    world.lab.power(host, "off")
    world.lab.fault(host, "disk-hangs", clear=True)
    world.until_running(machine)
    assert world.account(host) == ("On", 3, 1, 0)


def test_a_pause_stops_an_install_and_a_deletion(world):
    host, machine = world.machine_awaiting_agent()
    world.annotate("MetalMachine", machine, "paused", "true")
    world.lab.fault(host, "no-boot", clear=True)
    eventually(lambda: world.get("Record", f"host.{host}")["spec"]["operation"]["agent"])
    world.delete("MetalMachine", machine, wait=False)
    world.until("MetalMachine", machine, reason="Paused", phase="Deprovisioning")
    world.until_converged()
    assert world.account(host) == ("On", 1, 0, 0)

    world.annotate("MetalMachine", machine, "paused", None)
    world.until_gone("MetalMachine", machine)
    assert world.account(host) == ("Off", 1, 0, 0)


def test_a_reboot_between_the_first_boot_call_and_the_join_is_no_failure(world):
    host = world.add_host()
    world.lab.fault(host, "node-not-ready")
    world.add_class(health={"joinTimeout": "20s"})
    machine = world.add_machine()
    world.until("MetalMachine", machine, reason="AwaitingNode")
    world.lab.power(host, "off")
    world.lab.fault(host, "node-not-ready", clear=True)
    world.until_running(machine)
    assert world.account(host) == ("On", 3, 1, 0)


def test_an_image_that_the_gateway_has_lost_is_not_blamed_on_the_server(world, origin, tmp_path):
    (tmp_path / "disk.raw").write_bytes(content := (world.lab.folder / "images/lab.raw").read_bytes())
    image = {"url": f"{origin}/disk.raw", "checksum": f"sha256:{hashlib.sha256(content).hexdigest()}"}
    host, machine = world.machine_awaiting_agent(image=image)
    (tmp_path / "disk.raw").rename(tmp_path / "away")
    for cached in (world.lab.folder / "data/gateway").iterdir():
        shutil.rmtree(cached)
    world.lab.fault(host, "no-boot", clear=True)
    world.until_warned("MetalMachine", machine, "ImageUnreachable", "HTTP 404")

    (tmp_path / "away").rename(tmp_path / "disk.raw")
    world.until_running(machine)
    assert world.account(host) == INSTALLED
