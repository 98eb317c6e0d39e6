"""The lab that a job's tests share, whether they are in tests/lab, tests/steps or tests/workflows."""

import contextlib
import hashlib
import itertools
import shutil

import pytest
from rich.console import Console

from temper.lab import images
from temper.lab.folder import Delays, Folder, free_ports
from temper.lab.lab import Lab
from tests.invariants import check_invariants
from tests.invariants.observer import Observer
from tests.lab.world import World
from tests.support import serving_folder

SERVERS = 250
TINY_IMAGE = "tiny.raw"


@pytest.fixture(scope="session")
def full_size(pytestconfig):
    return pytestconfig.getoption("--full-size")


@pytest.fixture(scope="session")
def lab(tmp_path_factory, pytestconfig, full_size):
    lab = Lab(Folder(tmp_path_factory.mktemp("lab")))
    servers, delays = (SERVERS + 100, Delays()) if full_size else (SERVERS, Delays(boot=0.2))
    lab.up(Console(), servers, workers=1, delays=delays, kubernetes=pytestconfig.getoption("--kubernetes"))
    (lab.folder.plan.ports["worker-2-status"],) = free_ports(1)
    try:
        _publish_tiny_image(lab)
        yield lab
    finally:
        lab.down()


def _publish_tiny_image(lab):
    content = images.write(lab.folder / f"images/{TINY_IMAGE}", tiny=True)
    with (lab.folder / "images/SHA256SUMS").open("a") as sums:
        print(f"{hashlib.sha256(content).hexdigest()}  {TINY_IMAGE}", file=sums)


@pytest.fixture(scope="session")
def supply(lab):
    """The servers and namespaces that no test has used."""
    return [server["name"] for server in lab.servers()], (f"t{number:03}" for number in itertools.count())


@pytest.fixture
def new_world(lab, supply, full_size, request):
    """The usual image takes a second to write, which a test needs if it is to strike in the middle of that."""
    unused, namespaces = supply
    shutil.rmtree(lab.folder / "data/kubectl", ignore_errors=True)  # it may name kinds that an earlier test has removed
    image = images.IMAGE if full_size or request.node.get_closest_marker("usual_image") else TINY_IMAGE
    return lambda kind=World: kind(lab, next(namespaces), unused, seeds=True, image=image)


@pytest.fixture
def lab_without_temper(lab):
    """Without its watcher and worker. These tests come after the whole-lab ones, so that a job stops them once."""
    for part in ("watcher", "worker"):
        lab.stop(part, kill=True)
    return lab


@contextlib.contextmanager
def logging_no_traceback(lab):
    folder = lab.folder / "logs"
    logs = {log: log.stat().st_size for name in ("w*", "gateway*", "rack*") for log in folder.glob(name)}
    yield
    for log, start in logs.items():
        assert "Traceback" not in log.read_bytes()[start:].decode(), log


@contextlib.contextmanager
def checked(world):
    """Afterwards, no log may have a traceback, and no invariant may be broken."""
    with logging_no_traceback(world.lab):
        observer = Observer(world)
        yield world
        observations = observer.finish()
        world.clear_away()
    breaches = check_invariants(observations)
    assert not breaches, breaches  # pytest shows the values only of assertions in tests


@pytest.fixture
def origin(tmp_path):
    """The URL under which `tmp_path` is published."""
    with serving_folder(tmp_path) as url:
        yield url
