"""Renders the chart, and plays the kubelet's part for what it renders."""

import json
import re

import yaml

from temper.manifests import provider
from tests.support import ROOT
from tools.chart import helm

CHART = ROOT / "deploy/chart"
LEAST = f"--values={CHART / 'example-values.yaml'}"


NETWORK_BOOT = {"networkBoot": {"address": "192.0.2.2"}, "gateway": {"nodeSelector": {"kubernetes.io/hostname": "a"}}}
"""The least that a site needs for it."""
NETWORK_BOOT_PATCH = ROOT / "deploy/cluster-api/network-boot.yaml"


def run_helm(command, values, *flags, chart=CHART):
    """`values` are laid over the example's."""
    return helm(command, "temper", chart, LEAST, "--values=-", *flags, stdin=json.dumps(values))


def objects_in(text):
    return [obj for obj in yaml.load_all(text, yaml.CSafeLoader) if obj]


def render(values, namespace="temper-system"):
    return objects_in(run_helm("template", values, f"--namespace={namespace}"))


def workloads(objects):
    return {obj["metadata"]["name"]: obj for obj in objects if obj["kind"] in ("Deployment", "StatefulSet")}


def components(**variables):
    """The workloads that clusterctl would install."""
    variables |= {"TEMPORAL_ADDRESS": "temporal.example.com:7233", "TEMPER_GATEWAY_URL": "https://example.com"}
    text = (ROOT / "deploy" / provider.COMPONENTS).read_text()
    text = "\n---\n".join(document for document in text.split("\n---\n") if "\nkind: Deployment" in document)
    filled = re.sub(r"\$\{(\w+)(?::=([^}]+))?\}", lambda found: str(variables.get(found[1], found[2])), text)
    return workloads(yaml.safe_load_all(filled))


def container_of(workload):
    (container,) = workload["spec"]["template"]["spec"]["containers"]
    return container


def arguments_of(workload, secrets, root):
    """The container's arguments, with its volumes made under `root`. `secrets` has a file for each Secret's keys."""
    container = container_of(workload)
    volumes = {volume["name"]: volume for volume in workload["spec"]["template"]["spec"]["volumes"]}
    volumes |= {claim["metadata"]["name"]: {} for claim in workload["spec"].get("volumeClaimTemplates", [])}
    for mount in container["volumeMounts"]:
        (folder := root / mount["mountPath"].lstrip("/")).mkdir(parents=True)
        if secret := volumes[mount["name"]].get("secret"):
            for item in secret["items"]:
                (folder / item["path"]).symlink_to(secrets[secret["secretName"]][item["key"]])
    return [argument.replace("=/", f"={root}/").replace(",/", f",{root}/") for argument in container["args"]]


def site_secrets(pki):
    """The Secrets that the example's values name."""
    tls = {"ca.crt": pki / "ca.crt", "tls.crt": pki / "server.crt", "tls.key": pki / "server.key"}
    return {"temper-gateway-tls": tls, "temper-temporal": tls, "temper-signing": {"signing.key": pki / "signing.key"}}
