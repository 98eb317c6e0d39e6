"""Cluster API's side of the contract: its kinds, as bare CRDs, and what its controllers would write."""

import functools
import json

from temper.api.cluster_api import CLUSTER_NAME, CORE, IPAM
from temper.api.infrastructure import API_VERSION
from temper.manifests import provider
from tests.lab.world import secret
from tests.support import ROOT, eventually

CONTRACTS = ("v1beta1", "v1beta2")
KINDS = {
    "Cluster": (CORE, "clusters"),
    "Machine": (CORE, "machines"),
    "IPAddressClaim": (IPAM, "ipaddressclaims"),
    "IPAddress": (IPAM, "ipaddresses"),
}
BOOTSTRAP_DATA = b"## template: jinja\n#cloud-config\nruncmd:\n  - 'echo {{ ds.meta_data.uuid }} ${HOME}'\n"


@functools.cache
def crds(contract):
    """The provider's own as it ships them, and those of a Cluster API that serves only `contract`."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [
        {"name": version, "served": version == contract, "storage": version == "v1beta2", "schema": schema}
        for version in CONTRACTS
    ]
    theirs = [
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": versions,
            },
        }
        for kind, (group, plural) in KINDS.items()
    ]
    shipped = provider.components(ROOT / "deploy")
    ours = [obj for obj in shipped if obj["metadata"].get("labels", {}).get(f"{CORE}/{contract}")]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": theirs + ours})


class ClusterApi:
    """One Cluster, named c."""

    def __init__(self, world, contract):
        self.world, self.contract = world, contract
        world.other_apis = {kind: (f"{group}/{contract}", plural) for kind, (group, plural) in KINDS.items()}
        world.other_apis |= {
            definition.model.KIND.name: (API_VERSION, definition.model.KIND.plural)
            for definition in provider.DEFINITIONS
        }
        world.kubectl("apply", "--server-side", "--force-conflicts", "-f=-", stdin=crds(contract))
        eventually(lambda: all(world.api.get(world.url(kind)).ok for kind in world.other_apis))

    def create(self, kind, name, labels=None, **spec):
        metadata = {"name": name, "labels": labels or {}}
        self.world.apply(
            {"apiVersion": self.world.other_apis[kind][0], "kind": kind, "metadata": metadata, "spec": spec}
        )

    def own(self, owner_kind, kind, name):
        """Makes the `owner_kind` of the same name the object's controller."""
        owner = self.world.get(owner_kind, name)
        reference = {
            "apiVersion": owner["apiVersion"],
            "kind": owner_kind,
            "name": name,
            "uid": owner["metadata"]["uid"],
        }
        self.world.patch(kind, name, {"metadata": {"ownerReferences": [reference | {"controller": True}]}})

    def add_cluster(self, **spec):
        self.create("TemperCluster", "c", controlPlaneEndpoint={"host": "198.51.100.5"}, **spec)
        self.create("Cluster", "c", infrastructureRef={"kind": "TemperCluster", "name": "c"})
        self.own("Cluster", "TemperCluster", "c")
        self.world.apply(secret("c-kubeconfig", value=(self.world.lab.folder / "kubeconfig").read_text()))

    def set_infrastructure(self, ready):
        newer = {"initialization": {"infrastructureProvisioned": ready}}
        status = newer if self.contract == "v1beta2" else {"infrastructureReady": ready}
        self.world.patch("Cluster", "c", {"status": status})

    def add_owner(self, name, labels=None):
        self.create("Machine", name, {CLUSTER_NAME: "c"} | (labels or {}), bootstrap={"dataSecretName": name})
        self.own("Machine", "TemperMachine", name)
        self.world.apply(secret(name, value=BOOTSTRAP_DATA))

    def until_provisioned(self, kind, name):
        """Until the status says so, in the field that this contract version uses."""
        field = {"initialization": {"provisioned": True}} if self.contract == "v1beta2" else {"ready": True}
        return self.world.until(kind, name, **field)
