"""What an installed system is told, and who may make the token with which it joins."""

import json

import yaml

from tests.lab.machines.test_first_boot import WITH_TOKEN, in_kube_system, meta_data_on, request_as
from tests.lab.network.test_addresses import NETWORKS, subnet
from tests.lab.world import resource, secret
from tests.support import ROOT, eventually


def token_of_worker(world):
    return yaml.safe_load((world.lab.folder / "pki/worker.kubeconfig").read_text())["users"][0]["user"]["token"]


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


def test_the_api_server_refuses_a_bad_meta_data_key(world):
    spec = world.manifest("MachineClass", "lab")["spec"]
    for entry, says in (
        ({"key": "bootstrap_token", "value": "x"}, "is set by Temper"),
        ({"key": "local_hostname", "value": "x"}, "is set by Temper"),
        ({"key": "instance-id", "value": "x"}, "such as rack_id"),
        ({"key": "seedfrom", "value": "x"}, "a meaning to cloud-init"),
        ({"key": "a"}, "exactly one of"),
        ({"key": "a", "value": "", "mac": {}}, "exactly one of"),
    ):
        response = world.try_apply(resource("MachineClass", "lab", **spec, metaData=[entry]), dryRun="All")
        assert response.status_code == 422, entry
        assert all(words in response.json()["message"] for words in ("spec.metaData[0]", says)), entry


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
