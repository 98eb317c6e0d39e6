"""A second management cluster, with a Temporal and a Temper of its own, for the lab's rack. And clusterctl's part."""

import contextlib
import json
import shutil

from rich.console import Console

from temper.lab import tools
from temper.lab.folder import Folder
from temper.lab.lab import Lab
from temper.lab.parts import parts_of

CLUSTERCTL = "clusterctl.cluster.x-k8s.io"


class OtherLab(Lab):
    def __init__(self, root, first, kubernetes=tools.NEWEST_KUBERNETES):
        super().__init__(Folder(root))
        self.servers, self.server = first.servers, first.server
        tools.fetch_kubernetes(kubernetes, Console())
        self.folder.start_afresh(0, 1, kubernetes=kubernetes)
        # One CA for both, since the BMCs check the certificate of whichever gateway they fetch the ISO from.
        shutil.copytree(first.folder / "pki", self.folder / "pki", dirs_exist_ok=True)
        for name in ("kubeconfig", "hosts.yaml", "class.yaml", "images/agent.iso"):
            shutil.copy(first.folder / name, self.folder / name)
        for file in (self.folder / "kubeconfig", *(self.folder / "pki").glob("*.kubeconfig")):
            file.write_text(file.read_text().replace(*(lab.folder.address("kubernetes") for lab in (first, self))))
        (self.folder / "bin/temporal").symlink_to(tools.program("temporal"))

    def start_empty(self):
        for name in ("watcher", "worker", "gateway", "temporal", "kubernetes"):
            self.stop(name, kill=True, wipe=True)
        parts = parts_of(self.folder)
        for wave in (("kubernetes", "temporal"), ("gateway", "worker", "watcher")):
            for name in wave:
                parts[name].launch()
            for name in wave:
                parts[name].wait()


@contextlib.contextmanager
def other_lab(root, first):
    lab = OtherLab(root, first)
    try:
        lab.start_empty()
        yield lab
    finally:
        lab.down()
    for log in (*(lab.folder / "logs").glob("w*"), lab.folder / "logs/gateway.log"):
        assert "Traceback" not in log.read_text(), log


def movable(world):
    """What clusterctl finds in a namespace that has no Cluster."""
    crds = json.loads(world.kubectl("get", "crds", "-l", f"{CLUSTERCTL},{CLUSTERCTL}/move", "-o", "json"))["items"]
    found = [obj for crd in crds for obj in world.all(crd["spec"]["names"]["kind"])]
    for kind in ("Secret", "ConfigMap"):
        labelled = (obj for obj in world.all(kind) if f"{CLUSTERCTL}/move" in obj["metadata"].get("labels", {}))
        found += [obj | {"apiVersion": "v1", "kind": kind} for obj in labelled]
    return found


def blocks_move(world):
    return [
        record["metadata"]["name"]
        for record in world.all("Record")
        if f"{CLUSTERCTL}/block-move" in _annotations(record)
    ]


def _annotations(obj):
    return obj["metadata"].get("annotations", {})


def create_as_clusterctl(world, obj):
    """An object that exists already is overwritten, as clusterctl does."""
    kind, name = obj["kind"], obj["metadata"]["name"]
    dropped = ("resourceVersion", "uid", "managedFields", "ownerReferences")
    metadata = {key: value for key, value in obj["metadata"].items() if key not in dropped}
    answer = world.api.post(world.url(kind), json=obj | {"metadata": metadata})
    while answer.status_code == 409:
        there = {key: world.get(kind, name)["metadata"][key] for key in ("resourceVersion", "uid")}
        answer = world.api.put(world.url(kind, name), json=obj | {"metadata": metadata | there})
    assert answer.ok, answer.text


def delete_as_clusterctl(world, obj):
    url = world.url(obj["kind"], obj["metadata"]["name"])
    marking = [{"op": "add", "path": "/metadata/annotations", "value": {f"{CLUSTERCTL}/delete-for-move": ""}}]
    stripping = {"metadata": {"finalizers": []}}
    for answer in (
        world.api.patch(url, json=marking, headers={"Content-Type": "application/json-patch+json"}),
        world.api.delete(url),
        world.api.patch(url, json=stripping, headers={"Content-Type": "application/merge-patch+json"}),
    ):
        assert answer.ok or answer.status_code == 404, answer.text
