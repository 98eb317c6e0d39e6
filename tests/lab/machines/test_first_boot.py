"""The token with which an installed system joins."""

import base64
import json

import yaml

from temper.agent.seed_files import files_in
from temper.agent.stamp import FIRST_BOOT_BYTES, first_boot_offset
from tests.lab.workers.test_secrets import histories
from tests.support import eventually

WITH_TOKEN = {"cluster": {"local": True}, "bootstrapToken": True}


def seed_file(world, server, name):
    with world.disk(server).open("rb") as disk:
        disk.seek(first_boot_offset(disk.seek(0, 2)))
        return files_in(disk.read(FIRST_BOOT_BYTES))[name]


def meta_data_on(world, server):
    return yaml.safe_load(seed_file(world, server, "meta-data"))


def request_as(world, token, method, path, **options):
    url = f"https://{world.lab.folder.address('kubernetes')}/{path}"
    return world.api.request(method, url, headers={"Authorization": f"Bearer {token}"}, **options)


def groups_of(world, token):
    """None if the API server does not take the token."""
    answer = request_as(world, token, "POST", "apis/authentication.k8s.io/v1/selfsubjectreviews", json={})
    assert answer.status_code in (201, 401), answer.text
    return answer.json()["status"]["userInfo"]["groups"] if answer.ok else None


def in_kube_system(world, *arguments, stdin=None):
    return world.kubectl(*arguments, "-n", "kube-system", stdin=stdin)


def secret_of(token):
    return f"secret/bootstrap-token-{token.partition('.')[0]}"


def test_a_join_token_is_good_until_its_node_joins_or_its_machine_goes(world):
    hosts = world.add_hosts(2)
    world.add_class(kubernetes=WITH_TOKEN)
    for host in hosts:
        world.lab.fault(host, "node-not-ready")
    joins, goes = machines = [world.add_machine(host, host=host) for host in hosts]
    for machine in machines:
        world.until("MetalMachine", machine, reason="AwaitingNode")
    first, second = tokens = [meta_data_on(world, host)["bootstrap_token"] for host in hosts]
    assert first != second
    for token in tokens:
        assert "system:bootstrappers:kubeadm:default-node-token" in eventually(lambda t=token: groups_of(world, t))

    # What a long outage leaves: one token has expired, and the cluster has cleared the other away.
    world.lab.stop("worker", kill=True)
    expired = {"stringData": {"expiration": "2020-01-01T00:00:00Z"}}
    in_kube_system(world, "patch", secret_of(first), "-p", json.dumps(expired))
    in_kube_system(world, "delete", secret_of(second))
    eventually(lambda: not any(groups_of(world, token) for token in tokens))
    world.lab.start("worker")
    eventually(lambda: all(groups_of(world, token) for token in tokens))
    assert "expiration" in json.loads(in_kube_system(world, "get", secret_of(second), "-o", "json"))["data"]
    seen = {"resources": json.dumps([world.all(kind) for kind in ("Host", "MachineClass", "MetalMachine", "Record")])}

    world.lab.fault(hosts[0], "node-not-ready", clear=True)
    world.until_running(joins)
    eventually(lambda: not groups_of(world, first))
    assert groups_of(world, second)
    world.delete("MetalMachine", goes)
    eventually(lambda: not groups_of(world, second))
    assert in_kube_system(world, "get", "--ignore-not-found", *map(secret_of, tokens)) == ""

    world.until_converged()
    seen |= {log.name: log.read_text(errors="replace") for log in (world.lab.folder / "logs").iterdir()}
    seen |= {"events": json.dumps(world.all("Event")), "histories": histories(world)}
    secrets = [token.partition(".")[2] for token in tokens]
    secrets += [base64.b64encode(value.encode()).decode().rstrip("=") for value in secrets]
    assert [place for place, text in seen.items() if any(value in text for value in secrets)] == []
