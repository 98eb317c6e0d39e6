"""The watcher's metrics, from a cache that is fed as its watches would feed it."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from prometheus_client import REGISTRY

from temper.api.base import now
from temper.api.machine import MetalMachine
from temper.runtime.settings import WatcherSettings
from temper.state.operation import Note
from temper.state.record import MachineRecord, Record
from temper.state.work import Step
from tests.unit import builders
from workers.watcher.cache import Cache
from workers.watcher.metrics import FleetMetrics, StepTimer, census


def machine(phase, reason=None, since=None):
    waiting = reason and {"reason": reason, "message": "", "since": since}
    return MetalMachine.model_validate(builders.machine().to_json() | {"status": {"phase": phase, "waiting": waiting}})


def test_the_fleet_is_counted_in_as_many_series_as_an_empty_one():
    moment = now()
    fleet = [machine("Pending", "NoHostFits", moment - timedelta(seconds=age)) for age in (5, 70, 9)]
    fleet += [machine("Running"), machine("Failed", "Unheard of", moment), builders.machine()]

    def series(resources):
        families = census(resources, "all", moment)
        return {
            (sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples
        }

    assert series(fleet).keys() == series([]).keys()
    assert {key: value for key, value in series(fleet).items() if value} == {
        ("temper_machines", "all", "Pending"): 4,
        ("temper_machines", "all", "Running"): 1,
        ("temper_machines", "all", "Failed"): 1,
        ("temper_waiting", "all", "NoHostFits", "false"): 3,
        ("temper_longest_wait_seconds", "all", "NoHostFits", "false"): 70,
    }


def test_half_a_listing_is_not_counted():
    metrics = FleetMetrics(Cache(None, WatcherSettings()), {}, "all")
    with metrics.served():
        assert REGISTRY.get_sample_value("temper_watcher_stale_watches") > 0
        assert REGISTRY.get_sample_value("temper_machines", {"scope": "all", "phase": "Running"}) is None
    assert REGISTRY.get_sample_value("temper_watcher_stale_watches") is None


@pytest.mark.parametrize(("listed_at", "timed"), [(None, [1, 40]), (0, [0, 0]), (40, [0, 0])])
def test_a_step_is_timed_once_and_only_if_its_start_and_end_were_watched(listed_at, timed):
    cache, clock = Cache(None, WatcherSettings()), SimpleNamespace(now=0)
    StepTimer(cache, lambda: clock.now)

    def totals():
        return [
            REGISTRY.get_sample_value(f"temper_step_duration_seconds_{suffix}", {"step": Step.WRITE})
            for suffix in ("count", "sum")
        ]

    before = totals()
    for clock.now, step in ((0, Step.WRITE), (25, Step.WRITE), (40, "Running anything on all sets"), (50, None)):
        for informer in cache.informers:
            informer.current.clear() if clock.now == listed_at else informer.current.set()
        facts = builders.MACHINE.model_copy(update={"note": Note(step=step, since=now())})
        record = MachineRecord(metadata={"name": "machine.web", "namespace": "default"}, spec=facts)
        cache._put(Record, ("default", "machine.web"), record.manifest())
    assert [after - earlier for after, earlier in zip(totals(), before, strict=True)] == timed
    assert (
        REGISTRY.get_sample_value("temper_step_duration_seconds_count", {"step": "Running anything on all sets"})
        is None
    )
