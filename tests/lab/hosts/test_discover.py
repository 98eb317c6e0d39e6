"""`temper host discover`, from the command line to an Available Host."""

from urllib.parse import urlsplit

from tests.support import assert_one_line_error


def test_what_it_prints_can_be_applied_and_is_then_not_printed_again(world):
    server = world.new_server()
    bmc = urlsplit(world.manifest("Host", server)["spec"]["bmc"]["address"])
    command = ("host", "discover", f"{bmc.hostname}/32", "--protocol=redfish", f"--redfish-ports={bmc.port}", "--yes")
    assert_one_line_error(world.ask(*command, "--credentials-secret=absent"), "Secret absent does not exist")

    done = world.ask(*command, f"--credentials-secret={server}-bmc")
    assert done.returncode == 0, done.stderr
    assert (world.all("Host"), world.server(server)["logins"]) == ([], 1)
    world.kubectl("apply", "-f", "-", stdin=done.stdout)
    (host,) = world.all("Host")
    world.until("Host", host["metadata"]["name"], state="Available")
    assert world.account(server) == ("Off", 0, 0, 0)

    for flags in ([], ["--revisit"]):
        again = world.ask(*command, f"--credentials-secret={server}-bmc", *flags)
        assert (again.returncode, again.stdout, f"Host {host['metadata']['name']}" in again.stderr) == (0, "", True)
