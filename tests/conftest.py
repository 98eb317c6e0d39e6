import contextlib
import gc
import os
import ssl
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from rich.console import Console

from temper.drivers.bmc.redfish import trust
from temper.lab import credentials
from temper.lab.folder import Folder
from temper.lab.lab import Lab
from temper.lab.rack.bmc import CURVE
from temper.lab.tools import NEWEST_KUBERNETES
from tests import scheduling
from tests.forking import forking
from tests.lab.shared import full_size, lab, lab_without_temper, new_world, origin, supply  # noqa: F401
from tests.support import assert_no_traceback

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("search", settings.get_profile("seeded"), derandomize=False, max_examples=2000)
settings.load_profile("seeded")
# Hypothesis also draws from the literals of all code that is imported, so the examples would vary with what else runs.
providers._get_local_constants = lambda: providers._local_constants


def pytest_configure(config):
    gc.set_threshold(20_000, 20, 20)  # as in Temper's processes
    # While a Go program works, its runtime wakes every 20 microseconds. Every process that a test starts inherits this
    # leave for the kernel to end a sleep 2 ms late, which halves a lab's context switches.
    with contextlib.suppress(OSError):
        Path("/proc/self/timerslack_ns").write_text("2000000")
    if job := os.environ.get("PYTEST_XDIST_WORKER"):
        os.environ["GOMAXPROCS"] = "1"  # with many labs on few cores, Go's idle threads only spin
        # Inherited too: a process that wakes does not displace the one that runs, which spares the processors' caches.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        if scheduling.is_filler(job):
            config.pluginmanager.register(scheduling.GivingWay())


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Nearly all that is made here lives to the end, so searching it for garbage is wasted, now and later."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    items.sort(key=scheduling.rank)


def pytest_xdist_make_scheduler(config, log):
    return scheduling.Scheduling(config, log) if config.getoption("dist") == "loadfile" else None


def pytest_addoption(parser):
    parser.addoption("--kubernetes", default=NEWEST_KUBERNETES, help="the version that the shared labs run")
    parser.addoption("--bmc", default="redfish", choices=["redfish", "ipmi"], help="of the labs that tests start")
    parser.addoption("--two-workers", action="store_true", help="for every test of the shared labs, as if so marked")
    parser.addoption("--full-size", action="store_true", help="use the sizes that are too dear for CI")


@pytest.fixture(scope="session", autouse=True)
def quick_restarts(tmp_path_factory):
    with forking(tmp_path_factory.getbasetemp()):
        yield


@pytest.fixture(scope="session", autouse=True)
def quick_handshakes():
    """This process makes thousands of connections. The lab's BMCs take only this curve, and larger ones cost more."""

    def on_the_curve(make):
        def context(*arguments, **options):
            (tls := make(*arguments, **options)).set_ecdh_curve(CURVE)
            return tls

        return context

    with (
        mock.patch.object(trust, "_context", on_the_curve(trust._context)),
        mock.patch.object(ssl, "create_default_context", on_the_curve(ssl.create_default_context)),
    ):
        yield


@pytest.fixture
def certificate(tmp_path):
    """A private CA's file, and what a server on loopback needs to be trusted through it."""
    (folder := Folder(tmp_path / "pki")).start_afresh(1, 1)
    credentials.create(folder)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "pki/server.crt", folder / "pki/server.key")
    return folder / "pki/ca.crt", tls


@pytest.fixture(scope="session")
def own_lab(tmp_path_factory, pytestconfig):
    """Starts a separate lab, for a test that cannot use the shared one."""

    @contextlib.contextmanager
    def up(servers, workers=1, *, expected_traceback=None, **options):
        own = Lab(Folder(tmp_path_factory.mktemp("lab")))
        own.up(Console(), servers, workers, **{"bmc": pytestconfig.getoption("--bmc")} | options)
        try:
            yield own
        finally:
            own.down()
        assert_no_traceback(own, but=expected_traceback)

    return up
