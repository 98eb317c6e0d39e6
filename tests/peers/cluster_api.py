"""Cluster API's own programs in a management cluster, and a stand-in for what kubeadm does on a server."""

import base64
import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import yaml

from temper.api.cluster_api import CORE
from temper.api.infrastructure import API_VERSION
from temper.lab.folder import LOOPBACK, free_ports
from temper.lab.parts import kubectl
from temper.lab.processes import Process
from temper.manifests import provider
from tests.lab.machines.test_first_boot import seed_file
from tests.lab.world import World
from tests.support import ROOT, Background, eventually

PROVIDERS = {  # by the label that clusterctl gives each: its type, its components and its program
    "cluster-api": ("CoreProvider", "core-components.yaml", "manager"),
    "bootstrap-kubeadm": ("BootstrapProvider", "bootstrap-components.yaml", "kubeadm-bootstrap-manager"),
    "control-plane-kubeadm": ("ControlPlaneProvider", "control-plane-components.yaml", "kubeadm-control-plane-manager"),
}
KINDS = {
    **{kind: (f"{CORE}/v1beta2", f"{kind.lower()}s") for kind in ("Cluster", "Machine", "MachineDeployment")},
    "MachineHealthCheck": (f"{CORE}/v1beta2", "machinehealthchecks"),
    "KubeadmConfig": (f"bootstrap.{CORE}/v1beta2", "kubeadmconfigs"),
    "KubeadmControlPlane": (f"controlplane.{CORE}/v1beta2", "kubeadmcontrolplanes"),
    **{each.model.KIND.name: (API_VERSION, each.model.KIND.plural) for each in provider.DEFINITIONS},
}
ROLE = "node-role.kubernetes.io/control-plane"
STATIC_PODS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")


class Clusterctl:
    """With a local repository for each provider, so it asks no other computer."""

    def __init__(self, programs, home, variables):
        self.programs, self._home = programs, home
        series = yaml.safe_load((programs / "metadata.yaml").read_text())["releaseSeries"][0]
        self.version = f"v{series['major']}.{series['minor']}.0"
        providers = [
            {"name": "temper", "type": "InfrastructureProvider", "url": str(ROOT / "deploy" / provider.COMPONENTS)}
        ]
        for label, (type_, components, _) in PROVIDERS.items():
            (release := home / label / self.version).mkdir(parents=True)
            for file in (components, "metadata.yaml"):
                shutil.copy(programs / file, release)
            name = "kubeadm" if "kubeadm" in label else label
            providers.append({"name": name, "type": type_, "url": str(release / components)})
        (home / "clusterctl.yaml").write_text(yaml.safe_dump({"providers": providers} | variables))

    def __call__(self, lab, *arguments):
        flags = (f"--config={self._home / 'clusterctl.yaml'}", f"--kubeconfig={lab.folder / 'kubeconfig'}")
        environment = {"HOME": str(self._home), "CLUSTERCTL_DISABLE_VERSIONCHECK": "true", "GOPROXY": "off"}
        command = [self.programs / "clusterctl", *arguments, *flags]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stdout


def _bare_crd(kind, group):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": versions}
    metadata = {"name": f"{names['plural']}.{group}"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": spec,
    }


@contextlib.contextmanager
def management_cluster(lab, clusterctl, namespace):
    """`clusterctl init`, and then each controller as a local process, with its own flags and ServiceAccount."""
    for kind in ("Issuer", "Certificate"):  # so that clusterctl takes cert-manager for installed
        kubectl(lab.folder, "apply", "-f=-", stdin=json.dumps(_bare_crd(kind, "cert-manager.io")))
    kubectl(lab.folder, "wait", "--for=condition=Established", "crd", "--all")
    version = clusterctl.version
    kubeadm = (f"--bootstrap=kubeadm:{version}", f"--control-plane=kubeadm:{version}")
    clusterctl(lab, "init", f"--core=cluster-api:{version}", *kubeadm, "--infrastructure=temper:v0.1.0")
    with contextlib.ExitStack() as stack:
        controllers = [_controller(lab, label, clusterctl.programs / found[2]) for label, found in PROVIDERS.items()]
        for controller in controllers:
            stack.callback(controller.stop, kill=True)
            controller.start()
        for controller in controllers:
            controller.wait_until(lambda controller=controller: controller.has_logged("Starting workers"))
        world = World(lab, namespace, [])
        world.other_apis = KINDS
        yield world
    for controller in controllers:
        assert not controller.has_logged("is forbidden"), controller.name


