"""From Off to Running, judged by the rack's own counts."""

import hashlib
import json
import shutil
import subprocess
from collections import Counter

import asyncssh
import pytest

from temper.lab import tools
from tests.lab.world import condition, secret
from tests.support import eventually

INSTALLED = ("On", 2, 1, 0)


@pytest.mark.core
def test_a_machine_runs_after_two_boots(world):
    world.apply(
        secret("join", value=(user_data := "## template: jinja\n#cloud-config\nfqdn: {{ v1.local_hostname }}\n"))
    )
    world.add_class(userDataSecret={"name": "join"})
    host = world.add_host(real=True)
    world.scribble(host, 1)
    data_disk = world.disk_digest(host, 1)
    name = world.add_machine()

    machine = world.until_running(name)
    status, node = machine["status"], world.get("Node", name)
    provider_id = f"temper://{world.namespace}/{machine['metadata']['annotations']['temper.metal/id']}"
    assert status["providerID"] == node["spec"]["providerID"] == provider_id
    assert (status["host"], status["node"], status["addresses"]) == (host, name, node["status"]["addresses"])
    assert (status["lastOperation"]["state"], status["observedGeneration"]) == ("Successful", 1)
    world.until("Host", host, state="Claimed", machine=name, power="On")
    assert (world.account(host), world.server(host)["media"]) == (INSTALLED, False)
    assert world.disk_digest(host, 1) == data_disk

    sfdisk = [tools.program("sfdisk"), world.disk(host)]
    assert "No errors detected" in subprocess.check_output([*sfdisk, "--verify"], text=True)
    table = json.loads(subprocess.check_output([*sfdisk, "--json"]))["partitiontable"]["partitions"]
    assert [row["name"] for row in table] == ["efi", "root", "temper-first-boot", "temper-first-boot"]
    assert user_data.encode() in world.disk(host).read_bytes()

    pinned = world.get("Record", f"host.{host}")["spec"]["install"]["firstBoot"]["sshHostKeys"]
    done = world.ssh(host, "cat > note && cat ~/note; exit 3", pinned)
    assert (done.stdout, done.exit_status) == ("from outside", 3)
    world.lab.fault(host, "ssh-down")
    with pytest.raises((OSError, asyncssh.Error)):
        world.ssh(host, "true", pinned)
    world.until_converged()


@pytest.mark.two_workers
def test_twenty_machines_race_for_ten_hosts(world):
    hosts = world.add_hosts(10)
    world.add_class()
    for number in range(20):
        world.add_machine(str(number))

    def outcome():
        machines = world.all("MetalMachine")
        assert Counter(condition(name)["reason"] for name in machines) == {"Running": 10, "NoHostFits": 10}
        waiting = {name["status"]["waiting"]["message"] for name in machines if "waiting" in name["status"]}
        assert waiting == {"0 of 10 Hosts fit: 10 claimed by another machine."}
        return {name["status"]["host"]: name["metadata"]["name"] for name in machines if "host" in name["status"]}

    running = eventually(outcome, every=0.5, patience=300)
    assert sorted(running) == sorted(hosts)
    assert [world.account(host) for host in hosts] == [INSTALLED] * 10

    world.delete("MetalMachine", running[hosts[0]])
    eventually(lambda: world.get("Host", hosts[0])["status"]["machine"] not in running.values())
    successor = world.get("Host", hosts[0])["status"]["machine"]
    assert world.until_running(successor)["status"]["host"] == hosts[0]
    assert [world.account(host) for host in hosts] == [("On", 5, 2, 1)] + [INSTALLED] * 9


def test_machines_spread_over_zones_and_need_not_be_nodes(world):
    hosts = world.add_hosts(4)
    for host, zone in zip(sorted(hosts), "aaab", strict=True):
        world.patch("Host", host, {"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}})
    world.add_class(kubernetes=None)
    machines = [world.add_machine(suffix) for suffix in "xy"]
    statuses = [world.until_running(name)["status"] for name in machines]
    assert {status["host"] for status in statuses} == {min(hosts), max(hosts)}
    assert not any("node" in status for status in statuses)
    assert world.get("Node", machines[0]) is None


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


@pytest.mark.core
def test_an_unknown_disk_is_held_unchanged_until_it_is_taken_over(world):
    host = world.add_host()
    world.scribble(host)
    before = world.disk_digest(host)
    world.add_class()
    machine = world.add_machine()
    assert world.until_warned("Host", host, "UnknownDiskContent", "take-over")["status"]["state"] == "Held"
    world.until_warned("MetalMachine", machine, "HostHeld", "data that Temper did not put there")
    world.until_converged()
    assert (world.disk_digest(host), world.account(host)) == (before, ("On", 1, 0, 0))

    world.decide("take-over", host)
    world.until_running(machine)
    assert world.account(host) == INSTALLED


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
    ("fault", "step"), [("no-boot", "Awaiting the agent"), ("node-not-ready", "Joining the cluster")]
)
def test_a_machine_that_does_not_come_up_fails_and_recovers_if_it_does(world, fault, step):
    host = world.add_host()
    world.lab.fault(host, fault)
    world.add_class(health={"joinTimeout": "8s"})
    machine = world.add_machine()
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


def test_a_flaky_bmc_costs_no_boot(world):
    hosts = world.add_hosts(3)
    world.add_class()
    for host in hosts:
        world.lab.fault(host, "bmc-flaky")
    for machine in [world.add_machine(host) for host in hosts]:
        world.until_running(machine)
    assert [world.account(host) for host in hosts] == [INSTALLED] * 3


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
