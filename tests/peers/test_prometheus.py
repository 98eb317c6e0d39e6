"""A real Prometheus scrapes the lab's watcher, and evaluates the shipped rules with their 15 minutes cut to nothing."""

import json
import subprocess

import pytest
import requests
import yaml
from rich.console import Console

from temper.api.base import ZONE, digest
from temper.lab import tools
from temper.lab.folder import LOOPBACK, free_ports
from tests.lab.fleet import Fleet, named, noting, service
from tests.lab.world import World
from tests.monitoring.shipped import RULES
from tests.support import eventually

PROMETHEUS = ("prometheus==2.34.0",)


@pytest.fixture
def lab(own_lab):
    with own_lab(2) as lab:
        yield lab


@pytest.fixture
def alerts(lab, tmp_path):
    """The labels of the alerts about the fleet that are pending or firing."""
    folder = tools.cache_folder() / f"prometheus-{digest(PROMETHEUS)[:8]}"
    tools.fetch_into(folder, PROMETHEUS, "Prometheus", Console(stderr=True))
    (fleet_rules, _) = yaml.safe_load(RULES.read_text().replace("> 15 * 60", ">= 0"))["groups"]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [fleet_rules]}))
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [{"job_name": "w", "static_configs": [{"targets": [lab.folder.address("watcher-status")]}]}],
    }
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"{LOOPBACK}:{free_ports(1)[0]}"

    def found():
        with requests.Session() as http:
            http.trust_env = False
            try:
                answer = http.get(f"http://{address}/api/v1/alerts")
            except requests.ConnectionError:
                return None
        return [alert["labels"] for alert in answer.json()["data"]["alerts"]] if answer.ok else None

    with subprocess.Popen([folder / "bin/prometheus", f"--web.listen-address={address}"], cwd=tmp_path) as server:
        try:
            yield found
        finally:
            server.terminate()


def test_an_alert_fires_just_while_status_lists_something_that_needs_a_person(lab, alerts):
    world = World(lab, "alerts", [server["name"] for server in lab.servers()])
    fleet = Fleet(world, 2)
    usual = {"alertname": "TemperNeedsAPerson", "severity": "warning", "namespace": "alerts", "set": fleet.name}

    def until_alerted(*wanted):
        def agreed():
            listed = json.loads(world.ask("status", "-o", "json").stdout).get("needsAPerson", [])
            assert [entry["object"] for entry in listed] == [labels["object"] for labels in wanted]
            assert alerts() == [usual | labels for labels in wanted]
            return True

        eventually(agreed)

    world.apply(service("base", "false"))
    fleet.apply(replicas=2, services=named("base"))
    until_alerted({"object": f"nodeset/{fleet.name}", "reason": "NotDeployed"})
    world.until_converged()
    fleet.until_over(broken := fleet.start(), "Failed")
    until_alerted({"object": f"noderollout/{broken}", "reason": "RolloutFailed"})
    world.apply(noting("base"))
    fleet.cli("rollout", "retry", broken, "--watch")
    until_alerted()

    serviced, faulty = fleet.host_of(fleet[0]), fleet.host_of(fleet[1])
    world.patch("Host", serviced, {"spec": {"maintenance": True}})
    world.until("MetalMachine", fleet[0], reason="Maintenance")
    world.delete("Secret", f"{faulty}-bmc")
    zone = world.get("Host", faulty)["metadata"]["labels"][ZONE]
    until_alerted({"object": f"host/{faulty}", "reason": "SecretMissing", "zone": zone})
    assert f"host/{serviced}" in world.ask("status").stdout.partition("PLANNED")[2]
    world.apply(world.manifest("Secret", f"{faulty}-bmc"))
    until_alerted()
    assert [world.account(host) for host in (serviced, faulty)] == [("Off", 2, 1, 0), ("On", 2, 1, 0)]
