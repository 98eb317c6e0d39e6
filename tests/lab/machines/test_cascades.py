"""Orphaning, and removing a type or a namespace, delete objects as a side effect. That asks nothing of any server."""

import contextlib

import pytest

from temper.lab.parts import kubectl
from tests.lab.cluster_api.objects import ClusterApi, crds
from tests.lab.fleet import Fleet
from tests.lab.network.test_addresses import subnet
from tests.lab.workloads import is_cordoned
from tests.support import ROOT, eventually

RUNNING = ("On", 2, 1, 0)
CRDS = ROOT / "deploy/crds"


def assert_untouched(world, hosts, machines):
    assert [world.account(host) for host in hosts] == [RUNNING] * len(hosts)
    assert [is_cordoned(world, name) for name in machines] == [False] * len(machines)


def running_set(world, replicas=1):
    fleet = Fleet(world, replicas)
    fleet.apply(replicas=replicas, deletionPolicy="Delete")
    fleet.until(reason="Ready", running=replicas)
    return fleet


@contextlib.contextmanager
def without_types(world, path):
    try:
        world.kubectl("delete", "--timeout=90s", f"-f={path}")
        yield
    finally:
        world.kubectl("apply", "--server-side", "--force-conflicts", f"-f={path}")
        world.kubectl("wait", "--for=condition=Established", f"-f={path}")


@pytest.mark.core
def test_orphaning_keeps_the_members_though_temper_never_sees_the_finalizer(world):
    fleet = running_set(world)
    world.until_converged()
    world.lab.stop("watcher")
    world.kubectl("delete", "nodeset", fleet.name, "--cascade=orphan", "--wait=false")
    eventually(lambda: "orphan" not in world.get("NodeSet", fleet.name)["metadata"]["finalizers"])
    world.lab.start("watcher")
    world.until_gone("NodeSet", fleet.name)
    world.until_converged()
    assert_untouched(world, fleet.hosts, [fleet[0]])

    fleet.apply(replicas=1, deletionPolicy="Delete")
    fleet.until(reason="Ready", running=1)
    world.kubectl("delete", "nodeset", fleet.name, "--cascade=foreground", "--wait=false")
    world.until_gone("NodeSet", fleet.name)
    assert world.account(fleet.hosts[0]) == ("Off", 3, 1, 1)


def test_machines_outlast_the_removal_of_each_type_and_of_all(world):
    fleet = running_set(world)
    (host,), lone_host = fleet.hosts, world.add_host()
    (lone,) = world.running_machines("web")
    hosts, machines = [host, lone_host], [fleet[0], lone]
    manifests = [obj for (kind, _), obj in world.applied.items() if kind not in ("Namespace", "Secret")]

    for plural in ("metalmachines", "nodesets", "hosts"):
        with without_types(world, CRDS / f"{plural}.yaml"):
            assert_untouched(world, hosts, machines)
        eventually(lambda: all(world.try_apply(obj).ok for obj in manifests))
        fleet.until(reason="Ready", running=1)
        world.until("MetalMachine", lone, phase="Running", host=lone_host)
        world.until("Host", host, state="Claimed", machine=fleet[0])

    with without_types(world, CRDS):
        assert_untouched(world, hosts, machines)
    eventually(lambda: all(world.try_apply(obj).ok for obj in manifests))
    for server, machine in zip(hosts, machines, strict=True):
        world.until("Host", server, state="Held")
        world.until("MetalMachine", machine, phase="Pending")
        world.decide("adopt", server, "--machine", machine)
        world.until_running(machine)
    assert_untouched(world, hosts, machines)


def test_deleting_a_namespace_finishes_and_asks_nothing_of_its_servers(world):
    world.apply(subnet())
    fleet = running_set(world)
    # A finalizer keeps Records and Secrets past the machine, as a busy cluster may: it deletes one kind after another.
    held = [(kind, obj["metadata"]["name"]) for kind in ("Record", "Secret") for obj in world.all(kind)]
    for kind, name in held:
        world.patch(kind, name, {"metadata": {"finalizers": ["example.com/slow"]}})
    world.delete("Namespace", world.namespace, wait=False)
    world.until_gone("MetalMachine", fleet[0])
    for kind, name in held:
        world.patch(kind, name, {"metadata": {"finalizers": None}})
    world.until_gone("Namespace", world.namespace)
    assert_untouched(world, fleet.hosts, [fleet[0]])


def until_the_garbage_collector_knows_both_kinds(world, core):
    """It looks for new kinds every 30 seconds."""
    core.create("TemperMachine", "probe", machineClass="absent")
    core.create("Machine", "probe")
    core.own("Machine", "TemperMachine", "probe")
    world.delete("Machine", "probe")
    eventually(lambda: world.get("TemperMachine", "probe") is None, patience=90)


def test_a_machine_of_cluster_api_outlasts_its_orphaning_and_its_owner_s_type(world):
    core = ClusterApi(world, "v1beta2")
    orphaned, overlooked, owned = names = [f"{world.namespace}-{end}" for end in ("orphaned", "overlooked", "owned")]
    try:
        hosts = world.add_hosts(3)
        world.add_class(kubernetes=None)
        core.add_cluster()
        core.set_infrastructure(True)
        for name in names:
            core.create("TemperMachine", name, machineClass="lab")
            core.add_owner(name)
        for name in names:
            world.until("TemperMachine", name, reason="Running")

        until_the_garbage_collector_knows_both_kinds(world, core)

        # Cluster API's controller holds a Machine, and deletes its infrastructure, however the Machine was deleted.
        for name in (orphaned, overlooked):
            world.patch("Machine", name, {"metadata": {"finalizers": ["cluster.x-k8s.io/machine"]}})
            world.kubectl("delete", "machines.cluster.x-k8s.io", name, "--cascade=orphan", "--wait=false")
            eventually(lambda name=name: "orphan" not in world.get("Machine", name)["metadata"]["finalizers"])
            if name == overlooked:
                eventually(lambda: world.get("Record", f"machine.{overlooked}")["spec"].get("orphanedBy"))
                core.own("Machine", "TemperMachine", name)  # as a garbage collector leaves it that had yet to list it
            world.delete("TemperMachine", name)
            world.patch("Machine", name, {"metadata": {"finalizers": None}})

        world.kubectl("delete", "crd", "machines.cluster.x-k8s.io")
        world.until_gone("TemperMachine", owned)  # by the garbage collector
        assert_untouched(world, hosts, names)
    finally:
        kubectl(world.lab.folder, "delete", "--ignore-not-found", "--timeout=90s", "-f=-", stdin=crds("v1beta2"))