def _controller(lab, label, program):
    def installed(kinds):
        return json.loads(kubectl(lab.folder, "get", kinds, "-A", f"-l={CORE}/provider={label}", "-ojson"))["items"]

    (port,), pki = free_ports(1), lab.folder / "pki"
    hooked = installed("crds,mutatingwebhookconfigurations,validatingwebhookconfigurations")
    for obj in hooked:
        for hook in obj.get("webhooks") or filter(None, [obj["spec"]["conversion"].get("webhook")]):
            url = f"https://{LOOPBACK}:{port}{hook['clientConfig']['service']['path']}"
            hook["clientConfig"] = {"url": url, "caBundle": base64.b64encode((pki / "ca.crt").read_bytes()).decode()}
    kubectl(lab.folder, "replace", "-f=-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": hooked}))

    (deployment,) = installed("deployments")
    pod, home = deployment["spec"]["template"]["spec"], deployment["metadata"]["namespace"]
    kubeconfig = yaml.safe_load((lab.folder / "kubeconfig").read_text())
    token = kubectl(lab.folder, "create", "token", pod["serviceAccountName"], "-n", home, "--duration=24h")
    kubeconfig["users"][0]["user"]["token"] = token.strip()
    (file := pki / f"{label}.yaml").write_text(yaml.safe_dump(kubeconfig))
    flags = [f"--kubeconfig={file}", "--leader-elect=false", "--diagnostics-address=0", "--health-addr=0"]
    flags += [f"--webhook-port={port}", f"--webhook-cert-dir={pki}", "--webhook-cert-name=server.crt"]
    return Process(
        lab.folder, label, [str(program), *pod["containers"][0]["args"], *flags, "--webhook-key-name=server.key"]
    )


class Kubeadm(Background):
    """The rack's systems run no user data. This does to the workload cluster what the kubeadm in theirs would."""

    def __init__(self, workload):
        super().__init__()
        self._workload, self._done = workload, set()
        self.management = None

    def run(self):
        while not self._ending.wait(1):
            for node in self._workload.all("Node"):
                if (name := node["metadata"]["name"]) not in self._done:
                    self._done.add(name)
                    self._join(name)

    def _join(self, name):
        host = eventually(lambda: self.management.get("TemperMachine", name)["status"]["host"])
        user_data = seed_file(self._workload, host, "user-data").decode()
        assert "kubeadm init" in user_data or "kubeadm join" in user_data
        if "kubeadm init" in user_data:
            configuration = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"
            self._in_kube_system(
                "create", "configmap", "kubeadm-config", f"--from-literal=ClusterConfiguration={configuration}"
            )
        elif "controlPlane:" not in user_data:
            return
        # Otherwise the control plane's controller would read this from the API server's pod.
        config = self.management.get("Machine", name)["spec"]["bootstrap"]["configRef"]["name"]
        expiry = {f"machine.{CORE}/certificates-expiry": "2999-01-01T00:00:00Z"}
        self.management.patch("KubeadmConfig", config, {"metadata": {"annotations": expiry}})
        self._workload.kubectl("label", "node", name, f"{ROLE}=")
        self._workload.kubectl("taint", "node", name, f"{ROLE}:NoSchedule")
        for component in STATIC_PODS:
            metadata = {"name": f"{component}-{name}", "annotations": {"kubernetes.io/config.mirror": "static"}}
            metadata["labels"] = {"tier": "control-plane", "component": component}
            spec = {"nodeName": name, "containers": [{"name": component, "image": "none"}]}
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
            self._in_kube_system("create", "-f=-", stdin=json.dumps(pod))

    def _in_kube_system(self, *arguments, stdin=None):
        kubectl(self._workload.lab.folder, "-n", "kube-system", *arguments, stdin=stdin)


def programs_folder():
    assert os.environ.get("CLUSTER_API"), "Name the folder of its programs: make test-cluster-api CLUSTER_API=FOLDER"
    return Path(os.environ["CLUSTER_API"]).absolute()
