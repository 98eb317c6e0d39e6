"""Probes fail when work has stalled, and not while another system is away."""

import asyncio
from types import SimpleNamespace

import aiohttp
import pytest
import requests

from temper.api.problems import UserError
from temper.lab.folder import LOOPBACK, free_ports
from temper.runtime import status_port
from temper.runtime.health import HEALTH, STALL_SECONDS, Health, vital
from temper.state.work import Ref
from workers.watcher.work_queue import WorkQueue

REF = Ref(kind="Host", namespace="default", name="h")


async def probes(port):
    async with aiohttp.ClientSession(f"http://{LOOPBACK}:{port}") as http:
        alive, ready = await http.get("/healthz"), await http.get("/readyz")
        return alive.status, ready.status, await alive.text()


def test_a_process_is_alive_before_it_is_ready_and_neither_once_it_stalls():
    health, (port,) = Health(), free_ports(1)

    async def check():
        async with status_port.serving(LOOPBACK, port, health):
            assert await probes(port) == (200, 503, "ok\n")
            health.ready = True
            with health.checking(lambda: "Stuck."):
                assert await probes(port) == (503, 503, "Stuck.\n")
            assert await probes(port) == (200, 200, "ok\n")

    asyncio.run(check())


def test_a_blocked_event_loop_answers_no_probe():
    (port,) = free_ports(1)

    def probe_and_block():
        with requests.Session() as http:
            http.trust_env = False
            return http.get(f"http://{LOOPBACK}:{port}/healthz", timeout=(60, 0.3))

    async def check():
        async with status_port.serving(LOOPBACK, port, Health()):
            with pytest.raises(requests.ReadTimeout):
                probe_and_block()
            assert (await probes(port))[0] == 200

    asyncio.run(check())


def test_a_status_port_that_is_taken_is_named():
    (port,) = free_ports(1)

    async def twice():
        async with status_port.serving(LOOPBACK, port, Health()), status_port.serving(LOOPBACK, port, Health()):
            pass

    with pytest.raises(UserError, match=f"{port}: Address already in use. Correct --status-host or --status-port"):
        asyncio.run(twice())


def test_a_backlog_lags_while_kubernetes_is_away_but_stalls_only_on_a_handler_that_hangs():
    clock = SimpleNamespace(now=0)

    async def check():
        asked, back, begun, released, ended = (asyncio.Event() for _ in range(5))

        async def gate():
            asked.set()
            await back.wait()

        async def handle(_):
            begun.set()
            await released.wait()
            ended.set()

        work_queue = WorkQueue(handle, (), gate, lambda: clock.now)
        running = asyncio.create_task(work_queue.run())
        work_queue.add(REF)
        await asked.wait()
        clock.now += 3600
        work_queue.add(REF)
        assert (work_queue.lag(), HEALTH.stalls()) == (3600, [])
        back.set()
        await begun.wait()
        assert HEALTH.stalls() == []
        clock.now += STALL_SECONDS + 1
        assert HEALTH.stalls() == ["The watcher has been stuck on host/default/h for 300 s."]
        released.set()
        await ended.wait()
        assert (work_queue.lag(), HEALTH.stalls()) == (0, [])
        running.cancel()

    asyncio.run(check())


async def returns():
    pass


async def lets_a_cancellation_out():
    raise asyncio.CancelledError


@pytest.mark.parametrize("loop", [returns, lets_a_cancellation_out])
def test_a_loop_that_dies_takes_the_process_with_it(loop):
    async def serve():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(vital(asyncio.Event().wait()))
            tasks.create_task(vital(loop()))

    with pytest.raises(ExceptionGroup) as raised:
        asyncio.run(serve())
    assert [str(error) for error in raised.value.exceptions] == [f"{loop.__name__} has ended"]
