"""One lab for all of these tests: real Kubernetes, real Temporal, and Temper's own processes."""

import itertools
from pathlib import Path

import pytest
from rich.console import Console

from temper.lab.folder import Folder, free_ports
from temper.lab.lab import Lab
from temper.lab.parts import parts_of
from tests.invariants import check_invariants
from tests.invariants.observer import Observer
from tests.lab.world import World
from tests.support import serving_folder

SERVERS = 250
SLOWEST = ("tests/lab/recovery/test_etcd", "tests/lab/fleet/test_rollouts", "tests/lab/recovery", "tests/lab")
PARTS = ("kubernetes", "temporal", "gateway", "worker", "watcher")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent) and not item.get_closest_marker("core"):
            item.add_marker(pytest.mark.long)
    # The slowest first, so that no job is left with one of them while the others have nothing to do.
    items.sort(key=lambda item: next((rank for rank, part in enumerate(SLOWEST) if part in item.nodeid), len(SLOWEST)))


@pytest.fixture(scope="session")
def full_size(pytestconfig):
    return pytestconfig.getoption("--full-size")


@pytest.fixture(scope="session")
def lab(tmp_path_factory, pytestconfig, full_size):
    lab = Lab(Folder(tmp_path_factory.mktemp("lab")))
    lab.up(Console(), SERVERS + (100 if full_size else 0), workers=1, kubernetes=pytestconfig.getoption("--kubernetes"))
    (lab.folder.plan.ports["worker-2-status"],) = free_ports(1)
    try:
        yield lab
    finally:
        lab.down()


@pytest.fixture(scope="session")
def new_world(lab):
    unused, numbers = [server["name"] for server in lab.servers()], itertools.count()
    return lambda: World(lab, f"t{next(numbers):03}", unused, seeds=True)


@pytest.fixture
def workers(lab, request):
    """Two for the tests that are about races. For the others a second would only double the cost of each restart."""
    wanted = 2 if request.node.get_closest_marker("two_workers") or request.config.getoption("--two-workers") else 1
    if wanted != lab.folder.plan.workers:
        lab.folder.plan.workers = 2
        if wanted == 1:
            parts_of(lab.folder)["worker"].processes[1].stop(kill=False)
        lab.folder.plan.workers = wanted
        lab.start("worker")


@pytest.fixture
def world(lab, new_world, workers):
    logs = {log: log.stat().st_size for name in ("w*", "gateway*", "rack*") for log in (lab.folder / "logs").glob(name)}
    world = new_world()
    observer = Observer(world)
    yield world
    for part in PARTS:
        lab.start(part)
    observations = observer.finish()
    world.clear_away()
    for log, start in logs.items():
        assert "Traceback" not in log.read_bytes()[start:].decode(), log
    assert check_invariants(observations) == []


@pytest.fixture
def origin(tmp_path):
    """The URL under which `tmp_path` is published."""
    with serving_folder(tmp_path) as url:
        yield url
