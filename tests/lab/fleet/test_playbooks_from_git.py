"""The manual's page on playbooks from Git, command by command."""

import json
import os
import subprocess
import sysconfig
from pathlib import Path

import yaml

from temper.lab import tools
from tests import manual
from tests.git_servers import PASSWORD, Origin, http_server
from tests.lab.fleet import Fleet, named
from tests.lab.world import condition, resource
from tests.plays import playbook
from tests.support import eventually


def test_a_commit_is_rolled_out_a_new_one_is_drift_and_an_outage_stops_no_new_member(world, tmp_path):
    fleet, origin, gate = Fleet(world, 2), Origin(tmp_path, "playbooks"), tmp_path / "gate"
    fleet.apply(replicas=1)
    note = {"name": "Note", "raw": f"echo {{{{ word }}}} >> runs; until test -e {gate}; do sleep 0.2; done"}
    files = {"site.yml": playbook(roles=["own"]), "roles/own/tasks/main.yml": [note]}
    first = origin.commit(files | {"group_vars/all.yml": {"word": "one"}})
    (origin.clone / "token.txt").write_text(PASSWORD + "\n")
    name_it, roll_out, roll_out_again = manual.scripts("docs/playbooks-from-git.md")

    def start(script):
        script = script.replace("https://git.example.com/ops", server.url).replace("compute", fleet.name)
        here = "".join(f'{name}() {{ command {name} -n {world.namespace} "$@"; }}\n' for name in ("kubectl", "temper"))
        env = os.environ | world.lab.environment() | {"KUBECACHEDIR": str(world.lab.folder / "data/kubectl")}
        env["PATH"] = f"{sysconfig.get_path('scripts')}:{Path(tools.program('kubectl')).parent}:{env['PATH']}"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(["timeout", "120", "bash", "-ec", here + script], cwd=origin.clone, env=env, **pipes)

    def finish(shell):
        printed = shell.communicate()[0]
        assert shell.returncode == 0, printed
        return printed

    with http_server(tmp_path) as server:
        finish(start(name_it))
        (origin.clone / "token.txt").unlink()
        fleet.until(reason="Ready", running=1)
        shell = start(roll_out)
        assert any('Task "Note".' in line for line in shell.stdout)
        gate.touch()
        finish(shell)
        fleet.until(reason="Ready", upToDate=1)

        second = origin.commit({"group_vars/all.yml": {"word": "two"}}, push=False)
        printed = finish(start(roll_out_again))
        assert first in printed
        assert second in printed
        assert fleet.runs(fleet[0]) == ["one", "two"]
        assert world.kubectl("get", "secrets", "-oname").count("temper-checkout-") == 1

        server.is_down = True
        rollout = fleet.start(force=True)
        world.until("NodeRollout", rollout, reason="InputInvalid", says="503")
        world.until("NodeService", "site", reason="InputInvalid", says="503")
        world.delete("NodeRollout", rollout)
        gate.unlink()
        fleet.change(replicas=2)
        world.until("MetalMachine", fleet[1], reason="InProgress", says='Task "Note".')
        gate.touch()
        assert condition(fleet.until(reason="Ready", upToDate=2), "Deployed")["reason"] == "Unverified"

    assert [fleet.runs(machine) for machine in fleet.machines()] == [["one", "two"], ["two"]]
    assert [world.account(host) for host in fleet.hosts] == [("On", 2, 1, 0)] * 2
    eventually(lambda: 'Task \\"' not in json.dumps(world.all("Record")))
    assert PASSWORD not in json.dumps(world.all("Record"), ensure_ascii=False)


def test_a_full_quota_is_named_and_a_preview_needs_no_checkout(world, tmp_path):
    fleet, origin = Fleet(world, 1), Origin(tmp_path, "playbooks")
    origin.commit({"site.yml": playbook()})
    fleet.apply(replicas=1)
    fleet.until(reason="Ready", running=1)
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "few"}, "spec": {"hard": {"secrets": 0}}}
    (tmp_path / "quota.json").write_text(json.dumps(quota))
    world.kubectl("apply", "-f", tmp_path / "quota.json")
    full = json.dumps({"status": {"hard": {"secrets": 0}, "used": {"secrets": 0}}})
    world.kubectl("patch", "resourcequota", "few", "--subresource=status", "--type=merge", "-p", full)

    with http_server(tmp_path, private=False) as server:
        service = resource("NodeService", "site", git={"url": f"{server.url}/playbooks.git"}, playbook="site.yml")
        reimage = {"nodeSets": [fleet.name], "disruption": "Reimage", "force": True}
        node_set = resource("NodeSet", fleet.name, **world.get("NodeSet", fleet.name)["spec"])
        node_set["spec"]["services"] = named("site")
        manifests = [service, node_set, resource("NodeRollout", "anew", **reimage)]
        (tmp_path / "next.yaml").write_text(yaml.safe_dump_all(manifests))
        preview = world.ask("diff", "-f", tmp_path / "next.yaml")
        assert preview.returncode == 4, preview

        world.apply(service)
        world.until("NodeService", "site", reason="InputInvalid", says="exceeded quota")
        assert world.ask("diff", "-f", tmp_path / "next.yaml").returncode == 4
    world.kubectl("delete", "resourcequota", "few")
