"""Which changes in a cluster wake a drain that is blocked."""

from temper.clients.workloads import Workloads
from tests.lab.workloads import CONTAINERS, budget, create
from tests.lab.world import with_kube


def pod(name, node, app):
    owner = {"apiVersion": "example.com/v1", "kind": "Database", "name": app, "uid": app, "controller": True}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    spec = {"containers": CONTAINERS, "volumes": volumes, "nodeName": node}
    metadata = {"name": name, "labels": {"app": app}, "ownerReferences": [owner]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def test_a_drain_wakes_for_the_replicas_and_budgets_of_its_own_pods_and_for_no_others(world):
    here, there = (f"{world.namespace}-{name}" for name in ("here", "there"))
    create(world, *({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}} for name in (here, there)))
    create(world, {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
    create(world, pod("db-0", here, "db"))

    async def first_wakers(kube):
        workloads = Workloads(kube, here)
        await workloads.read()
        for app in ("web", "db"):
            create(world, pod(f"{app}-1", there, app))
            budget(world, app, minAvailable=1)
        found = set()
        for watch in workloads.watches[2:]:  # the first two are of the Node's own pods and volumes
            async for change, raw in kube.watch(watch.kind, watch.version, fields=watch.fields):
                if change != "BOOKMARK" and watch.matters(raw):
                    found.add(raw["metadata"]["name"])
                    break
        return found

    assert with_kube(world.lab, first_wakers) == {"db", "db-1"}
