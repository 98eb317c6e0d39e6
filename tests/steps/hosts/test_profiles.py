"""A profile's rules spare the typing for each Host."""

from tests.lab.hosts.scenes import until_matches
from tests.lab.world import resource

BOND = [{"name": "bond0", "bond": {"mode": "802.3ad", "members": ["left", "right"]}}]


def test_a_rack_list_of_names_and_bmcs_is_enough_for_a_bonded_machine_on_a_two_disk_server(world, tmp_path):
    host = world.new_server()
    row = [host, world.manifest("Host", host)["spec"]["bmc"]["address"], *world.login(host).values(), "lab-bmc-ca"]
    (tmp_path / "rack.csv").write_text("name,bmc_address,bmc_username,bmc_password,bmc_ca_secret\n" + ",".join(row))
    imported = world.ask("import", tmp_path / "rack.csv")
    assert imported.returncode == 0, imported.stderr
    world.kubectl("apply", "-f", "-", stdin=imported.stdout)
    ranges = [{"start": "198.51.100.10", "end": "198.51.100.19"}]
    world.apply(resource("Subnet", "main", network="net", cidr="198.51.100.0/24", ranges=ranges))
    rules = [{"name": "left", "minSpeed": "25G", "switch": "*-a"}, {"name": "right", "switch": "*-b"}]
    world.apply(resource("HostProfile", "lab", nics=rules, expect={"nics": [{"count": 2, "minSpeed": "25G"}]}))
    shape = {"interfaces": BOND, "networks": [{"network": "net", "interface": "bond0"}]}
    world.add_class(rootDisk={"rotational": False, "pick": "Smallest"}, **shape)
    machine = world.add_machine()

    def assert_bonded_on_the_smaller_disk():
        left, right = (nic["mac"] for nic in world.get("Host", host)["status"]["hardware"]["nics"])
        network = world.get("Record", f"machine.{machine}")["spec"]["network"]
        assert network["bonds"]["bond0"]["interfaces"] == ["left", "right"]
        assert [network["ethernets"][name]["match"]["macaddress"] for name in ("left", "right")] == [left, right]
        written = world.disk(host, 1).read_bytes()
        assert all(text.encode() in written for text in (left, right, "802.3ad", '"198.51.100.10/24"'))

    world.until_running(machine)
    assert world.account(host) == ("On", 2, 1, 0)
    assert_bonded_on_the_smaller_disk()
    until_matches(world, host, "True", "matches the profile lab")

    # The rule now points to the data disk, and a reinstall keeps to the root disk all the same.
    world.scribble(host, 0)
    data = world.disk_digest(host, 0)
    world.add_class(rootDisk={"pick": "Largest"}, **shape)
    world.command("reprovision", machine)
    world.until_done(machine, "Reprovision")
    assert_bonded_on_the_smaller_disk()
    assert (world.disk_digest(host, 0), world.account(host)[:3]) == (data, ("On", 4, 2))
