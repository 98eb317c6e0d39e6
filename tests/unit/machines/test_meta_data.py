"""The meta data, as cloud-init reads it from the seed and hands it to templates."""

import re

import jinja2
import pytest
import yaml

from temper.api.base import now
from temper.api.machine_class import MachineClassSpec
from temper.api.meta_data import SET_BY_TEMPER
from temper.api.problems import Blocked
from temper.clients.tokens import Signer, join_token_id
from temper.drivers.firstboot.cloud_init import seed_files
from temper.state.install import Install
from tests.support import ROOT
from tests.unit.builders import MACHINE, class_spec, host
from workers.gateway.seed import meta_data

SIGNER = Signer(b"k" * 32)
INSTALL = Install(id="install", state="Writing", since=now())
LEASED = {"2001:db8::7": "nodes", "203.0.113.7": "storage", "198.51.100.7": "nodes"}
HOST = host(
    annotations={"asset": "A-17", "empty": ""},
    bootMAC="00:00:5E:00:53:0A",
    nics={"left": {"mac": "00:00:5E:00:53:0B"}},
)
WITH_TOKEN = {"cluster": {"local": True}, "bootstrapToken": True}


def read_back(spec, name="compute-03", on=HOST):
    machine = MACHINE.model_copy(update={"name": name, "class_snapshot": spec, "leased": LEASED})
    saved = seed_files(meta_data(SIGNER, machine, on, INSTALL, []), None, b"", {})["meta-data"]
    return yaml.safe_load(saved.decode("ascii"))  # old parsers refuse much of the rest


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ({"value": ""}, ""),
        ({"number": {}}, "3"),
        ({"number": {"offset": 100, "step": 2}, "prefix": "n", "suffix": ".example.com"}, "n106.example.com"),
        ({"label": "topology.kubernetes.io/zone"}, "a"),
        ({"annotation": "asset"}, "A-17"),
        ({"annotation": "empty"}, ""),
        ({"mac": {}}, "00:00:5e:00:53:0a"),
        ({"mac": {"nic": "left"}}, "00:00:5e:00:53:0b"),
        ({"address": {"network": "nodes"}}, "198.51.100.7"),
        ({"address": {"network": "nodes", "family": "IPv6"}}, "2001:db8::7"),
    ],
)
def test_each_source_gives_its_value(source, value):
    assert read_back(class_spec(metaData=[{"key": "k", **source}]))["k"] == value


@pytest.mark.parametrize(
    "text", ["007", "no", "null", "1e3", "12:30", '"}\nname: x', "{{ 6*7 }}", "\\U0001f525", "é\x7f\x85\u2028\t\0 🔥"]
)
def test_a_value_stays_text(text):
    assert (
        read_back(class_spec(metaData=[{"key": "on", "annotation": "a"}]), on=host(annotations={"a": text}))["on"]
        == text
    )


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ({"label": "rack"}, "needs the label rack on Host h"),
        ({"annotation": "rack", "prefix": "r"}, "needs the annotation rack on Host h"),
        ({"mac": {"nic": "right"}}, "needs spec.nics.right on Host h"),
        ({"mac": {}}, "needs spec.bootMAC on Host h"),
        ({"address": {"network": "storage", "family": "IPv6"}}, "needs an IPv6 address from the network storage"),
        ({"number": {}}, "needs a machine whose name ends in a number"),
        ({"annotation": "long"}, "would have more than 4096 characters"),
        ({"value": "ci-b64:eA=="}, "would begin with ci-b64:"),
    ],
)
def test_every_value_that_cannot_be_given_is_named(source, says):
    spec = class_spec(metaData=[{"key": key, **source} for key in "ab"])
    with pytest.raises(Blocked, match=f"key a {says}.* key b {says}"):
        read_back(spec, "web-1a", host(annotations={"long": "x" * 5000}))


def test_the_keys_that_a_class_may_not_use_are_all_that_temper_sets():
    assert sorted(key.replace("-", "_") for key in read_back(class_spec(kubernetes=WITH_TOKEN))) == SET_BY_TEMPER
    assert "bootstrap_token" not in read_back(class_spec(kubernetes={"cluster": {"local": True}}))


def test_a_join_token_is_one_install_s_and_its_secret_half_takes_the_key():
    tokens = [SIGNER.join_token("a", str(install)) for install in range(200)]
    assert all(re.fullmatch(r"[a-z0-9]{6}\.[a-z0-9]{16}", token) for token in tokens)
    assert len({half for token in tokens for half in token.split(".")}) == 400
    elsewhere = Signer(b"x" * 32).join_token("a", "0")
    assert elsewhere != tokens[0] != SIGNER.join_token("b", "0")
    assert elsewhere[:6] == tokens[0][:6] == join_token_id("0")


def test_the_kubeadm_example_renders_to_a_join_configuration():
    example = {
        document["kind"]: document
        for document in yaml.safe_load_all((ROOT / "deploy/examples/kubeadm.yaml").read_text())
    }
    header, template = example["Secret"]["stringData"]["value"].split("\n", 1)
    meta = read_back(MachineClassSpec.model_validate(example["MachineClass"]["spec"]), name="007")
    rendered = jinja2.Template(template, undefined=jinja2.StrictUndefined, trim_blocks=True).render(
        ds={"meta_data": meta}
    )
    assert (header, rendered.partition("\n")[0]) == ("## template: jinja", "#cloud-config")

    config = yaml.safe_load(rendered)
    (file,) = config["write_files"]
    assert config["runcmd"] == [["kubeadm", "join", "--config", file["path"]]]
    join = yaml.safe_load(file["content"])
    assert join["discovery"]["bootstrapToken"]["token"] == SIGNER.join_token(HOST.namespace, "install")
    assert join["nodeRegistration"]["name"] == "007"
    assert {argument["name"]: argument["value"] for argument in join["nodeRegistration"]["kubeletExtraArgs"]} == {
        "provider-id": MACHINE.provider_id,
        "node-ip": "198.51.100.7",
        "node-labels": "topology.kubernetes.io/zone=a",
    }
