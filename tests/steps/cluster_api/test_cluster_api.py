"""Temper as an infrastructure provider. The tests play Cluster API, and the lab's cluster is the workload's too."""

import pytest

from temper.api.cluster_api import CONTROL_PLANE, Cluster, Machine
from tests.lab.cluster_api.objects import ClusterApi
from tests.lab.cluster_api.test_cluster_api import (
    KIND,
    live_a_machine_s_life,
    uninstalled_afterwards,  # noqa: F401
)
from tests.lab.hosts.scenes import leave_marker, markers
from workers.watcher.view import OF_CLUSTER_API


@pytest.fixture
def core(world):
    installed = ClusterApi(world, "v1beta2")
    world.watching.kinds += [*OF_CLUSTER_API.values(), Cluster, Machine]
    return installed


def test_a_machine_s_life_under_the_newer_contract(core):
    live_a_machine_s_life(core)


def test_a_replacement_that_comes_early_waits_beside_a_spare_and_finds_the_data(world, core):
    old, new = (f"{world.namespace}-{suffix}" for suffix in ("old", "new"))
    host = world.add_host()
    for name in ("lab", "newer"):
        world.add_class(name, kubernetes=None)
    core.add_cluster()
    core.set_infrastructure(True)
    core.create(KIND, old, machineClass="lab")
    core.add_owner(old, {CONTROL_PLANE: ""})
    core.until_provisioned(KIND, old)
    for index in (0, 1):
        leave_marker(world, host, index)

    core.create(KIND, new, machineClass="newer")
    world.until("Host", spare := world.add_host(), state="Available")
    world.patch("Machine", old, {"metadata": {"finalizers": ["machine.cluster.x-k8s.io"]}})
    world.delete("Machine", old, wait=False)  # Cluster API is draining its Node
    core.add_owner(new, {CONTROL_PLANE: ""})
    world.until(KIND, new, reason="AwaitingPredecessor", says=f"kubectl describe machines.cluster.x-k8s.io {old}")

    world.delete(KIND, old)
    world.patch("Machine", old, {"metadata": {"finalizers": None}})
    assert core.until_provisioned(KIND, new)["status"]["host"] == host
    assert markers(world, host) == (False, True)
    assert world.server(spare)["boots"] == 0
