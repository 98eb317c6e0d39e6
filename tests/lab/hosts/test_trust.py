"""`temper host trust`, on BMCs that no known CA vouches for."""

import subprocess

from tests.support import assert_one_line_error


def test_one_command_pins_the_certificates_of_a_rack(world):
    hosts = [world.manifest("Host", world.new_server()) for _ in range(3)]
    names = [host["metadata"]["name"] for host in hosts]
    for host in hosts:
        host["metadata"]["labels"]["rack"] = "a"
        del host["spec"]["bmc"]["caSecret"]
    hosts[2]["spec"]["bmc"]["insecureSkipVerify"] = True
    world.apply(*hosts)
    for name in names[:2]:
        world.until("Host", name, reason="BMCUntrusted", says="temper host trust")
        assert world.server(name)["requests"] == 0

    unconfirmed = world.ask("host", "trust", "-l", "rack=a")
    assert_one_line_error(unconfirmed, "BMC password", "--yes")
    openssl = ["openssl", "x509", "-noout", "-fingerprint", "-sha256", "-in", world.lab.folder / "pki/server.crt"]
    assert unconfirmed.stdout.count(subprocess.check_output(openssl, text=True).partition("=")[2]) == 2
    assert f"Host {names[2]} is passed over. It has insecureSkipVerify" in unconfirmed.stdout
    assert "caSecret" not in world.get("Host", names[0])["spec"]["bmc"]

    done = world.ask("host", "trust", "-l", "rack=a", "--yes")
    assert (done.returncode, done.stdout.count("is pinned")) == (0, 2), done.stderr
    for name in names:
        world.until("Host", name, state="Available")
    checked = world.ask("host", "check", names[0])
    assert (checked.returncode, world.account(names[0])) == (0, ("Off", 0, 0, 0)), checked.stdout + checked.stderr
    assert "Its BMC is trusted" in world.ask("host", "trust", names[0]).stdout
