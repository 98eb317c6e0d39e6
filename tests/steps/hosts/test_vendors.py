"""Servers with the quirks of real BMCs."""

from tests.lab.hosts.scenes import add_host
from tests.vendors import VENDORS


def test_a_server_of_each_vendor_installs_in_two_boots_and_is_erased_again(world):
    world.add_class()
    hosts = {vendor: add_host(world, *faults.split()) for vendor, faults in VENDORS.items()}
    machines = [world.add_machine(vendor.lower(), host=host) for vendor, host in hosts.items()]
    for machine in machines:
        world.until_running(machine)
    assert {vendor: world.account(host) for vendor, host in hosts.items()} == dict.fromkeys(hosts, ("On", 2, 1, 0))
    assert world.get("Host", hosts["iDRAC9"])["status"]["hardware"]["sku"].startswith("LAB")

    for machine in machines:
        world.delete("MetalMachine", machine, wait=False)
    for machine in machines:
        world.until_gone("MetalMachine", machine)
    assert {vendor: world.account(host) for vendor, host in hosts.items()} == dict.fromkeys(hosts, ("Off", 3, 1, 1))
    servers = [world.server(host) for host in hosts.values()]
    assert [(server["media"], server["failedLogins"]) for server in servers] == [(False, 0)] * len(hosts)
    assert world.server(hosts["HPE"])["logins"] == 1


def test_a_host_says_which_target_is_its_virtual_cd_and_one_that_could_never_install_is_refused(world):
    host = world.new_server()
    for fault in ("needs-etag", "no-media-licence"):
        world.lab.fault(host, fault)
    manifest = world.manifest("Host", host)
    manifest["spec"]["bmc"]["cdBootTarget"] = "Cd"
    world.apply(manifest)
    assert world.until_warned("Host", host, "BMCUnsupported", "no virtual CD")["status"]["state"] == "Registering"

    world.lab.fault(host, "no-media-licence", clear=True)
    world.lab.fault(host, "supermicro-plain-cd")
    world.add_class()
    world.until_running(world.add_machine())
    assert world.account(host) == ("On", 2, 1, 0)
