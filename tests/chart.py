"""Renders the chart, and plays the kubelet's part for what it renders."""

import json

import yaml

from tests.support import ROOT
from tools.chart import helm

CHART = ROOT / "deploy/chart"
LEAST = f"--values={CHART / 'example-values.yaml'}"


def run_helm(command, values, *flags, chart=CHART):
    """`values` are laid over the example's."""
    return helm(command, "temper", chart, LEAST, "--values=-", *flags, stdin=json.dumps(values))


def objects_in(text):
    return [obj for obj in yaml.load_all(text, yaml.CSafeLoader) if obj]


def render(values, namespace="temper-system"):
    return objects_in(run_helm("template", values, f"--namespace={namespace}"))


def workloads(objects):
    return {obj["metadata"]["name"]: obj for obj in objects if obj["kind"] in ("Deployment", "StatefulSet")}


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
