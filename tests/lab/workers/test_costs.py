"""What an install and an idle fleet ask of BMCs and Kubernetes, and a site's limits. Times are for `make bench`."""

import contextlib
import time

import pytest

from benchmarks.rig import TEMPER, api_requests
from temper.lab.parts import parts_of
from tests.invariants import check_invariants
from tests.invariants.observer import Observer
from tests.lab.cluster_api.objects import ClusterApi
from tests.lab.world import World, resource
from tests.support import eventually

REDFISH_FOR_AN_INSTALL = 24
API_FOR_AN_INSTALL = 50
SLOW_STEPS = (
    ("AwaitingAgent", "no-boot"),
    ("AwaitingDisk", "disk-hangs"),
    ("AwaitingFirstBoot", "no-boot"),
    ("AwaitingNode", "node-not-ready"),
)
"""Each wait, and the fault that makes it last."""


def readings_since(began):
    """How many power polls one BMC may have had since then. They fall due on the minute, and take a moment."""
    return int(time.time() // 60 - (began - 5) // 60)


def asked_of_kubernetes(lab):
    """Leaves out what an idle Temper asks too: watches, and the watcher's looks for CRDs that are absent."""
    requests = api_requests(lab.folder, ["watcher"])
    del requests["GET"]
    requests += api_requests(lab.folder, [name for name in TEMPER if name != "watcher"])
    del requests["WATCH"]
    return requests


@pytest.fixture
def own_world(own_lab):
    """The processes' counts are not by namespace, so no other test's leftovers may add to them."""
    with own_lab(3) as lab:
        world = World(lab, "costs", [server["name"] for server in lab.servers()])
        ClusterApi(world, "v1beta2")  # or the worker would look for its kinds now and then
        lab.stop("worker", kill=True)
        lab.start("worker")
        observer = Observer(world)
        yield world
        assert check_invariants(observer.finish()) == []


@contextlib.contextmanager
def one_worker(lab, **settings):
    """Runs one worker with these settings in place of the lab's."""
    lab.stop("worker", kill=True)
    process = parts_of(lab.folder)["worker"].processes[0]
    process.environment |= {f"TEMPER_{name.upper()}": str(value) for name, value in settings.items()}
    process.start()
    try:
        eventually(lambda: process.has_logged('"event": "ready"'))
        yield
    finally:
        process.stop(kill=True)


def install_slowly(world, host, name):
    """Holds up both boots, the write and the Node, each until Temper has polled the BMC at no cost to Kubernetes."""

    def requests_during_a_poll():
        polled, before = world.server(host)["requests"], asked_of_kubernetes(world.lab)
        eventually(lambda: world.server(host)["requests"] > polled)
        return (asked_of_kubernetes(world.lab) - before).total()

    for fault in ("no-boot", "disk-hangs", "node-not-ready"):
        world.lab.fault(host, fault)
    machine = world.add_machine(name, host=host)
    for reason, fault in SLOW_STEPS:
        world.until("MetalMachine", machine, reason=reason)
        if reason == "AwaitingAgent":
            world.until("Host", host, power="On")  # its status follows the machine's
            iso = f"https://{world.lab.folder.address('gateway')}/v1/boot/{world.boot_token(host)}/temper.iso"
            for start in range(100):
                assert world.api.get(iso, headers={"Range": f"bytes={start}-{start}"}).status_code == 206
        if reason == "AwaitingDisk":
            world.lab.fault(host, "no-boot")
        assert requests_during_a_poll() == 0
        world.lab.fault(host, fault, clear=True)
    world.until_running(machine)


@pytest.mark.core
def test_the_requests_of_an_install_and_of_an_idle_fleet(own_world):
    """tests/scheduling.py has its name."""
    world = own_world
    world.apply(resource("Subnet", "main", network="net", cidr="198.51.100.0/24"))
    world.add_class(networks=[{"network": "net"}])
    world.add_class("plain", kubernetes=None, health={"powerPollInterval": "1s"})
    first, second, polled = world.add_hosts(3)
    world.until("MachineClass", "lab", specValid=True)
    world.until_converged()

    def cost_of(install):
        before = asked_of_kubernetes(world.lab)
        install()
        world.until_converged()
        return asked_of_kubernetes(world.lab) - before

    began, bmc = time.time(), world.server(first)["requests"]
    world.until_running(world.add_machine("polled", "plain", host=polled))  # it outlasts the set-up's last writes
    world.until_converged()
    quick = cost_of(lambda: world.until_running(world.add_machine("first", host=first)))
    assert world.server(first)["requests"] - bmc <= REDFISH_FOR_AN_INSTALL + readings_since(began)
    slow = cost_of(lambda: install_slowly(world, second, "second"))
    print(f"An install made {quick.total()} requests, and a slow one {slow.total()}.")
    assert max(quick.total(), slow.total()) <= API_FOR_AN_INSTALL, (quick, slow)

    def rounds():
        return world.temporal(lambda client: client.count_workflows("WorkflowType = 'PollPower'")).count

    rounds_before, workflows, api = rounds(), world.workflows(), api_requests(world.lab.folder)
    began = time.time()
    before = {host: world.server(host)["requests"] for host in (first, polled)}
    eventually(lambda: world.server(polled)["requests"] >= before[polled] + 6)
    polls = world.server(polled)["requests"] - before[polled]
    assert polls <= rounds() - rounds_before + 2  # one may have been under way, and one not be counted yet
    assert world.server(first)["requests"] - before[first] <= readings_since(began)
    assert set(api_requests(world.lab.folder) - api) <= {"GET", "WATCH"}
    assert world.workflows() == workflows


def test_a_site_starts_no_more_installs_than_its_limit(world):
    with one_worker(world.lab, max_installs=1):
        first_host, first = world.machine_awaiting_agent()
        second_host = world.add_host()
        second = world.add_machine("second")
        world.until("MetalMachine", second, reason="SiteBusy", says="as many installs")
        assert world.account(second_host) == ("Off", 0, 0, 0)
        world.lab.fault(first_host, "no-boot", clear=True)
        world.until_running(first)
        world.until_running(second)


def test_a_site_powers_on_no_more_servers_at_once_than_its_limit(world):
    with one_worker(world.lab, max_power_ons=1):
        world.add_class()
        hosts = world.add_hosts(2)
        for host in hosts:
            world.lab.fault(host, "no-boot")
        for machine in [world.add_machine(host) for host in hosts]:
            world.until("MetalMachine", machine, reason="AwaitingAgent")
    first, second = (deed["at"] for deed in world.lab.rack_log() if deed["server"] in hosts and deed["what"] == "agent")
    assert second - first > 5
