"""From Off to Running, judged by the rack's own counts."""

import json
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
def test_machines_race_for_half_as_many_hosts(world, full_size):
    count = 10 if full_size else 3
    hosts = world.add_hosts(count)
    world.add_class()
    for number in range(2 * count):
        world.add_machine(str(number))

    def outcome():
        machines = world.all("MetalMachine")
        assert Counter(condition(name)["reason"] for name in machines) == {"Running": count, "NoHostFits": count}
        waiting = {name["status"]["waiting"]["message"] for name in machines if "waiting" in name["status"]}
        assert waiting == {f"0 of {count} Hosts fit: {count} claimed by another machine."}
        return {name["status"]["host"]: name["metadata"]["name"] for name in machines if "host" in name["status"]}

    running = eventually(outcome, every=0.5, patience=300)
    assert sorted(running) == sorted(hosts)
    assert [world.account(host) for host in hosts] == [INSTALLED] * count

    world.delete("MetalMachine", running[hosts[0]])
    eventually(lambda: world.get("Host", hosts[0])["status"]["machine"] not in running.values())
    successor = world.get("Host", hosts[0])["status"]["machine"]
    assert world.until_running(successor)["status"]["host"] == hosts[0]
    assert [world.account(host) for host in hosts] == [("On", 5, 2, 1)] + [INSTALLED] * (count - 1)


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


def test_a_flaky_bmc_costs_no_boot(world, full_size):
    hosts = world.add_hosts(3 if full_size else 1)
    world.add_class()
    for host in hosts:
        world.lab.fault(host, "bmc-flaky")
    for machine in [world.add_machine(host) for host in hosts]:
        world.until_running(machine)
    assert [world.account(host) for host in hosts] == [INSTALLED] * len(hosts)
