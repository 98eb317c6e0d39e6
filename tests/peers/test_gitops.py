"""Temper's status, as Argo CD's own code reads it with our health check, and as kstatus does inside Helm."""

import json
import subprocess

import pytest
import yaml
from rich.console import Console

from temper.api.base import digest
from temper.api.problems import UserError
from temper.lab import tools
from tests.lab.world import World, resource
from tests.support import ROOT
from tools.chart import helm

ARGO_CD = ("argocd-cli==3.4.3",)
GOOD = resource("Subnet", "good", network="a", cidr="198.51.100.0/24")
BAD = resource("Subnet", "bad", network="b", cidr="203.0.113.0/24", gateway="192.0.2.1")
WAITING = resource("MetalMachine", "waiting", machineClass="absent")


@pytest.fixture(scope="module")
def lab(own_lab):
    with own_lab(1) as lab:
        yield lab


def test_argo_cd_tells_each_state(lab, tmp_path):
    folder = tools.cache_folder() / f"argocd-{digest(ARGO_CD)[:8]}"
    tools.fetch_into(folder, ARGO_CD, "Argo CD's CLI", Console(stderr=True))

    def health(obj):
        (file := tmp_path / "object.json").write_text(json.dumps(obj))
        command = [folder / "bin/argocd", "admin", "settings", "resource-overrides", "health", file]
        command.append(f"--argocd-cm-path={ROOT / 'deploy/argocd-health.yaml'}")
        printed = subprocess.check_output(command, env={"HOME": str(tmp_path)}, text=True)
        return printed.partition("STATUS: ")[2].split()[0]

    world = World(lab, "argo", ["lab-0"])
    assert health(world.try_apply(GOOD).json()) == "Progressing"
    world.apply(BAD, WAITING)
    host = world.add_host()
    assert health(world.until("Subnet", "good", reason="Valid")) == "Healthy"
    assert health(world.until("Subnet", "bad", reason="SubnetInvalid")) == "Degraded"
    assert health(world.until("MetalMachine", "waiting", reason="ClassMissing")) == "Progressing"
    assert health(world.get("Record", f"host.{host}")) == "Healthy"
    assert health(world.try_apply(BAD | {"spec": BAD["spec"] | {"gateway": "203.0.113.1"}}).json()) == "Progressing"
    world.patch("Host", host, {"spec": {"maintenance": True}})
    assert health(world.until("Host", host, reason="Maintenance", observedGeneration=2)) == "Suspended"
    assert world.ask("pause", "subnet/good").returncode == 0
    assert health(world.until("Subnet", "good", reason="Paused")) == "Suspended"


def test_kstatus_tells_each_state(lab, tmp_path):
    def verdict(obj, namespace):
        (tmp_path / "templates").mkdir(exist_ok=True)
        (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: site, version: 1.0.0}")
        (tmp_path / "templates/object.yaml").write_text(yaml.safe_dump(obj))
        flags = (f"--kubeconfig={lab.folder / 'kubeconfig'}", f"--namespace={namespace}", "--create-namespace")
        try:
            helm("install", "site", tmp_path, "--wait=watcher", "--timeout=15s", *flags)
        except UserError as error:
            return str(error).partition("status: ")[2].partition(",")[0].split()[0]
        return "Current"

    assert [verdict(obj, obj["metadata"]["name"]) for obj in (GOOD, BAD, WAITING)] == [
        "Current",
        "Failed",
        "InProgress",
    ]
    lab.stop("watcher")
    assert verdict(GOOD, "unseen") == "InProgress"
