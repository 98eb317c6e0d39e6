"""What the lab's processes serve on their status ports, and what they log."""

import asyncio
import json
from datetime import timedelta
from types import SimpleNamespace

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from temper.clients import temporal
from temper.clients.temporal_access import TemporalAccess
from temper.lab.folder import LOOPBACK, free_ports
from temper.runtime import logs
from temper.runtime.health import STALL_SECONDS
from tests.monitoring import shipped
from tests.support import PATIENCE, eventually
from workers.liveness import Liveness

PROCESSES = ("watcher", "worker", "worker-2", "gateway")


def ask(world, process, path):
    with requests.Session() as http:
        http.trust_env = False
        return http.get(f"http://{world.lab.folder.address(f'{process}-status')}{path}", timeout=PATIENCE)


def samples(world):
    families = (text_string_to_metric_families(ask(world, process, "/metrics").text) for process in PROCESSES)
    return [sample for of_process in families for family in of_process for sample in family.samples]


def total(world, name, **labels):
    return sum(
        sample.value for sample in samples(world) if sample.name == name and labels.items() <= sample.labels.items()
    )


@pytest.mark.two_workers
def test_metrics_and_logs_follow_an_install_and_all_that_rules_and_dashboard_use_is_served(world):
    counters = [
        ("temper_bmc_requests_total", {"outcome": "ok"}),
        ("temper_bmc_requests_total", {"outcome": "no_answer"}),
        ("temper_step_duration_seconds_count", {"step": "Awaiting the agent"}),
        ("temper_image_cache_hits_total", {}),
    ]
    before = [total(world, name, **labels) for name, labels in counters]
    host, machine = world.machine_awaiting_agent()
    eventually(lambda: total(world, "temper_waiting", reason="AwaitingAgent", routine="true"))
    dead = world.manifest("Host", world.new_server())
    dead["spec"]["bmc"]["address"] = f"https://{LOOPBACK}:{free_ports(1)[0]}"
    world.apply(dead)
    eventually(lambda: total(world, "temper_longest_wait_seconds", reason="BMCUnreachable", routine="false"))
    world.lab.fault(host, "no-boot", clear=True)
    world.until_running(machine)
    eventually(lambda: total(world, "temper_machines", phase="Running"))
    for (name, labels), earlier in zip(counters, before, strict=True):
        assert total(world, name, **labels) > earlier, (name, labels)
    assert 0 < total(world, "temper_image_cache_bytes") < total(world, "temper_image_cache_limit_bytes")

    def all_is_served():
        found = samples(world)
        served = {(sample.name, *label) for sample in found for label in [(None, None), *sample.labels.items()]}
        assert set(shipped.wanted_series()) - served == set()
        assert [sample.value for sample in found if sample.name == "temper_temporal_reachable"] == [1, 1]
        return found

    found = eventually(all_is_served)
    named = [sample for sample in found if host in str(sample.labels) or world.namespace in str(sample.labels)]
    only_the_dead = [("temper_needs_a_person_seconds", f"host/{dead['metadata']['name']}")]
    assert [(sample.name, sample.labels.get("object")) for sample in named] == only_the_dead
    assert {ask(world, process, path).status_code for process in PROCESSES for path in ("/healthz", "/readyz")} == {200}

    def of_the_watcher():
        text = (world.lab.folder / "logs/watcher.log").read_text().rpartition("\n")[0]
        return [json.loads(line) for line in text.splitlines() if f"/{world.namespace}/" in line]

    name = f"metalmachine/{world.namespace}/{machine}"
    wanted = {"object": name, "workflow": name, "host": host, "reason": "AwaitingAgent"}
    eventually(lambda: any(wanted.items() <= line.items() for line in of_the_watcher()))


@pytest.fixture
def logged(caplog, monkeypatch):
    """What one logger of this process has said, as a process of Temper's would write it."""
    monkeypatch.setattr(caplog.handler, "formatter", logs.formatter())
    return lambda logger: [line for line in map(json.loads, caplog.text.splitlines()) if line["logger"] == logger]


@workflow.defn
class Patient:
    @workflow.run
    async def run(self, queue: str) -> None:
        hour, once = timedelta(hours=1), RetryPolicy(maximum_attempts=1)
        await workflow.execute_activity("linger", task_queue=queue, start_to_close_timeout=hour, retry_policy=once)


async def connected(lab):
    return (
        await temporal.connect(TemporalAccess(temporal_address=lab.folder.address("temporal")), patient=True)
    ).client


def running_workflows(client, queue):
    return Worker(client, task_queue=queue, workflows=[Patient], workflow_runner=UnsandboxedWorkflowRunner())


def running_activities(client, queue, started, *, faulty=False, **options):
    @activity.defn
    async def linger() -> None:
        started.set()
        try:
            while True:
                activity.heartbeat()
                await asyncio.sleep(0.05)
        finally:
            assert not faulty

    often = timedelta(seconds=0.1)
    return Worker(client, task_queue=queue, activities=[linger], default_heartbeat_throttle_interval=often, **options)


@pytest.mark.parametrize("faulty", [False, True])
def test_an_activity_that_loses_its_workflow_logs_a_traceback_only_if_it_fails(lab, logged, faulty):
    name, started = f"orphan-{faulty}", asyncio.Event()

    async def lose_the_workflow():
        client = await connected(lab)
        async with running_workflows(client, name), running_activities(client, f"{name}-a", started, faulty=faulty):
            handle = await client.start_workflow(Patient.run, f"{name}-a", id=name, task_queue=name)
            await started.wait()
            await handle.terminate()
            return await asyncio.to_thread(eventually, lambda: logged("temporalio.activity"))

    (line,) = asyncio.run(lose_the_workflow())
    assert (line["workflow"], line["activity"]) == (name, "linger")
    assert ("Traceback" in str(line)) == faulty


def test_temporal_s_core_logs_json_too(lab, logged, capfd):

    async def fail_a_workflow_task():
        client = await connected(lab)
        async with running_workflows(client, "core"):
            handle = await client.start_workflow("Unknown", id="core", task_queue="core")
            await asyncio.to_thread(
                eventually, lambda: "Unknown" in str([line["details"] for line in logged("temporalio.core")])
            )
            await handle.terminate()

    asyncio.run(fail_a_workflow_task())
    assert "\x1b" not in "".join(capfd.readouterr())


def test_a_worker_has_stalled_if_work_waits_and_it_does_not_poll_but_not_if_it_is_full_or_temporal_is_away(lab):
    clock, started = SimpleNamespace(now=0), asyncio.Event()
    liveness = Liveness(lambda: clock.now)

    async def stalls(client):
        for _ in range(3):
            clock.now += STALL_SECONDS + 1
            await liveness.look(client)
        return liveness.stall()

    async def check():
        client = await connected(lab)
        away = await Client.connect(f"{LOOPBACK}:{free_ports(1)[0]}", lazy=True)
        worker = running_activities(client, "neglected", started, interceptors=[liveness], max_concurrent_activities=1)
        liveness.follow([worker])
        assert await stalls(client) is None
        async with running_workflows(client, "liveness"):
            handles = [
                await client.start_workflow(Patient.run, "neglected", id=id_, task_queue="liveness") for id_ in "ab"
            ]
            async with asyncio.timeout(PATIENCE):
                while not (stall := await stalls(client)):  # noqa: ASYNC110
                    await asyncio.sleep(0.1)
            assert "neglected" in stall
            await liveness.look(away)
            assert liveness.stall() is None
            async with worker:
                await started.wait()
                assert await stalls(client) is None
                for handle in handles:
                    await handle.terminate()

    asyncio.run(check())
