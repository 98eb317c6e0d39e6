"""What can be wrong with a Host: its address, its login, its certificate or its BMC."""

import shlex

import yaml

from tests import manual
from tests.lab.hosts.scenes import UNTOUCHED
from tests.lab.world import secret


def test_addresses_that_a_rack_list_has_swapped_are_caught_by_their_serials(world, tmp_path):
    names, serials = world.add_hosts(2), {}
    for name in names:
        serials[name] = world.get("Host", name)["status"]["hardware"]["serial"]
        world.delete("Host", name)

    def apply_list(addresses_of):
        rows = ["Server Name,Service Tag,iDRAC IP,BMC Secret,BMC CA Secret,Row,Server Model"]
        for name, other in zip(names, addresses_of, strict=True):
            address = world.manifest("Host", other)["spec"]["bmc"]["address"]
            rows.append(f"{name},{serials[name].lower()},{address},{other}-bmc,lab-bmc-ca,a,PowerEdge R650")
        (tmp_path / "rack.csv").write_text("\n".join(rows))
        (line,) = (script for script in manual.scripts("docs/importing.md") if "--map" in script)
        words = [tmp_path / word if word == "rack.csv" else word for word in shlex.split(line)[1:]]
        world.apply(*yaml.safe_load_all(world.temper(*words).stdout))

    apply_list(names[::-1])
    for name, other in zip(names, names[::-1], strict=True):
        world.until("Host", name, state="Registering", reason="WrongServer", says=serials[other])
    apply_list(names)
    for name in names:
        labels = world.until("Host", name, state="Available")["metadata"]["labels"]
        assert labels == {"topology.kubernetes.io/zone": "a", "server-model": "PowerEdge-R650"}

    world.patch("Host", names[0], {"spec": {"serial": "another"}})
    world.until("Host", names[0], reason="WrongServer")
    world.add_class()
    world.until("MetalMachine", world.add_machine(host=names[0]), phase="Pending", reason="NoHostFits")
    assert [world.account(name) for name in names] == [UNTOUCHED] * 2


def test_a_new_address_is_accepted_only_if_it_shows_the_same_server(world):
    name, stranger = world.add_host(), world.new_server()
    own = world.manifest("Host", name)["spec"]["bmc"]
    pinned = world.get("Host", name)["status"]["hardware"]["uuid"]

    world.patch("Host", name, {"spec": {"bmc": world.manifest("Host", stranger)["spec"]["bmc"]}})
    host = world.until_warned("Host", name, "WrongServer", pinned)
    assert (host["status"]["state"], host["status"]["hardware"]["uuid"]) == ("Registering", pinned)

    without_path = own["address"].replace("127.0.0.1", "localhost").partition("/redfish")[0]
    world.patch("Host", name, {"spec": {"bmc": own | {"address": without_path}}})
    world.until("Host", name, state="Available", observedGeneration=3)


def test_a_wrong_password_costs_one_failed_login_until_the_secret_changes(world):
    name = world.new_server()
    login = world.login(name)
    world.apply(secret(f"{name}-bmc", **login | {"password": "wrong"}), world.manifest("Host", name))
    world.until_warned("Host", name, "LoginRefused", f"Secret {name}-bmc")

    # Neither another reconcile nor the loss of every workflow may try the password again.
    world.lose_workflows()
    world.patch("Host", name, {"spec": {"rootDisk": {"minSize": "1Mi"}}})
    world.until("Host", name, reason="LoginRefused", observedGeneration=2)
    assert world.server(name)["failedLogins"] == 1

    world.apply(secret(f"{name}-bmc", username=login["username"] + "\r\n", password=login["password"] + "\n"))
    world.until("Host", name, state="Available")
    assert world.server(name)["failedLogins"] == 1


def test_certificates_are_verified_unless_the_host_says_otherwise(world):
    name = world.new_server()
    host = world.manifest("Host", name)
    del host["spec"]["bmc"]["caSecret"]
    world.apply(host)
    world.until_warned("Host", name, "BMCUntrusted", "caSecret")
    assert world.server(name)["requests"] == 0

    world.patch("Host", name, {"spec": {"bmc": {"insecureSkipVerify": True}}})
    world.until("Host", name, state="Available")


def test_each_fault_of_a_host_is_reported_and_heals(world):
    name = world.new_server()
    world.delete("Secret", f"{name}-bmc")
    world.lab.fault(name, "bmc-down")
    world.apply(world.manifest("Host", name))
    world.until_warned("Host", name, "SecretMissing", f"Secret {name}-bmc does not exist")

    world.apply(secret(f"{name}-bmc", username="root"))
    world.until_warned("Host", name, "SecretInvalid", "the key password")

    world.apply(secret("lab-bmc-ca", **{"ca.crt": "not one"}), world.manifest("Secret", f"{name}-bmc"))
    world.until_warned("Host", name, "SecretInvalid", "no certificate")

    world.apply(world.manifest("Secret", "lab-bmc-ca"))
    waiting = world.until_warned("Host", name, "BMCUnreachable", "spec.bmc.address")["status"]["waiting"]
    assert waiting["since"]

    world.lab.fault(name, "bmc-down", clear=True)
    world.until("Host", name, state="Available")
    assert world.account(name) == UNTOUCHED


def test_a_bmc_that_a_machine_finds_unreachable_shows_on_its_host(world):
    host = world.add_host()
    world.add_class()
    machine = world.add_machine_with_fault(host, "bmc-down")
    world.until_warned("Host", host, "BMCUnreachable")
    world.until_warned("MetalMachine", machine, "BMCUnreachable")
    world.lab.fault(host, "bmc-down", clear=True)
    world.until_running(machine)


def test_deleting_a_host_waits_for_its_machine(world):
    host, machine = world.running_machine()
    world.delete("Host", host, wait=False)
    world.until_warned("Host", host, "HostInUse", machine)
    assert world.account(host) == ("On", 2, 1, 0)

    world.delete("MetalMachine", machine)
    world.until_gone("Host", host)
    assert world.account(host) == ("Off", 3, 1, 1)
    world.until_converged()
