"""What an install and an idle fleet ask of BMCs and Kubernetes, and a site's limits. Times are for `make bench`."""

import contextlib
import time

import pytest

from benchmarks.rig import TEMPER, api_requests
from temper.clients.store import RAISE_EVERY
from temper.lab.parts import parts_of
from tests.invariants import check_invariants
from tests.invariants.observer import Observer
from tests.lab.world import World, resource
from tests.support import eventually

REDFISH_FOR_AN_INSTALL = 24
API_FOR_AN_INSTALL = 120
"""On a busy machine the cache lags and commands are slow, and each of those adds fresh reads."""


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
        observer = Observer(world)
        yield world
        assert check_invariants(observer.finish()) == []


@contextlib.contextmanager
def one_worker(lab, **settings):
    """Runs one worker in place of the lab's two, whose shares of the work would vary."""
    lab.stop("worker", kill=True)
    process = parts_of(lab.folder)["worker"].processes[0]
    process.environment |= {f"TEMPER_{name.upper()}": str(value) for name, value in settings.items()}
    process.start()
    try:
        eventually(lambda: process.has_logged('"event": "ready"'))
        yield
    finally:
        process.stop(kill=True)


@pytest.mark.core
def test_the_requests_of_an_install_and_of_an_idle_fleet(own_world):
    world = own_world
    world.apply(resource("Subnet", "main", network="net", cidr="198.51.100.0/24"))
    world.add_class(networks=[{"network": "net"}])
    world.add_class("plain", kubernetes=None, health={"powerPollInterval": "1s"})
    first, second, polled = world.add_hosts(3)
    world.until_running(world.add_machine("first", host=first))
    world.until_converged()

    began = time.time()
    bmc, api = world.server(second)["requests"], asked_of_kubernetes(world.lab)
    world.until_running(world.add_machine("second", host=second))
    world.until_converged()
    assert world.server(second)["requests"] - bmc <= REDFISH_FOR_AN_INSTALL + readings_since(began)
    assert (asked_of_kubernetes(world.lab) - api).total() <= API_FOR_AN_INSTALL

    def rounds():
        return world.temporal(lambda client: client.count_workflows("WorkflowType = 'PollPower'")).count

    world.until_running(world.add_machine("polled", "plain", host=polled))
    world.until_converged()
    # The store's serial is raised up to two seconds after the last write, so wait that out.
    polls_at_rest = world.server(polled)["requests"]
    eventually(lambda: world.server(polled)["requests"] > polls_at_rest + RAISE_EVERY + 2)
    rounds_before, workflows, api = rounds(), world.workflows(), api_requests(world.lab.folder)
    began = time.time()
    before = {host: world.server(host)["requests"] for host in (first, polled)}
    eventually(lambda: world.server(polled)["requests"] >= before[polled] + 6)
    polls = world.server(polled)["requests"] - before[polled]
    assert polls <= rounds() - rounds_before + 2  # one may have been under way, and one not be counted yet
    assert world.server(first)["requests"] - before[first] <= readings_since(began)
    assert set(api_requests(world.lab.folder) - api) <= {"GET", "WATCH"}
    assert world.workflows() == workflows


def test_waiting_for_a_server_costs_kubernetes_nothing(own_world):
    world = own_world
    world.add_class()
    host = world.add_host()
    world.until_converged()
    world.lab.fault(host, "no-boot")
    world.lab.fault(host, "node-not-ready")
    at_first, machine = asked_of_kubernetes(world.lab), world.add_machine()

    def requests_during_a_poll():
        polled, before = world.server(host)["requests"], asked_of_kubernetes(world.lab)
        eventually(lambda: world.server(host)["requests"] > polled)
        return (asked_of_kubernetes(world.lab) - before).total()

    for reason, fault in (("AwaitingAgent", "no-boot"), ("AwaitingNode", "node-not-ready")):
        world.until("MetalMachine", machine, reason=reason)
        # Writes trail the start of a wait, and a worker looks for an absent CRD twice a minute.
        assert any(requests_during_a_poll() == requests_during_a_poll() == 0 for _ in range(6))
        world.lab.fault(host, fault, clear=True)
    world.until_running(machine)
    assert (asked_of_kubernetes(world.lab) - at_first).total() <= API_FOR_AN_INSTALL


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
