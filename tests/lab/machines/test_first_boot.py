"""What an installed system is told, and the token with which it joins."""

import base64
import json

import pytest
import yaml

from temper.agent.seed_files import files_in
from temper.agent.stamp import FIRST_BOOT_BYTES, first_boot_offset
from tests.lab.network.test_addresses import NETWORKS, subnet
from tests.lab.workers.test_api_server import dry_run
from tests.lab.workers.test_secrets import histories
from tests.lab.world import secret
from tests.support import ROOT, eventually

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


def token_of_worker(world):
    return yaml.safe_load((world.lab.folder / "pki/worker.kubeconfig").read_text())["users"][0]["user"]["token"]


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


def test_the_worker_may_write_no_secret_but_its_own_tokens(world):
    def as_worker(method, path, **options):
        path = f"api/v1/namespaces/{path}"
        return request_as(world, token_of_worker(world), method, path, params={"dryRun": "All"}, **options)

    theirs = secret("bootstrap-token-theirs") | {"type": "bootstrap.kubernetes.io/token"}
    ours = theirs | {"metadata": {"name": "bootstrap-token-ours00", "annotations": {"temper.metal/install": "x"}}}
    in_kube_system(world, "create", "-f-", stdin=json.dumps(theirs))
    assert as_worker("POST", "kube-system/secrets", json=ours).ok
    assert as_worker("POST", f"{world.namespace}/secrets", json=ours).status_code == 403
    refusal = "only its own bootstrap tokens"
    eventually(lambda: refusal in as_worker("POST", "kube-system/secrets", json=ours | {"type": "Opaque"}).text)
    assert refusal in as_worker("DELETE", "kube-system/secrets/bootstrap-token-theirs").text


def test_a_machine_waits_for_its_meta_data_and_then_for_the_right_to_make_its_token(world):
    admin = (world.lab.folder / "kubeconfig").read_text()
    world.apply(subnet(), secret("workload", value=(world.lab.folder / "pki/gateway.kubeconfig").read_text()))
    host = world.add_host()
    added = [
        {"key": "asset", "annotation": "example.com/asset"},
        {"key": "peer", "number": {"offset": 10}, "prefix": "node-"},
        {"key": "node_ip", "address": {"network": "net"}},
        {"key": "boot_mac", "mac": {}},
    ]
    kubernetes = WITH_TOKEN | {"cluster": {"kubeconfigSecret": {"name": "workload"}}}
    world.add_class(metaData=added, networks=NETWORKS, kubernetes=kubernetes)
    machine = world.add_machine("compute-3")
    world.until_warned("MetalMachine", machine, "MetaDataMissing", f"annotation example.com/asset on Host {host}")
    assert world.account(host) == ("Off", 0, 0, 0)

    world.patch("Host", host, {"metadata": {"annotations": {"example.com/asset": "0042"}}})
    world.until_warned("MetalMachine", machine, "ClusterUnreachable", "delete Secrets in kube-system")
    assert world.account(host) == ("On", 1, 1, 0)
    world.apply(secret("workload", value=admin))
    world.until_running(machine)
    found, mac = meta_data_on(world, host), world.manifest("Host", host)["spec"]["bootMAC"]
    assert [found[entry["key"]] for entry in added] == ["0042", "node-13", "198.51.100.10", mac]


@pytest.mark.parametrize(
    ("entries", "says"),
    [
        ([{"key": "bootstrap_token", "value": "x"}], "is set by Temper"),
        ([{"key": "local_hostname", "value": "x"}], "is set by Temper"),
        ([{"key": "instance-id", "value": "x"}], "such as rack_id"),
        ([{"key": "seedfrom", "value": "x"}], "a meaning to cloud-init"),
        ([{"key": "a"}], "exactly one of"),
        ([{"key": "a", "value": "", "mac": {}}], "exactly one of"),
    ],
)
def test_the_api_server_refuses_a_bad_meta_data_key(world, entries, says):
    response = dry_run(world, "MachineClass", "metaData", entries)
    assert response.status_code == 422
    assert all(words in response.json()["message"] for words in ("spec.metaData[0]", says))


def test_the_kubeadm_example_is_taken_and_butane_in_its_place_is_not(world):
    example = {obj["kind"]: obj for obj in yaml.safe_load_all((ROOT / "deploy/examples/kubeadm.yaml").read_text())}
    for obj in example.values():
        response = world.try_apply(obj, dryRun="All", fieldValidation="Strict")
        assert response.ok, response.text

    name = example["Secret"]["metadata"]["name"]
    world.apply(example["Secret"])
    world.add_class(userDataSecret={"name": name})
    world.until("MachineClass", "lab", specValid=True)
    world.apply(secret(name, value="variant: fcos\nversion: 1.5.0\n"))
    world.until_warned("MachineClass", "lab", "SecretInvalid", "is Butane")
