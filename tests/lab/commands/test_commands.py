"""The commands that drive a lab, as other tools use them."""

import json
import subprocess

import pytest

from tests.support import assert_one_line_error, run


@pytest.fixture
def world(bare_world):
    return bare_world


def test_the_rack_can_be_read_and_driven(world):
    name = world.new_server()
    assert world.temper("lab", "power", name, "on").returncode == 0
    assert world.temper("lab", "fault", name, "bmc-slow").returncode == 0
    accounts = {account["name"]: account for account in json.loads(world.temper("lab", "servers", "-o", "json").stdout)}
    expected = {"power": "On", "boots": 1, "installs": 0, "erases": 0, "requests": 0, "failedLogins": 0}
    assert expected.items() <= accounts[name].items()
    assert len(accounts[name]["disks"]) == 2
    assert "bmc-slow" in world.temper("lab", "servers").stdout

    assert world.temper("lab", "fault", name, "bmc-slow", "--clear").returncode == 0
    assert world.temper("lab", "stop", "gateway").returncode == 0
    assert world.temper("lab", "start", "gateway").returncode == 0
    assert world.server(name)["faults"] == []
    world.lab.power(name, "off")


def test_env_points_kubectl_and_temporal_at_the_lab(world):
    script = world.temper("lab", "env").stdout + "kubectl get crds -o name; temporal operator namespace list"
    output = subprocess.check_output(["sh", "-e", "-c", script], text=True)
    assert "hosts.temper.metal" in output
    assert "temporal-system" in output


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("lab up", "temper lab down"),
        ("lab power lab-999 on", "no server lab-999"),
        ("lab fault lab-0 gremlins", "bmc-down"),
        ("host take-over nobody", "no Host nobody"),
        ("host adopt ../secrets", "not a name"),
    ],
)
def test_a_mistake_gets_one_line(world, arguments, says):
    assert_one_line_error(world.temper(*arguments.split()), says)


@pytest.mark.parametrize("program", ["temper-worker", "temper-watcher"])
def test_a_temporal_namespace_that_does_not_exist_gets_one_line(world, program):
    site = {
        "TEMPER_GATEWAY_URL": f"https://{world.lab.folder.address('gateway')}",
        "TEMPER_SIGNING_KEY_FILE": str(world.lab.folder / "pki/signing.key"),
    }
    done = run(program, "--temporal-namespace=typo", "--log-level=error", env=world.lab.environment() | site)
    assert_one_line_error(done, "typo", "--temporal-namespace")


def test_a_proxy_is_not_asked_for_a_cluster_on_loopback(world, origin):
    proxy = {"https_proxy": origin, "HTTPS_PROXY": origin, "no_proxy": "", "NO_PROXY": ""}
    assert_one_line_error(run("temper", "host", "adopt", "nobody", env=world.lab.environment() | proxy), "no Host")
