"""Servers with the quirks of real BMCs."""

from tests.support import eventually
from tests.vendors import VENDORS


def test_a_server_of_each_vendor_installs_in_two_boots_and_is_erased_again(world):
    world.add_class()
    hosts = {vendor: world.new_server() for vendor in VENDORS}
    for vendor, host in hosts.items():
        for fault in VENDORS[vendor].split():
            world.lab.fault(host, fault)
        world.apply(world.manifest("Host", host))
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
    assert 1 <= world.server(hosts["HPE"])["logins"] <= 2  # one for each worker

    # A Host says which target is its virtual CD, and one that could never install is refused.
    host = hosts["ASRock"]
    world.delete("Host", host)
    world.lab.fault(host, "no-media-licence")
    manifest = world.manifest("Host", host)
    manifest["spec"]["bmc"]["cdBootTarget"] = "Cd"
    world.apply(manifest)
    assert world.until_warned("Host", host, "BMCUnsupported", "no virtual CD")["status"]["state"] == "Registering"
    world.lab.fault(host, "no-media-licence", clear=True)
    world.lab.fault(host, "supermicro-plain-cd")
    world.lab.fault(host, "asrock-whole-boot-only", clear=True)
    world.until_running(world.add_machine("again", host=host))

    world.lab.stop("worker")
    eventually(lambda: world.server(hosts["HPE"])["sessions"] == 0)
